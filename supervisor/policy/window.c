#include "policy/window.h"

struct window *windows_find(struct windows *windows, const struct rule *rule,
                            const struct event *event)
{
    struct actor owner = rule->per_process ? event->actor : (struct actor){0};
    struct window *spent = NULL;

    for (size_t i = 0; i < windows->count; i++) {
        struct window *window = &windows->items[i];

        if (window->owner.pid == owner.pid && window->owner.born_usec == owner.born_usec)
            return window;
        /* Reusing those that hold nothing keeps the list as short as the processes that matter. */
        if (!window->lift_usec && window->latest_usec + rule->over_usec <= event->time_usec)
            spent = window;
    }
    if (!spent) {
        if (array_reserve(&windows->items, &windows->capacity, windows->count + 1, sizeof(*spent)) <
            0)
            return NULL;
        spent = &windows->items[windows->count++];
        *spent = (struct window){0};
    }
    spent->owner = owner;
    spent->count = 0;
    return spent;
}

void windows_free(struct windows *windows)
{
    for (size_t i = 0; i < windows->count; i++)
        free(windows->items[i].times);
    free(windows->items);
    *windows = (struct windows){0};
}

bool window_is_full(const struct window *window, const struct rule *rule, uint64_t time_usec)
{
    if (rule->over_count == 0)
        return true;
    return window->count >= rule->over_count &&
           window->times[window->count % rule->over_count] + rule->over_usec > time_usec;
}

uint64_t window_time(const struct window *window, const struct rule *rule, uint64_t back)
{
    return window->times[(window->count - 1 - back) % rule->over_count];
}

uint64_t window_count(const struct window *window, const struct rule *rule, uint64_t time_usec)
{
    uint64_t held = MIN(window->count, rule->over_count);
    uint64_t count = 0;

    while (count < held && window_time(window, rule, count) + rule->over_usec > time_usec)
        count++;
    return count;
}

int window_add(struct window *window, const struct rule *rule, uint64_t time_usec)
{
    window->latest_usec = time_usec;
    if (rule->over_count == 0)
        return 0;

    size_t slot = window->count % rule->over_count;
    int r = array_reserve(&window->times, &window->capacity, slot + 1, sizeof(uint64_t));

    if (r == 0) {
        window->times[slot] = time_usec;
        window->count++;
    }
    return r;
}
