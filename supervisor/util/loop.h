/* For an sd-event loop: descriptors that it owns, and one-shot monotonic timers without slack. */
#pragma once

#include <systemd/sd-event.h>

#include "util/clock.h"

#include <stdbool.h>

/* On success the source closes *fd, which is set to -1. A negative *fd is returned as it is. */
int loop_take_fd(sd_event *loop, sd_event_source **source, int *fd, uint32_t events,
                 sd_event_io_handler_t handler, void *userdata);

/* The timer starts unset. */
int timer_add(sd_event *loop, sd_event_source **timer, sd_event_time_handler_t handler,
              void *userdata);

/* USEC_NEVER unsets. */
void timer_set(sd_event_source *timer, uint64_t deadline_usec);
void timer_set_in(sd_event_source *timer, uint64_t delay_usec);
/* Sets the timer unless it is due sooner already. */
void timer_hasten(sd_event_source *timer, uint64_t delay_usec);
bool timer_is_set(sd_event_source *timer);
