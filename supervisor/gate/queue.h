/* Attempts on their way from the threads that read them to the loop. */
#pragma once

#include <pthread.h>

#include "gate/attempt.h"

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    struct attempt *first, **end;
    size_t count;
    int bell_fd;
    bool attended; /* the loop will look without being rung for */
    _Atomic bool closed;
};

int queue_init(struct queue *queue);
/*
 * Waits while the queue is full, so that a flood slows the job and loses nothing. Returns false,
 * and leaves the list to the caller, once the queue is closed.
 */
bool queue_add(struct queue *queue, struct attempt *list, bool urgent);
/* All that waits. If there is any, the bell stays quiet for what is not urgent until the next. */
struct attempt *queue_take(struct queue *queue);
void queue_close(struct queue *queue);
