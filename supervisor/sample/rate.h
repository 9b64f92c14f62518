/* CPU use over the last second, from readings of a growing total. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RATE_POINTS 12

struct rate {
    struct {
        uint64_t time_usec;
        uint64_t cpu_usec;
    } points[RATE_POINTS];
    size_t count; /* ever added; the array is a ring */
};

/* `time_usec` is a moment at which the total was still 0. */
void rate_start(struct rate *rate, uint64_t time_usec);

/*
 * Returns hundredths of a percent of one core. What is younger than a second is measured against
 * a whole second, so that a short burst at the start counts for no more than a later one.
 */
uint64_t rate_update(struct rate *rate, uint64_t time_usec, uint64_t cpu_usec);
