/*
 * Starting a command of a job, the first or a later one: forked into the cgroup, then held until
 * limits and tracing are in place. Each command installs the filter anew, with a listener of its
 * own.
 */
#pragma once

#include "cgroup/cgroup.h"
#include "gate/filter.h"
#include "job/plan.h"

/* What differs between the commands of a job. */
struct spawn_request {
    char **command;
    char **environment;
    const char *search_path;
    const char *folder;     /* entered after the job's own; may be NULL */
    const uint64_t *limits; /* as they are in force; may be NULL */
    int fds[3];             /* standard input, output and error; -1 leaves ours */
    int kept_fd;            /* one more that stays open, or 0 */
    bool own_session;
    struct sandbox *sandbox; /* may be NULL */
    bool own_terminal;       /* its input becomes the session's terminal; see leader.h */
    bool default_signals;    /* not those that the job's caller had blocked or ignored */
    uint64_t mark;           /* see util/mark.h; 0 for none */
};

struct spawn {
    struct spawn_request request; /* what it points to must last until spawn_outcome */
    pid_t pid;
    int pidfd;
    int channel_fd; /* becomes readable once the command has executed, or failed to */
};

int spawn_start(struct spawn *spawn, const struct plan *plan, const struct cgroup *cgroup,
                const struct spawn_request *request, struct error *error);
/* Lets the command go, under the filter if that has a length. */
void spawn_release(const struct spawn *spawn, const struct filter *filter);
/* The filter's listener, if that is what has come over the channel; else -1. */
int spawn_take_listener(const struct spawn *spawn);
/* The RLIMIT_ that holds a limit of each process. */
unsigned spawn_resource(enum limit limit);

/* Returns 0 if the child met no failure; else the exit status for it, with the cause. */
int spawn_outcome(struct spawn *spawn, const struct plan *plan, struct error *error);
/* The same for a program that was not found, or was and failed to execute. */
int spawn_explain_exec(const struct plan *plan, const char *name, const char *search_path,
                       bool found, int code, struct error *error);
