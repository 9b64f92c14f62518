/* Holds a growing total to a rate, by saying how long the job must pause. */
#pragma once

#include <stdint.h>

struct pacer {
    uint64_t time_usec;
    uint64_t total;
    double owed_usec; /* negative while the job has time in hand */
};

/* Returns the pause that brings the total back to `per_second`, or 0. */
uint64_t pacer_update(struct pacer *pacer, uint64_t time_usec, uint64_t total, uint64_t per_second);
