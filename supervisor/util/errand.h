/* One piece of work that a thread does while the caller does another. */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "util/error.h"

struct errand {
    int (*work)(void *argument, struct error *error); /* NULL once it is done */
    void *argument;
    pthread_t thread;
    cpu_set_t cpus;
    bool has_thread;
    int outcome;
    struct error error;
};

/* If there can be no thread, the work is left for errand_finish. The errand must not move. */
void errand_start(struct errand *errand, int (*work)(void *argument, struct error *error),
                  void *argument);
/* Waits for the work, and returns what it did. One that is all zero has succeeded. */
int errand_finish(struct errand *errand, struct error *error);
