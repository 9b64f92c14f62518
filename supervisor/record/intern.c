#include "record/intern.h"

#include <string.h>

#include "util/hash.h"
#include "util/units.h"

#define SLOTS 131072
#define TEXTS_MAX_BYTES (8 * MIB)
/* A job chooses its paths, and must not be able to make one search long. */
#define PROBES_MAX 16

struct intern_slot {
    int64_t row;
    uint32_t offset;
    uint32_t length;
};

/* The slot that holds the text, or else a free one, or NULL. */
static struct intern_slot *search(const struct intern_table *table, const char *text, size_t length)
{
    uint64_t hash = hash_bytes(text, length);

    for (size_t probe = 0; table->slots && probe < PROBES_MAX; probe++) {
        struct intern_slot *slot = &table->slots[(hash + probe) % SLOTS];

        if (!slot->row ||
            (slot->length == length && memcmp(table->texts.data + slot->offset, text, length) == 0))
            return slot;
    }
    return NULL;
}

int64_t intern_find(const struct intern_table *table, const char *text, size_t length)
{
    const struct intern_slot *slot = search(table, text, length);

    return slot ? slot->row : 0;
}

void intern_add(struct intern_table *table, const char *text, size_t length, int64_t row)
{
    if (table->count >= SLOTS / 2 || table->texts.length >= TEXTS_MAX_BYTES || table->texts.failed)
        intern_clear(table);
    if (!table->slots)
        table->slots = calloc(SLOTS, sizeof(struct intern_slot));

    struct intern_slot *slot = search(table, text, length);
    size_t offset = table->texts.length;

    buffer_add(&table->texts, text, length);
    if (slot && !table->texts.failed) {
        *slot = (struct intern_slot){row, (uint32_t)offset, (uint32_t)length};
        table->count++;
    }
}

void intern_clear(struct intern_table *table)
{
    free(table->slots);
    buffer_free(&table->texts);
    *table = (struct intern_table){0};
}
