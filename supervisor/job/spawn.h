/* Starting the command: forked into its cgroup, then held until limits and tracing are in place. */
#pragma once

#include "cgroup/cgroup.h"
#include "job/plan.h"

struct spawn {
    pid_t pid;
    int pidfd;
    int channel_fd; /* becomes readable once the command has executed, or failed to */
};

/* `output_fds` replace standard output and error, unless they are -1. The caller has one thread. */
int spawn_start(struct spawn *spawn, const struct plan *plan, const struct cgroup *cgroup,
                const int output_fds[2], struct error *error);
void spawn_release(const struct spawn *spawn);

/* Returns 0 if the child met no failure; else the exit status for it, with the cause. */
int spawn_outcome(struct spawn *spawn, const struct plan *plan, struct error *error);
