/* The host's processes, and what `watch` has made of each. */
#pragma once

#include "halter/job_id.h"
#include "util/process.h"

struct resident {
    pid_t pid;
    clockid_t clock;   /* of its CPU time; 0 until that is first read */
    uint64_t cpu_nsec; /* when it was last looked at */
    uint64_t start_ticks;
    uint64_t fingerprint;
    bool settled;          /* it is or was in a job, as the program that it runs now */
    char job[JOB_ID_SIZE]; /* that job, until it is known to have finished */
    unsigned failures;
    uint64_t retry_usec; /* when to look again whatever happens; 0 for never */
};

struct census {
    struct resident *items; /* by pid */
    size_t count;
    size_t capacity;
    pid_t newest[2]; /* the last pid given out, as of the last two counts */
    uint64_t listing_due_usec;
};

/*
 * Brings the list up to date, and adds to `stirred` those that are new or have used CPU since,
 * which any that has run another program has. That spares reading the others.
 */
int census_take(struct census *census, struct pids *stirred);
/* The result is good until the census next changes. NULL if it is not there. */
struct resident *census_find(struct census *census, pid_t pid);
/* NULL for want of memory. */
struct resident *census_add(struct census *census, pid_t pid);
void census_free(struct census *census);
