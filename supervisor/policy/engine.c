/* The engine's life, and its rules on events. */
#include "policy/engine_state.h"
#include "policy/tool.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/text.h"

#define EVENT_THROTTLE_USEC (10 * USEC_PER_SEC)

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

/* tool_is_allowed counts them too, but without this the analyser takes `rules` for NULL. */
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

void engine_thawed(struct engine *engine)
{
    for (size_t i = 0; i < engine->count; i++)
        if (engine->rules->items[i]->action == ACTION_FREEZE)
            windows_free(&engine->memories[i].windows);
}
