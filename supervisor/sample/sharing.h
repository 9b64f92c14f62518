/*
 * Counting shared pages once. The exact answer, PSS, costs 10 ms a gigabyte, so each process
 * carries a discount: guessed when it is first seen, and measured when a decision rests on it.
 */
#pragma once

#include "sample/reading.h"

struct memory_totals {
    uint64_t rss_bytes;
    uint64_t held_bytes;
    /* With nothing counted as shared: the true figures cannot be higher. */
    uint64_t rss_ceiling_bytes;
    uint64_t held_ceiling_bytes;
    uint64_t rss_floor_bytes; /* nor this one lower */
};

void sharing_guess(struct reading *reading, const struct readings *all);
void sharing_measure(struct readings *all);
/* Adds up, and sets each process's held_bytes. The floor counts on a `recent` measurement. */
struct memory_totals sharing_total(struct readings *all, bool recent);
