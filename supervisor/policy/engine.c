#include "policy/engine.h"

#include "policy/rule_index.h"
#include "policy/tool.h"
#include "policy/window.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/text.h"

#define EVENT_THROTTLE_USEC (10 * USEC_PER_SEC)
#define VIA_ENV_MAX 256

/* The job or a process, while it is above a rule's threshold or throttled for having been. */
struct breach {
    struct actor actor;
    uint64_t start_ticks;
    uint64_t since_usec; /* above the threshold or, once throttled, below it; USEC_NEVER if not */
    bool fired;
};

struct breaches {
    struct breach *items; /* by pid */
    size_t count;
    size_t capacity;
};

struct memory {
    struct breaches breaches;
    struct windows windows;
};

struct engine {
    const struct rules *rules;
    firing_handler handler;
    void *userdata;

    struct memory *memories; /* one for each rule */
    size_t count;
    size_t capacity;
    struct rule_index responses;
    struct rule_index denials;
    struct candidates candidates;
    struct breaches spare;
    /* The processes that are running `env` as an allowed script's interpreter. */
    struct actor via_env[VIA_ENV_MAX];
};

struct engine *engine_new(const struct rules *rules, firing_handler handler, void *userdata)
{
    struct engine *engine = calloc(1, sizeof(*engine));

    if (!engine)
        return NULL;
    engine->rules = rules;
    engine->handler = handler;
    engine->userdata = userdata;
    if (engine_update(engine) == 0)
        return engine;
    engine_free(engine);
    return NULL;
}

int engine_update(struct engine *engine)
{
    int r = array_reserve(&engine->memories, &engine->capacity, engine->rules->count,
                          sizeof(struct memory));

    while (r == 0 && engine->count < engine->rules->count) {
        const struct rule *rule = engine->rules->items[engine->count];

        engine->memories[engine->count++] = (struct memory){0};
        if (subject_is_event(rule->subject))
            r = rule_index_add(rule->action == ACTION_DENY ? &engine->denials : &engine->responses,
                               rule);
    }
    return r;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    for (size_t i = 0; i < engine->count; i++) {
        free(engine->memories[i].breaches.items);
        windows_free(&engine->memories[i].windows);
    }
    rule_index_free(&engine->responses);
    rule_index_free(&engine->denials);
    free(engine->candidates.positions);
    free(engine->spare.items);
    free(engine->memories);
    free(engine);
}

/* Keeps the candidates that really match. */
static int find_matches(struct engine *engine, const struct rule_index *index,
                        const struct event *event)
{
    struct candidates *found = &engine->candidates;
    size_t kept = 0;

    rule_index_find(index, event, found);
    for (size_t i = 0; i < found->count; i++)
        if (rule_matches(engine->rules->items[found->positions[i]], event))
            found->positions[kept++] = found->positions[i];
    found->count = kept;
    return found->failed ? -ENOMEM : 0;
}

static struct window *match_window(struct engine *engine, size_t match, const struct event *event,
                                   const struct rule **rule)
{
    uint32_t position = engine->candidates.positions[match];

    *rule = engine->rules->items[position];
    return windows_find(&engine->memories[position].windows, *rule, event);
}

int engine_event(struct engine *engine, const struct event *event)
{
    int r = find_matches(engine, &engine->responses, event);

    for (size_t i = 0; r == 0 && i < engine->candidates.count; i++) {
        const struct rule *rule;
        struct window *window = match_window(engine, i, event, &rule);

        if (!window)
            return -ENOMEM;

        bool fires = window_is_full(window, rule, event->time_usec);
        bool throttled = window->lift_usec != 0;

        r = window_add(window, rule, event->time_usec);
        if (fires && rule->action == ACTION_THROTTLE)
            window->lift_usec =
                event->time_usec + (rule->over_usec ? rule->over_usec : EVENT_THROTTLE_USEC);
        if (fires && !throttled)
            engine->handler(engine->userdata, &(struct firing){.rule = rule,
                                                               .time_usec = event->time_usec,
                                                               .actor = event->actor,
                                                               .event = event});
    }
    return r;
}

/* `#!/usr/bin/env python3` reaches its interpreter by a second exec, which needs no entry either.
 */
static bool passes_allowlist(struct engine *engine, const struct event *exec)
{
    struct actor *slot = &engine->via_env[(size_t)exec->actor.pid % VIA_ENV_MAX];
    bool excused = slot->pid == exec->actor.pid && slot->born_usec == exec->actor.born_usec;

    if (excused)
        *slot = (struct actor){0};
    else if (!allowlist_permits(&engine->rules->allowlist, exec))
        return false;
    if (exec->exec.script && text_equal(path_base(exec->exec.arguments), "env"))
        *slot = exec->actor;
    return true;
}

static bool is_unlisted_tool(const struct engine *engine, const struct event *event)
{
    return event->kind == EVENT_TOOL && engine->rules->allowed_tools.count > 0 &&
           !tool_is_allowed(engine->rules, event->tool.name);
}

int engine_foresee(struct engine *engine, const struct event *event, const struct rule **rule)
{
    *rule = &engine->rules->tool_allowlist;
    if (is_unlisted_tool(engine, event))
        return 0;

    int r = find_matches(engine, &engine->denials, event);

    for (size_t i = 0; r == 0 && i < engine->candidates.count; i++) {
        const struct window *window = match_window(engine, i, event, rule);

        if (!window || window_is_full(window, *rule, event->time_usec))
            return window ? 0 : -ENOMEM;
    }
    *rule = NULL;
    return r;
}

int engine_judge(struct engine *engine, const struct event *event, const struct rule **rule)
{
    *rule = &engine->rules->allowlist;
    if (event->kind == EVENT_EXEC && engine->rules->allowed.count > 0 &&
        !passes_allowlist(engine, event))
        return 0;

    /* Every window is asked before any is charged: an attempt that is denied uses none up. */
    int r = engine_foresee(engine, event, rule);

    for (size_t i = 0; r == 0 && !*rule && i < engine->candidates.count; i++) {
        const struct rule *charged;
        struct window *window = match_window(engine, i, event, &charged);

        r = window ? window_add(window, charged, event->time_usec) : -ENOMEM;
    }
    return r;
}

struct window *engine_window(struct engine *engine, const struct rule *rule, uint64_t time_usec)
{
    return rule->over_count > 0 ? windows_find(&engine->memories[rule->position].windows, rule,
                                               &(struct event){.time_usec = time_usec})
                                : NULL;
}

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

void engine_thawed(struct engine *engine)
{
    for (size_t i = 0; i < engine->count; i++)
        if (engine->rules->items[i]->action == ACTION_FREEZE)
            windows_free(&engine->memories[i].windows);
}
