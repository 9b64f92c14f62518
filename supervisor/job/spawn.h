/* Starting the command: forked into its cgroup, then held until limits and tracing are in place. */
#pragma once

#include "cgroup/cgroup.h"
#include "gate/filter.h"
#include "job/plan.h"

struct spawn {
    pid_t pid;
    int pidfd;
    int channel_fd; /* becomes readable once the command has executed, or failed to */
};

/* `output_fds` replace standard output and error, unless they are -1. The caller has one thread. */
int spawn_start(struct spawn *spawn, const struct plan *plan, const struct cgroup *cgroup,
                const int output_fds[2], struct error *error);
/* Lets the command go, under the filter if that has a length. */
void spawn_release(const struct spawn *spawn, const struct filter *filter);
/* The filter's listener, if that is what has come over the channel; else -1. */
int spawn_take_listener(const struct spawn *spawn);
/* The RLIMIT_ that holds a limit of each process. */
unsigned spawn_resource(enum limit limit);

/* Returns 0 if the child met no failure; else the exit status for it, with the cause. */
int spawn_outcome(struct spawn *spawn, const struct plan *plan, struct error *error);
