/* The loop's end of the seccomp filter: calls become events, and are denied or let go. */
#pragma once

#include "halter/event.h"
#include "util/loop.h"

struct intercept;

struct intercept_handlers {
    void (*event)(void *userdata, const struct event *event);
    /* Returns whether an exec or a connect may go on. It is `unread` if it is not ours to read. */
    bool (*judge)(void *userdata, const struct event *event, bool unread);
    /* The events that were waiting have all been passed on. */
    void (*drained)(void *userdata);
    void *userdata;
};

/* What the job's rules call for. */
struct intercept_needs {
    bool judge_execs;
    bool judge_connects;
    bool haste;
};

/* Events are timed from `origin_usec`. Threads use it, so it lasts as long as the process. */
int intercept_open(struct intercept **intercept, struct loop *loop, uint64_t origin_usec,
                   const struct intercept_handlers *handlers);
void intercept_set_needs(struct intercept *intercept, struct intercept_needs needs);
/* Takes over the listener of one more installation of the filter, even if it fails. */
int intercept_listen(struct intercept *intercept, int fd);

/* Passes on what has happened so far. Does nothing when called from a handler. */
void intercept_drain(struct intercept *intercept);
/* The calls that a signal failed or restarted before they were received. */
uint64_t intercept_count_interrupted(const struct intercept *intercept);
/* Passes on the last events. From here on every call goes through, unread. */
void intercept_stand_down(struct intercept *intercept);
