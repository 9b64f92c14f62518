/* What the engine does at each sample: thresholds, the end of throttles, and gauges. */
#include "policy/engine_state.h"
#include "util/clock.h"

static uint64_t job_value(const struct sample *sample, enum subject metric, bool demand)
{
    const uint64_t values[SUBJECT_EXEC] = {
        [SUBJECT_CPU] = sample->cpu_rate + (demand ? sample->withheld_rate : 0),
        [SUBJECT_RSS] = sample->rss_bytes,
        [SUBJECT_MEMORY] =
            sample->memory_bytes == UNMEASURED ? sample->held_bytes : sample->memory_bytes,
        [SUBJECT_PROCESSES] = sample->process_count,
        [SUBJECT_THREADS] = sample->threads,
        [SUBJECT_FILES] = sample->files,
        [SUBJECT_WRITTEN] = sample->written_bytes,
        [SUBJECT_PRESSURE] = sample->pressure,
        [SUBJECT_IDLE] = sample->idle_usec,
    };

    return values[metric];
}

static uint64_t process_value(const struct process_sample *process, enum subject metric,
                              bool demand)
{
    const uint64_t values[SUBJECT_EXEC] = {
        [SUBJECT_CPU] = process->cpu_rate + (demand ? process->withheld_rate : 0),
        [SUBJECT_RSS] = process->rss_bytes,
        [SUBJECT_MEMORY] = process->held_bytes,
        [SUBJECT_PROCESSES] = process->children,
        [SUBJECT_THREADS] = process->threads,
        [SUBJECT_FILES] = process->files,
        [SUBJECT_WRITTEN] = process->written_bytes,
        [SUBJECT_PRESSURE] = UNMEASURED,
        [SUBJECT_IDLE] = process->idle_usec,
    };

    return values[metric];
}

static bool is_throttled(const struct rule *rule, const struct breach *breach)
{
    return breach->fired && rule->action == ACTION_THROTTLE;
}

/* Moves a breach on by one measurement. Returns whether it still needs remembering. */
static bool measure(struct engine *engine, const struct rule *rule, struct breach *breach,
                    uint64_t now, uint64_t value)
{
    struct firing firing = {rule, is_throttled(rule, breach), now, breach->actor, value, NULL};
    bool above = value != UNMEASURED && value > rule->threshold;

    /* A throttle waits for a spell below the threshold just as the rule waited for one above. */
    if (above == firing.lifts) {
        breach->since_usec = USEC_NEVER;
        return firing.lifts;
    }
    breach->since_usec = MIN(breach->since_usec, now);
    if (now - breach->since_usec < rule->for_usec || (breach->fired && !firing.lifts))
        return true;
    breach->fired = true;
    breach->since_usec = USEC_NEVER;
    engine->handler(engine->userdata, &firing);
    return !firing.lifts;
}

static void forget(struct engine *engine, const struct rule *rule, const struct breach *breach,
                   uint64_t now)
{
    if (is_throttled(rule, breach))
        engine->handler(engine->userdata,
                        &(struct firing){rule, true, now, breach->actor, UNMEASURED, NULL});
}

/* Walks the processes and the breaches side by side. The job is one "process" with pid 0. */
static int sample_rule(struct engine *engine, const struct rule *rule, const struct sample *sample)
{
    static const struct process_sample whole_job = {0};
    struct breaches before = engine->memories[rule->position].breaches;
    struct breaches *after = &engine->spare;
    size_t count = rule->per_process ? sample->process_count : 1;
    size_t old = 0;

    after->count = 0;
    if (array_reserve(&after->items, &after->capacity, count, sizeof(struct breach)) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const struct process_sample *process =
            rule->per_process ? &sample->processes[i] : &whole_job;
        struct breach breach = {.start_ticks = process->start_ticks, .since_usec = USEC_NEVER};

        for (; old < before.count && before.items[old].actor.pid <= process->pid; old++) {
            if (before.items[old].actor.pid == process->pid &&
                before.items[old].start_ticks == process->start_ticks)
                breach = before.items[old];
            else
                forget(engine, rule, &before.items[old], sample->time_usec);
        }
        breach.actor = actor_make(process->pid, process->ppid, process->comm);

        /* What a throttled process uses says nothing of what it would. */
        bool demand = is_throttled(rule, &breach);
        uint64_t value = rule->per_process ? process_value(process, rule->subject, demand)
                                           : job_value(sample, rule->subject, demand);

        if (measure(engine, rule, &breach, sample->time_usec, value))
            after->items[after->count++] = breach;
    }
    for (; old < before.count; old++)
        forget(engine, rule, &before.items[old], sample->time_usec);
    engine->memories[rule->position].breaches = *after;
    engine->spare = before;
    return 0;
}

