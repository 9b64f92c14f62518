/* Remembers which row holds a string. Its memory is bounded: when full, it forgets them all. */
#pragma once

#include "util/buffer.h"

struct intern_table {
    struct intern_slot *slots;
    size_t count;
    struct buffer texts;
};

/* The row, or 0. */
int64_t intern_find(const struct intern_table *table, const char *text, size_t length);
/* A string that cannot be remembered is simply stored again next time. */
void intern_add(struct intern_table *table, const char *text, size_t length, int64_t row);
void intern_clear(struct intern_table *table);
