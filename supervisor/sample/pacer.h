/* Holds a growing total to a rate, by saying how long the job must pause. */
#pragma once

#include <stdbool.h>

#include "sample/rate.h"

struct pacer {
    uint64_t time_usec;
    uint64_t total;
    bool restarts;    /* the next reading is the first, and what came before it does not count */
    double owed_usec; /* negative while the job has time in hand */
};

/* Returns the pause that brings the total back to `per_second`, or 0. */
uint64_t pacer_update(struct pacer *pacer, uint64_t time_usec, uint64_t total, uint64_t per_second);

/* The CPU that a throttle keeps from a job: what it would use, less what it does. */
struct withholding {
    bool started;
    uint64_t origin_total;
    struct rate rate;
    /* For an estimate. */
    uint64_t time_usec, cpu_usec;
    double appetite; /* in cores, while it is let run */
    double total_usec;
};

/* Each returns a CPU rate: from the kernel's total of throttled time, or from our own pauses. */
uint64_t withholding_count(struct withholding *withholding, uint64_t time_usec,
                           uint64_t total_usec);
uint64_t withholding_estimate(struct withholding *withholding, uint64_t time_usec,
                              uint64_t cpu_usec, bool was_paused);
