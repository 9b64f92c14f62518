#include "util/loop.h"

int loop_take_fd(sd_event *loop, sd_event_source **source, int *fd, uint32_t events,
                 sd_event_io_handler_t handler, void *userdata)
{
    int r = *fd < 0 ? *fd : sd_event_add_io(loop, source, *fd, events, handler, userdata);

    if (r < 0)
        return r;
    *fd = -1;
    return sd_event_source_set_io_fd_own(*source, true);
}

int timer_add(sd_event *loop, sd_event_source **timer, sd_event_time_handler_t handler,
              void *userdata)
{
    int r = sd_event_add_time(loop, timer, CLOCK_MONOTONIC, USEC_NEVER, 1, handler, userdata);

    return r < 0 ? r : sd_event_source_set_enabled(*timer, SD_EVENT_OFF);
}

void timer_set(sd_event_source *timer, uint64_t deadline_usec)
{
    if (deadline_usec != USEC_NEVER)
        sd_event_source_set_time(timer, deadline_usec);
    sd_event_source_set_enabled(timer,
                                deadline_usec == USEC_NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

void timer_set_in(sd_event_source *timer, uint64_t delay_usec)
{
    timer_set(timer, delay_usec == USEC_NEVER ? USEC_NEVER : clock_now_usec() + delay_usec);
}

void timer_hasten(sd_event_source *timer, uint64_t delay_usec)
{
    uint64_t deadline = clock_now_usec() + delay_usec;
    uint64_t current;

    if (!timer_is_set(timer) || sd_event_source_get_time(timer, &current) < 0 || deadline < current)
        timer_set(timer, deadline);
}

bool timer_is_set(sd_event_source *timer)
{
    return sd_event_source_get_enabled(timer, NULL) > 0;
}
