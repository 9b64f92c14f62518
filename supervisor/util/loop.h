/* One-shot timers on an sd-event loop, on the monotonic clock and without its default slack. */
#pragma once

#include <systemd/sd-event.h>

#include "util/clock.h"

#include <stdbool.h>

/* The timer starts unset. */
int timer_add(sd_event *loop, sd_event_source **timer, sd_event_time_handler_t handler,
              void *userdata);

/* USEC_NEVER unsets. */
void timer_set(sd_event_source *timer, uint64_t deadline_usec);
void timer_set_in(sd_event_source *timer, uint64_t delay_usec);
/* Sets the timer unless it is due sooner already. */
void timer_hasten(sd_event_source *timer, uint64_t delay_usec);
bool timer_is_set(sd_event_source *timer);
