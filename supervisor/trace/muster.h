/*
 * Finding every process of a running job for a new tracer, without stopping any. A process that the
 * tracer follows hands that down, so the search goes in rounds, and is complete when rounds meet
 * no process that is not known to be followed.
 */
#pragma once

#include "trace/handlers.h"

struct muster {
    struct tree processes; /* of this round */
    size_t position;
    struct pids settled;  /* sorted: followed, refused or gone */
    struct pids followed; /* to be settled: forks that the new tracer has reported, and the like */
    struct pids glimpsed; /* seen in another way than by the list */
    struct pids missed;   /* sorted: glimpsed before, and so no surprise */
    bool surprised;       /* in this round */
    unsigned rounds;
    unsigned calm_rounds; /* those in a row before this one that had no surprise */
};

/* Between the two, the caller may add to `followed` and `glimpsed`. */
int muster_list(struct muster *muster, const struct trace_handlers *handlers);
void muster_start_round(struct muster *muster);
/* Returns a pidfd of the next process to ask for, or -ENOENT once the round is over. */
int muster_next(struct muster *muster);
/* Once a round is over. */
bool muster_is_complete(const struct muster *muster);
/* The process that muster_next gave, or failed on. */
const struct tree_member *muster_current(const struct muster *muster);
/* Leaves it ready to start afresh. */
void muster_free(struct muster *muster);
