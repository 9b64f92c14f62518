/* The sliding windows of a rule with `over`: one for the job, or one for each process. */
#pragma once

#include "policy/rule.h"

struct window {
    struct actor owner; /* all zero for the job's */
    uint64_t *times;    /* a ring of the latest matches, at most the rule's count of them */
    size_t count;       /* ever added */
    size_t capacity;
    uint64_t latest_usec;
    uint64_t lift_usec; /* when the throttle that it caused ends; 0 if there is none */
};

struct windows {
    struct window *items;
    size_t count;
    size_t capacity;
};

/* The window that the event counts in; NULL for want of memory. */
struct window *windows_find(struct windows *windows, const struct rule *rule,
                            const struct event *event);
void windows_free(struct windows *windows);

/* Whether one more match now would be over the rule's count. Without `over` any match is. */
bool window_is_full(const struct window *window, const struct rule *rule, uint64_t time_usec);
/* How many of its matches still count at this time. */
uint64_t window_count(const struct window *window, const struct rule *rule, uint64_t time_usec);
/* The time of the latest match, or with `back` of one before it. */
uint64_t window_time(const struct window *window, const struct rule *rule, uint64_t back);
int window_add(struct window *window, const struct rule *rule, uint64_t time_usec);
