/*
 * An event loop over descriptors, signals and one-shot monotonic timers without slack. It looks at
 * all of them again after each handler, and calls next the source of highest priority that has
 * waited longest. A handler may change or remove any source, its own too.
 */
#pragma once

#include <stdbool.h>
#include <sys/epoll.h>

#include "util/clock.h"

struct loop;
struct loop_source;

enum loop_priority {
    LOOP_URGENT,
    LOOP_EARLY,
    LOOP_NORMAL,
    LOOP_PRIORITIES
};

typedef void loop_fd_handler(struct loop_source *source, int fd, uint32_t events, void *userdata);
typedef void loop_handler(void *userdata);

int loop_new(struct loop **loop);
/* Removes the sources that are left. */
void loop_free(struct loop **loop);
/* Returns 0 after loop_exit. */
int loop_run(struct loop *loop);
void loop_exit(struct loop *loop);

/*
 * `source` may be NULL, for one that lasts as long as the loop. An ordinary file is always ready.
 * The descriptor must stay open until the source is removed or disabled.
 */
int loop_add_fd(struct loop *loop, struct loop_source **source, int fd, uint32_t events,
                loop_fd_handler *handler, void *userdata);
/* On success the source closes *fd, which is set to -1. A negative *fd is returned as it is. */
int loop_take_fd(struct loop *loop, struct loop_source **source, int *fd, uint32_t events,
                 loop_fd_handler *handler, void *userdata);
/* Blocks the signal. With no handler, it ends the loop. */
int loop_add_signal(struct loop *loop, int signal, loop_handler *handler, void *userdata);
/* Sets *source to NULL, which it may be already. */
void loop_remove(struct loop_source **source);

/* These take NULL for a source that is gone. */
int loop_enable(struct loop_source *source, bool enabled);
int loop_set_events(struct loop_source *source, uint32_t events);
void loop_set_priority(struct loop_source *source, enum loop_priority priority);
int loop_source_fd(const struct loop_source *source);

/* The timer starts unset. */
int timer_add(struct loop *loop, struct loop_source **timer, loop_handler *handler, void *userdata);

/* USEC_NEVER unsets. A timer that is NULL stays unset. */
void timer_set(struct loop_source *timer, uint64_t deadline_usec);
void timer_set_in(struct loop_source *timer, uint64_t delay_usec);
/* Sets the timer unless it is due sooner already. */
void timer_hasten(struct loop_source *timer, uint64_t delay_usec);
bool timer_is_set(const struct loop_source *timer);
