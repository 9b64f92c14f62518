/* A rule, and its text. */
#pragma once

#include "util/units.h"

enum metric {
    METRIC_CPU,
    METRIC_RSS,
};

struct rule {
    char *text; /* as the user wrote it */
    enum metric metric;
    uint64_t threshold;
    uint64_t for_usec;
};

struct rules {
    struct rule *items;
    size_t count;
    size_t capacity;
};

/* An error names the word at fault and shows a valid form. */
int rules_add(struct rules *rules, const char *text, struct error *error);
void rules_free(struct rules *rules);

const char *metric_name(enum metric metric);
struct unit_text metric_format(enum metric metric, uint64_t value);
