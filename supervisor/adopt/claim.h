/*
 * How one halter learns that another has adopted a process or a cgroup, whichever user's it is and
 * wherever it keeps its records. A claim is an abstract socket, so only one supervisor can make it,
 * and it ends when that does.
 */
#pragma once

#include "halter/job_id.h"
#include "util/loop.h"
#include "util/tree.h"

/* A claim lasts as long as *source. Each gives -EADDRINUSE if it has been made already. */
int claim_process(struct loop *loop, const struct tree_member *process,
                  struct loop_source **source);
int claim_cgroup(struct loop *loop, unsigned hierarchy, const char *path,
                 struct loop_source **source);

/* These find the job of a claim that is not the caller's. */
bool claim_find_process(const struct tree_member *process, char id[JOB_ID_SIZE]);
/* For any cgroup at or above those of a /proc/PID/cgroup. */
bool claim_find_cgroup(const char *membership, char id[JOB_ID_SIZE]);

/* Whether the process is a supervisor, and if so whose. */
bool supervisor_recognise(const struct process_identity *identity, char id[JOB_ID_SIZE]);
