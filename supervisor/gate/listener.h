/* The threads that take calls from one installation of the filter, and read them. */
#pragma once

#include "gate/queue.h"

/* What the listeners of a job have in common. */
struct reception {
    struct queue queue;
    int proc_fd;
    _Atomic bool holds_connects; /* as execs always are: until the loop has answered */
    _Atomic unsigned execs;      /* how many there have been */
    _Atomic uint64_t unread;     /* calls that were let go for want of memory */
};

struct listener;

/* Takes over the descriptor. The events' times are on the monotonic clock. */
int listener_start(struct listener **listener, struct reception *reception, int fd);
/* Lets a held call go on, or fails it with an errno. */
void listener_answer(const struct listener *listener, uint64_t id, int error);

/* The calls that a signal took back before any thread had received them. */
uint64_t listener_count_interrupted(const struct listener *listener);

/* If no process is left under it, tells its threads to end. Returns whether they have. */
bool listener_retire(struct listener *listener);
/* For one that is retired, once the queue holds none of its calls. */
void listener_free(struct listener *listener);
