#include "sample/scales.h"

#include "sample/sharing.h"
#include "util/clock.h"
#include "util/units.h"

/* A measurement is followed by a rest of so many times its cost. */
#define CONFIRM_REST_FACTOR 10
#define REFRESH_REST_FACTOR 500
/* Beyond these, measuring just for display would hold the loop up for more than 20 ms. */
#define REFRESH_MAX_BYTES (2 * GIB)
#define REFRESH_MAX_PROCESSES 200

#define MEASURED_BYTES_PER_USEC (100 * KIB)
/* A copy on write is the one growth that no RSS shows. One core makes about 1 GiB a second. */
#define COPIED_BYTES_PER_NSEC 4
#define GROWING_BYTES_PER_USEC 128
#define PACE_WINDOW_USEC (4 * USEC_PER_MSEC)
/* For how long a measurement vouches for what is a process's own. Swap and KSM wear that down. */
#define VOUCHED_USEC USEC_PER_SEC
/* The last part of the way to a threshold, which is enough to measure in at full speed. */
#define APPROACH_PARTS 5

struct weighing {
    struct memory_totals totals;
    uint64_t time_usec;
    bool urgent;
    bool doubtful;    /* the sum of RSS is above a threshold */
    uint64_t rss_cap; /* a threshold that the job is not yet known to have passed */
};

bool scales_see_growth(const struct scales *scales)
{
    return scales->pace >= GROWING_BYTES_PER_USEC;
}

static uint64_t size_of(const struct reading *reading)
{
    return reading->process.rss_bytes + reading->swap_bytes;
}

/* A guessed discount may be wrong, and what a process lets go of may now count for others. */
void scales_note_change(struct scales *scales, const struct reading *before,
                        const struct reading *now)
{
    if (!before || !now || before->forked != now->forked || now->cpu_nsec == UNMEASURED) {
        scales->unseen_bytes += (before ? size_of(before) : 0) + (now ? now->rss_discount : 0);
        return;
    }
    scales->unseen_bytes += less(size_of(before), size_of(now)) +
                            less(now->rss_discount, before->rss_discount) +
                            less(now->cpu_nsec, before->cpu_nsec) * COPIED_BYTES_PER_NSEC;
}

static void note_pace(struct scales *scales, uint64_t time_usec, uint64_t bytes)
{
    if (time_usec - scales->marks[1].time_usec >= PACE_WINDOW_USEC) {
        scales->marks[0] = scales->marks[1];
        scales->marks[1].time_usec = time_usec;
        scales->marks[1].bytes = bytes;
    }
    scales->pace =
        less(bytes, scales->marks[0].bytes) / MAX(time_usec - scales->marks[0].time_usec, 1);
}

static void weigh(struct scales *scales, struct weighing *weighing, uint64_t threshold,
                  uint64_t before, uint64_t estimate, uint64_t ceiling)
{
    weighing->doubtful |= ceiling > threshold;
    scales->unconfirmed |= ceiling > threshold && estimate + scales->unseen_bytes > threshold;
    weighing->urgent |= estimate > threshold && before <= threshold;
}

/*
 * A job that grows flat out gains tens of megabytes while it is measured. So it is measured on its
 * approach, which raises the floor to about the estimate, and then judged by the floor alone.
 */
static void weigh_rss(struct scales *scales, struct weighing *weighing, uint64_t threshold,
                      uint64_t before)
{
    const struct memory_totals *totals = &weighing->totals;
    uint64_t gain = scales->pace * (totals->rss_ceiling_bytes / MEASURED_BYTES_PER_USEC);
    uint64_t floor = totals->rss_floor_bytes;

    if (floor > threshold)
        return;
    if (floor + gain > threshold && before <= threshold) {
        weighing->rss_cap = MIN(weighing->rss_cap, threshold);
        return;
    }
    weigh(scales, weighing, threshold, before, totals->rss_bytes, totals->rss_ceiling_bytes);
    weighing->urgent |= scales_see_growth(scales) && totals->rss_bytes > floor + gain &&
                        totals->rss_bytes + threshold / APPROACH_PARTS > threshold &&
                        weighing->time_usec >= scales->confirm_due_usec;
}

static bool must_measure(struct scales *scales, const struct sampler_watch *watch, size_t count,
                         const struct sample *before, struct weighing *weighing)
{
    const struct memory_totals *totals = &weighing->totals;
    uint64_t now = weighing->time_usec;

    scales->unconfirmed = false;
    /* Whoever holds this threshold kills whenever it is passed, so each time counts as new. */
    weigh(scales, weighing, watch->held_threshold, 0, totals->held_bytes,
          totals->held_ceiling_bytes);
    for (size_t i = 0; count > 1 && i < watch->threshold_count; i++) {
        const struct threshold *threshold = &watch->thresholds[i];

        if (threshold->on == ON_JOB_RSS)
            weigh_rss(scales, weighing, threshold->bytes, before->rss_bytes);
        if (threshold->on == ON_JOB_MEMORY && before->memory_bytes == UNMEASURED)
            weigh(scales, weighing, threshold->bytes, before->held_bytes, totals->held_bytes,
                  totals->held_ceiling_bytes);
    }
    if (weighing->urgent || (scales->unconfirmed && now >= scales->confirm_due_usec))
        return true;
    if (now < MAX(scales->refresh_due_usec, USEC_PER_SEC))
        return false;
    /* For display, but not just when a threshold may need watching. */
    return weighing->doubtful ||
           (count > 1 && count <= REFRESH_MAX_PROCESSES &&
            totals->rss_ceiling_bytes <= REFRESH_MAX_BYTES &&
            (!scales_see_growth(scales) || watch_lowest_bytes(watch) == UINT64_MAX));
}

static struct memory_totals measure(struct scales *scales, struct readings *readings, uint64_t now)
{
    uint64_t began = clock_now_usec();

    sharing_measure(readings);

    uint64_t cost = clock_now_usec() - began;

    scales->measured_usec = now;
    scales->confirm_due_usec = now + cost * CONFIRM_REST_FACTOR;
    scales->refresh_due_usec = now + MAX(cost * REFRESH_REST_FACTOR, USEC_PER_SEC);
    scales->unconfirmed = false;
    scales->unseen_bytes = 0;
    return sharing_total(readings, true);
}

void scales_weigh(struct scales *scales, const struct sampler_watch *watch,
                  struct readings *readings, uint64_t time_usec, struct sample *sample)
{
    struct weighing weighing = {
        sharing_total(readings, time_usec - scales->measured_usec < VOUCHED_USEC), time_usec,
        .rss_cap = UINT64_MAX};
    uint64_t floor = weighing.totals.rss_floor_bytes;

    note_pace(scales, time_usec, floor);
    if (must_measure(scales, watch, readings->count, sample, &weighing)) {
        weighing.totals = measure(scales, readings, time_usec);
        weighing.rss_cap = UINT64_MAX;
        /* What the measurement has added to the floor is no growth. */
        for (size_t i = 0; i < ARRAY_SIZE(scales->marks); i++)
            scales->marks[i].bytes += less(weighing.totals.rss_floor_bytes, floor);
    }
    sample->rss_bytes = MIN(weighing.totals.rss_bytes, weighing.rss_cap);
    sample->held_bytes = weighing.totals.held_bytes;
}
