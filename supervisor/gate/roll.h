/*
 * The processes that have come to the filter. It sees no fork and no exit: a process is announced
 * at its first call, and from then on a pidfd tells when it ends.
 */
#pragma once

#include "halter/event.h"
#include "util/base.h"
#include "util/loop.h"

#define ROLL_BUCKETS 1024

struct roll_entry {
    struct roll *roll;
    struct roll_entry *next;
    struct actor actor;
    uint64_t start_ticks;
    struct loop_source *exit_source; /* NULL if there was no descriptor to spare */
    bool out_of_sight;               /* a gap says so already */
};

struct roll {
    struct loop *loop;
    uint64_t origin_usec;
    /* Gets forks and exits. */
    void (*event)(void *userdata, const struct event *event);
    /* Passes on the calls that were made so far, before an exit. */
    void (*catch_up)(void *userdata);
    void *userdata;

    struct roll_entry *buckets[ROLL_BUCKETS];
    size_t watched, unwatched;
};

/* Finds or adds the process of an event, and gives its actor a birth. NULL for want of memory. */
struct roll_entry *roll_enter(struct roll *roll, struct event *event, uint64_t start_ticks);
/* Looks for the exits of those that are not watched, or of all. */
void roll_sweep(struct roll *roll, bool all);
void roll_free(struct roll *roll);
