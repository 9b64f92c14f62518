#include "sample/watch.h"

#include <sys/param.h>

#include "util/units.h"

uint64_t watch_lowest_bytes(const struct sampler_watch *watch)
{
    uint64_t lowest = watch->held_threshold;

    for (size_t i = 0; i < watch->threshold_count; i++)
        lowest = MIN(lowest, watch->thresholds[i].bytes);
    return lowest;
}

/* What is above a threshold already has none: it is the rule's `for` that matters then. */
static uint64_t room_below(uint64_t threshold, uint64_t value)
{
    return value <= threshold ? threshold - value : UINT64_MAX;
}

static uint64_t find_headroom(const struct sample *sample, const struct threshold *threshold)
{
    /* A process that is yet to start has the whole way to go. */
    uint64_t headroom = threshold->bytes;

    if (threshold->on == ON_JOB_RSS)
        return room_below(threshold->bytes, sample->rss_bytes);
    if (threshold->on == ON_JOB_MEMORY)
        return room_below(threshold->bytes, sample->memory_bytes == UNMEASURED
                                                ? sample->held_bytes
                                                : sample->memory_bytes);
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        uint64_t value = threshold->on == ON_PROCESS_RSS ? process->rss_bytes : process->held_bytes;

        headroom = MIN(headroom, room_below(threshold->bytes, value));
    }
    return headroom;
}

uint64_t watch_headroom_bytes(const struct sampler_watch *watch, const struct sample *sample)
{
    uint64_t headroom = UINT64_MAX;

    if (watch->held_threshold != UINT64_MAX)
        headroom = watch->held_threshold - MIN(sample->held_bytes, watch->held_threshold);
    for (size_t i = 0; i < watch->threshold_count; i++)
        headroom = MIN(headroom, find_headroom(sample, &watch->thresholds[i]));
    return headroom;
}
