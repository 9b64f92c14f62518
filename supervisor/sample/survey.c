#include "sample/survey.h"

#include "util/units.h"

static bool has_not_run(const struct reading *reading)
{
    return reading_clock_nsec(reading->process.pid) == reading->cpu_nsec;
}

bool survey_is_at_rest(const struct reading *reading)
{
    return reading->cpu_nsec != UNMEASURED &&
           reading->read_usec - reading->moved_usec >= STILL_AFTER_USEC;
}

static bool is_still(const struct survey *survey, struct reading *reading)
{
    if (!survey_is_at_rest(reading) || reading->state == 'R' || reading->state == 'Z' ||
        reading->exiting ||
        reading->process.rss_bytes + reading->swap_bytes > survey->weighty_bytes ||
        !has_not_run(reading))
        return false;
    /* The pid spreads them over a second, so that no one sample has them all to check. */
    if (survey->time_usec - reading->read_usec <
        STILL_MAX_USEC - (uint64_t)(reading->process.pid % 1000) * USEC_PER_MSEC)
        return true;
    reading->read_usec = survey->time_usec;
    return reading_current_rss(reading) == reading->process.rss_bytes;
}

struct parent_check {
    pid_t pid;
    bool stays;
};

/* A process gets a new parent without running. Neighbours mostly have the same one. */
static bool parent_stays(const struct readings *before, pid_t ppid, struct parent_check *last)
{
    struct process_identity identity;

    if (ppid == last->pid)
        return last->stays;

    const struct reading *parent = readings_find(before, ppid);

    last->pid = ppid;
    last->stays =
        (parent && parent->still) || (process_identify(ppid, &identity) == 0 && !identity.dying);
    return last->stays;
}

/* Drops strangers. Returns whether one of the others may have reaped a child. */
static bool compare_fresh(const struct survey *survey, const struct readings *before,
                          struct readings *fresh)
{
    bool reaped = false;
    size_t kept = 0;

    for (size_t i = 0; i < fresh->count; i++) {
        const struct reading *now = &fresh->items[i];
        const struct reading *then = readings_find(before, now->process.pid);

        if (survey->carried && then && then->process.start_ticks != now->process.start_ticks)
            continue;
        reaped |= !then || survey->extras & READ_IO || now->reaped_usec != then->reaped_usec;
        fresh->items[kept++] = *now;
    }
    fresh->count = kept;
    return reaped;
}

static int add_still(struct reader *reader, const struct survey *survey, struct readings *before,
                     struct readings *after)
{
    /* What a parent has reaped since the clocks were read would else be counted twice. */
    bool recheck = compare_fresh(survey, before, after);
    struct parent_check last = {getpid(), true};
    cleanup_pids struct pids orphans = {0};

    for (size_t i = 0; i < before->count; i++) {
        const struct reading *reading = &before->items[i];

        if (!reading->still)
            continue;
        if (parent_stays(before, reading->process.ppid, &last) &&
            (!recheck || has_not_run(reading)))
            after->items[after->count++] = *reading;
        else if (pids_add(&orphans, reading->process.pid) < 0)
            return -ENOMEM;
    }
    return readings_add(reader, survey->extras, &orphans, after);
}

int survey_take(struct reader *reader, const struct survey *survey, struct readings *before,
                struct readings *after)
{
    cleanup_pids struct pids stirred = {0};
    bool comparable = reader->extras == survey->extras;
    int r = array_reserve(&after->items, &after->capacity, survey->pids->count + 1,
                          sizeof(struct reading));

    after->count = 0;
    for (size_t i = 0; i < before->count; i++)
        before->items[i].still = false;
    for (size_t i = 0; r == 0 && i < survey->pids->count; i++) {
        struct reading *reading = readings_find(before, survey->pids->items[i]);

        if (reading && comparable && (reading->still || is_still(survey, reading)))
            reading->still = true;
        else
            r = pids_add(&stirred, survey->pids->items[i]);
    }
    if (r == 0)
        r = readings_add(reader, survey->extras, &stirred, after);
    if (r == 0)
        r = add_still(reader, survey, before, after);
    if (r == 0)
        readings_sort(after);
    return r;
}

uint64_t survey_work_nsec(const struct readings *readings, bool trusts_alarms)
{
    uint64_t total = 0;

    for (size_t i = 0; i < readings->count; i++) {
        if (trusts_alarms && readings->items[i].alarmed)
            continue;

        uint64_t then = readings->items[i].cpu_nsec;
        uint64_t now = reading_clock_nsec(readings->items[i].process.pid);

        if (now == UNMEASURED || now < then)
            return UNMEASURED;
        total += now - then;
    }
    return total;
}
