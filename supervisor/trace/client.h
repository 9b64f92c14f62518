/* A supervisor's end of a trace: events in order, with a gap wherever any are missing. */
#pragma once

#include <systemd/sd-event.h>

#include "halter/event.h"
#include "halter/gate_table.h"
#include "util/error.h"

struct trace_client;

struct trace_handlers {
    void (*event)(void *userdata, const struct event *event);
    /* A process was moved to the cgroup at `event->path` in the numbered hierarchy. */
    void (*moved)(void *userdata, const struct event *event, unsigned hierarchy);
    /* A process has entered or left the cgroup of trace_client_add_cgroup, and so the job. */
    void (*crossed)(void *userdata, const struct event *event, bool entered);
    /* The kernel has denied this exec or connect, by the rule at `position` or a GATE_BY_... */
    void (*denied)(void *userdata, const struct event *event, unsigned position, bool held);
    /* The process has stopped to be told of a denial, and needs a SIGCONT. */
    void (*waiting)(void *userdata, const struct event *event);
    /* The deny rules are no longer applied. */
    void (*unguarded)(void *userdata);
    /* The events that were waiting have all been passed on. */
    void (*drained)(void *userdata);
    void *userdata;
    /* The answer to the oldest trace_client_add_soon. `refusal` is NULL if it is followed now. */
    void (*added)(void *userdata, const char *refusal);
};

/*
 * Once this returns, nothing that the process does is missed. It takes over `tracer_fd`, from
 * tracer_connect, even if it fails.
 */
int trace_client_open(struct trace_client **client, sd_event *loop, int tracer_fd, int pidfd,
                      const struct trace_handlers *handlers, struct error *error);

/* Follows one more running process. Returns 1, or 0 if it was followed already. */
int trace_client_add(struct trace_client *client, int pidfd, struct error *error);
/* The same without waiting. Gives -ENOTCONN if the tracer has gone away. */
int trace_client_add_soon(struct trace_client *client, int pidfd);
/* From now on the job is whatever this cgroup holds. */
int trace_client_add_cgroup(struct trace_client *client, int dir_fd, unsigned hierarchy,
                            struct error *error);

/* The job's start on the monotonic clock, from which events are timed. None is passed on before. */
void trace_client_set_origin(struct trace_client *client, uint64_t origin_usec);

/* Gets the table of deny rules that the kernel applies to the job. It may be called again. */
int trace_client_open_gate(struct trace_client *client, bool for_connects,
                           struct gate_table **table, struct error *error);
/* For a job with rules: reads events sooner and, if asked, gives them their `written_path`. */
void trace_client_hurry(struct trace_client *client, bool keep_written_paths);

/* False once the tracer has died and taken its programs along. */
bool trace_client_is_fed(const struct trace_client *client);

/* Passes on what is in the ring now. Does nothing when called from a handler. */
void trace_client_drain(struct trace_client *client);

/* Passes on the last events and losses, and frees the client. */
void trace_client_close(struct trace_client *client);
