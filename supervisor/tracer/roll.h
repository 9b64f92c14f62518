/* The tracer's side of the map of traced processes. The programs add and delete entries too. */
#pragma once

#include <sys/types.h>

#include "halter/trace_abi.h"
#include "util/error.h"

struct roll {
    int fd;
    int jobs_fd;
    int64_t *headcounts;
    uid_t payers[TRACE_PAYERS_MAX];
    uint16_t payer_count;
};

struct enrolment {
    pid_t pid;          /* in the tracer's namespace */
    uint64_t held_usec; /* a time at which the process had that pid */
    bool shares_root;   /* with the job's first process */
};

int roll_open(struct roll *roll, int fd, int jobs_fd, int headcounts_fd);
/* The number that a user's processes are counted under. */
uint16_t roll_find_payer(struct roll *roll, uid_t uid);
/* Returns 1, or 0 if the process was in the job already, or -EAGAIN if it is to be checked anew. */
int roll_enrol(struct roll *roll, const struct enrolment *enrolment, uint32_t job_number,
               struct error *error);
/* Also hides the process from ordinary users' other jobs, until its next exec. */
void roll_expel(struct roll *roll, pid_t pid, uint32_t job_number);
/* Only while no program is attached. */
void roll_clear(struct roll *roll);