static void lift_expired(struct engine *engine, const struct rule *rule, uint64_t now)
{
    struct windows *windows = &engine->memories[rule->position].windows;

    for (size_t i = 0; i < windows->count; i++) {
        struct window *window = &windows->items[i];

        if (!window->lift_usec || now < window->lift_usec)
            continue;
        window->lift_usec = 0;
        engine->handler(engine->userdata,
                        &(struct firing){rule, true, now, window->owner, UNMEASURED, NULL});
    }
}

int engine_sample(struct engine *engine, const struct sample *sample)
{
    int r = 0;

    /* The mildest first, so that rules that fire together read as an escalation. */
    for (enum action action = ACTION_WARN; action <= ACTION_KILL; action++) {
        for (size_t i = 0; r == 0 && i < engine->count; i++) {
            const struct rule *rule = engine->rules->items[i];

            if (rule->action == action && !subject_is_event(rule->subject))
                r = sample_rule(engine, rule, sample);
            else if (rule->action == action && action == ACTION_THROTTLE)
                lift_expired(engine, rule, sample->time_usec);
        }
    }
    return r;
}

bool engine_is_waiting(const struct engine *engine)
{
    for (size_t i = 0; i < engine->count; i++) {
        const struct memory *memory = &engine->memories[i];

        if (memory->breaches.count > 0)
            return true;
        for (size_t j = 0; j < memory->windows.count; j++)
            if (memory->windows.items[j].lift_usec)
                return true;
    }
    return false;
}

static struct gauge gauge_windows(const struct windows *windows, const struct rule *rule,
                                  uint64_t now)
{
    struct gauge fullest = {.value = rule->over_count ? 0 : UNMEASURED};

    for (size_t i = 0; i < windows->count; i++) {
        uint64_t count = window_count(&windows->items[i], rule, now);

        if (count > fullest.value)
            fullest = (struct gauge){count, windows->items[i].owner.pid};
    }
    return fullest;
}

static uint64_t time_held(const struct rule *rule, const struct breach *breach, uint64_t now)
{
    return breach->fired ? rule->for_usec : now - breach->since_usec;
}

struct gauge engine_gauge(const struct engine *engine, const struct rule *rule,
                          const struct sample *sample)
{
    const struct memory *memory = &engine->memories[rule->position];
    const struct breaches *breaches = &memory->breaches;
    struct gauge nearest = {.value = UNMEASURED};
    size_t next = 0;

    if (subject_is_event(rule->subject))
        return gauge_windows(&memory->windows, rule, sample->time_usec);
    for (size_t i = 0; i < (rule->per_process ? sample->process_count : 1); i++) {
        const struct process_sample *process = rule->per_process ? &sample->processes[i] : NULL;
        struct gauge gauge = {process ? process_value(process, rule->subject, false)
                                      : job_value(sample, rule->subject, false),
                              process ? process->pid : 0};

        if (next < breaches->count && breaches->items[next].actor.pid == gauge.pid)
            gauge.held_usec = time_held(rule, &breaches->items[next++], sample->time_usec);
        if (gauge.value != UNMEASURED &&
            (nearest.value == UNMEASURED || gauge.held_usec > nearest.held_usec ||
             (gauge.held_usec == nearest.held_usec && gauge.value > nearest.value)))
            nearest = gauge;
    }
    return nearest;
}
