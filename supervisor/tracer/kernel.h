/* The eBPF programs and their maps: the only copy on the host. */
#pragma once

#include <sys/types.h>

#include "halter/trace_protocol.h"
#include "util/error.h"

struct kernel;

struct enrolment {
    pid_t pid; /* in the tracer's namespace */
    uid_t owner_uid;
    uint32_t pid_namespace;
};

struct process_root {
    uint64_t mount, inode;
};

struct traced_job {
    uint32_t number; /* 0 while there is none */
    uint32_t ring_slot;
    uint64_t skipped_before;
    bool has_gate;
    struct process_root root; /* of its first process */
    struct trace_cgroup cgroup;
};

int kernel_load(struct kernel **kernel, struct error *error);

/* Starts to trace a process and all that it forks from now on. Returns the ring's descriptor. */
int kernel_add_job(struct kernel *kernel, const struct enrolment *enrolment, struct traced_job *job,
                   struct error *error);
/* Adds a running process to a job. Returns 1, or 0 if it was in the job already. */
int kernel_add_process(struct kernel *kernel, const struct enrolment *enrolment,
                       const struct traced_job *job, struct error *error);
/* Hides the details of a process from ordinary users, until its next exec. */
void kernel_withhold(struct kernel *kernel, pid_t pid);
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
/* Does ahead of time what the next job would wait for. */
void kernel_prepare(struct kernel *kernel);
/* Takes the programs off their tracepoints, if no job needs them. */
void kernel_rest(struct kernel *kernel);

uint64_t kernel_skipped_runs(const struct kernel *kernel);
struct trace_losses kernel_losses(const struct kernel *kernel, const struct traced_job *job,
                                  uint64_t skipped_runs);
