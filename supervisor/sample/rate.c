#include "sample/rate.h"

#include "util/clock.h"
#include "util/units.h"

#define WINDOW_USEC USEC_PER_SEC
/* So that the ring always reaches back over the window, however often it is fed. */
#define SPACING_USEC (WINDOW_USEC / (RATE_POINTS - 2))

static void add_point(struct rate *rate, uint64_t time_usec, uint64_t cpu_usec)
{
    rate->points[rate->count % RATE_POINTS].time_usec = time_usec;
    rate->points[rate->count++ % RATE_POINTS].cpu_usec = cpu_usec;
}

void rate_start(struct rate *rate, uint64_t time_usec)
{
    rate->count = 0;
    add_point(rate, time_usec, 0);
}

/* The total at a past moment, on a straight line between the readings around it. */
static double total_at(const struct rate *rate, uint64_t moment, uint64_t later_time,
                       uint64_t later_cpu)
{
    for (size_t back = 1; back <= MIN(rate->count, RATE_POINTS); back++) {
        uint64_t time = rate->points[(rate->count - back) % RATE_POINTS].time_usec;
        uint64_t cpu = rate->points[(rate->count - back) % RATE_POINTS].cpu_usec;

        if (time <= moment)
            return (double)cpu + ((double)later_cpu - (double)cpu) * (double)(moment - time) /
                                     (double)(later_time - time);
        later_time = time;
        later_cpu = cpu;
    }
    return (double)later_cpu;
}

uint64_t rate_update(struct rate *rate, uint64_t time_usec, uint64_t cpu_usec)
{
    double used = (double)cpu_usec;

    if (time_usec >= WINDOW_USEC)
        used -= total_at(rate, time_usec - WINDOW_USEC, time_usec, cpu_usec);
    if (time_usec - rate->points[(rate->count - 1) % RATE_POINTS].time_usec >= SPACING_USEC)
        add_point(rate, time_usec, cpu_usec);
    return used > 0 ? (uint64_t)(used * (double)PERCENT_FULL / (double)WINDOW_USEC + 0.5) : 0;
}
