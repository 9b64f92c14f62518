/* A command that `halter exec` has added to the job, as the supervisor keeps it. */
#pragma once

#include <sys/resource.h>

#include "job/exec/exec_order.h"
#include "job/supervisor.h"

struct exec {
    struct supervisor *supervisor;
    struct exec *next;
    struct loop_source *client; /* NULL once it has hung up */
    char by[64];
    enum {
        EXEC_ASKED, /* the notes are still arriving */
        EXEC_HELD,  /* until the tracer follows it */
        EXEC_RUNNING,
        EXEC_GRACE,
        EXEC_KILL,
        EXEC_ANSWERED, /* only the client's last notes are to come */
    } phase;

    int fds[3];
    struct exec_order order;
    struct strings environment;
    struct spawn spawn;
    struct loop_source *spawn_source;
    uint64_t ticket; /* its place among those that the tracer was asked to follow */
    uint64_t mark;

    struct loop_source *timer;
    uint64_t origin_usec;
    uint64_t deadline_usec; /* of the phase */
    uint64_t pause_usec;    /* between looks at what is being ended */
    struct tree processes;  /* as of the last look */
    sigset_t forwarded;

    struct result result;
    bool told; /* the reason has reached its standard error already, or need not */
    struct hits hits;
    uint64_t oom_kills_before, kernel_oom_kills_before;
    uint64_t oom_kills_outlived; /* the kernel's that the command is known to have survived */
};

/* exec_client.c is the other end. exec_server.c: the connection. */
void exec_say(struct exec *exec, json_t *message, int passed_fd);
/* Sends the result. This frees an exec whose client is gone. */
void exec_answer(struct exec *exec);

/* exec_start.c. The first may leave a process behind even if it fails. */
int exec_start(struct exec *exec, int order_fd, struct error *error);
/* Learns whether the command could be executed, if that is not known yet. */
void exec_conclude_start(struct exec *exec);

/* exec_processes.c: the command and all that it has started. */
void exec_list(struct exec *exec);
bool exec_owns(const struct exec *exec, pid_t pid);
void exec_forward(struct exec *exec, int signal, bool to_group);
void exec_terminate(struct exec *exec);
void exec_kill(struct exec *exec);

/* exec_ending.c */
int exec_watch(struct exec *exec);
/* Ends it with this verdict, which is recorded under `cause` unless that is NULL. */
void exec_end(struct exec *exec, enum verdict verdict, const char *cause, const char *format, ...)
    PRINTF_LIKE(4);
/* For a job that is over, whatever state the command is in. */
void exec_abort(struct exec *exec);

static inline bool exec_is_live(const struct exec *exec)
{
    return exec->phase != EXEC_ASKED && exec->phase != EXEC_ANSWERED;
}
