/* The jobs in the kernel's maps. */
#pragma once

#include <sys/types.h>

#include "halter/trace_protocol.h"
#include "util/error.h"

struct kernel;

struct owner {
    uid_t uid;
    uid_t payer; /* whose quota its processes count against */
    uint32_t pid_namespace;
};

struct traced_job {
    uint32_t number; /* 0 while there is none */
    uint32_t ring_slot;
    uint64_t skipped_before;
    bool has_gate;
    bool has_root;
    struct trace_root root; /* of its first process, unless the caller has set it */
    struct trace_cgroup cgroup;
};

int kernel_load(struct kernel **kernel, struct error *error);

/* Makes a job that has no process yet. Returns the ring's descriptor. */
int kernel_add_job(struct kernel *kernel, const struct owner *owner, struct traced_job *job,
                   struct error *error);
/*
 * Starts to trace the process that had `pid` at `held_usec`, and all that it forks from now on.
 * Returns as roll_enrol does.
 */
int kernel_add_process(struct kernel *kernel, pid_t pid, uint64_t held_usec, struct traced_job *job,
                       struct error *error);
void kernel_remove_process(struct kernel *kernel, pid_t pid, const struct traced_job *job);
/* From now on, what enters or leaves the cgroup does the same to the job. */
int kernel_add_cgroup(struct kernel *kernel, struct traced_job *job, struct trace_cgroup cgroup,
                      uid_t owner_uid, struct error *error);
/*
 * Readies the kernel for a job's deny rules. *table_fd is set for a job's first call only, and is
 * the caller's to close. *anchor_fd is lent, and is -1 if the rules cannot outlive the tracer.
 */
int kernel_add_gate(struct kernel *kernel, struct traced_job *job, bool for_connects, int *table_fd,
                    int *anchor_fd, struct error *error);
void kernel_remove_job(struct kernel *kernel, struct traced_job *job);
/* These do ahead of time what the next job would wait for: its ring, and attaching the programs. */
void kernel_prepare(struct kernel *kernel);
void kernel_wake(struct kernel *kernel);
/* Takes the programs off their tracepoints, if no job needs them. */
void kernel_rest(struct kernel *kernel);

uint64_t kernel_skipped_runs(const struct kernel *kernel);
struct trace_losses kernel_losses(const struct kernel *kernel, const struct traced_job *job,
                                  uint64_t skipped_runs);
