/*
 * The host's side of a job in a machine. The guest's halter holds the job's limits and rules; this
 * one records what it reports, and holds the machine to bounds that the guest cannot undo. A pid
 * from the guest goes into the record and nowhere else.
 */
#pragma once

#include "job/supervisor.h"
#include "vm/report.h"

struct machine {
    /* What this supervisor itself enforces, on QEMU. The job's own are the plan's. */
    struct options options;
    uint64_t memory_bytes; /* the --memory that it was built for */
    struct loop_source *source;
    struct loop_source *timer;
    struct buffer inbox, outbox;
    bool running;                     /* the guest has been told to go */
    bool executed;                    /* its command has been */
    bool deaf;                        /* the channel has ended, or is not to be believed any more */
    uint64_t boot_cpu_usec, cpu_usec; /* QEMU's */
    uint64_t kill_usec;               /* when a `halter kill` stops waiting for the guest, or 0 */
    struct guest_state state;         /* its texts are not kept */
    struct error reason, failure;

    /* The guest answers in order. */
    struct asked {
        int fd;
        json_t *request;
    } asked[CONTROL_CLIENTS_MAX];
    size_t asked_count;
};

/* machine.c */
void machine_show_state(struct supervisor *supervisor);
void machine_send(struct supervisor *supervisor, const struct frame *frame);
/* machine_bounds.c: once the guest is ready, and after each change of the job's limits. */
void machine_bound(struct supervisor *supervisor);
void machine_expect_end(struct supervisor *supervisor, uint64_t grace_usec);
void machine_on_deadline(void *userdata);
/* machine_requests.c */
int machine_take_reply(struct supervisor *supervisor, const struct frame *frame);
