/* A table in memory from texts to numbers, which keeps a keyed hash in place of each text. */
#pragma once

#include "util/base.h"

struct intern_entry {
    uint64_t hash_low;
    uint32_t hash_high : 24;
    uint32_t flags : 8; /* the caller's, like `value`; both start as 0 */
    uint32_t value;
};

/* An entry lies at its `hash_low` modulo the number of slots, or in the next that was free. */
struct intern_table {
    struct intern_entry *slots;
    size_t slot_count;
    size_t count;
    unsigned char key[16];
};

#define cleanup_intern CLEANUP(intern_clear)

/* Finds or adds the entry, which is valid until the next call. NULL for want of memory. */
struct intern_entry *intern_get(struct intern_table *table, const void *text, size_t length);
/* NULL if there is none. */
struct intern_entry *intern_find(const struct intern_table *table, const void *text, size_t length);
bool intern_is_same(const struct intern_entry *a, const struct intern_entry *b);
/* Keeps the memory, and the key: a text has the same hash as before. */
void intern_empty(struct intern_table *table);
void intern_clear(struct intern_table *table);
