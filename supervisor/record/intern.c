#include "record/intern.h"

#include <sodium.h>
#include <string.h>
#include <sys/random.h>

#define SLOTS_MIN 256

/* A job chooses its paths, but without the key it can neither crowd the table nor collide. */
static struct intern_entry entry_of(const struct intern_table *table, const void *text,
                                    size_t length)
{
    uint64_t hash[2];

    crypto_shorthash_siphashx24((unsigned char *)hash, text, length, table->key);
    return (struct intern_entry){.hash_low = hash[0], .hash_high = (hash[1] | 1) & 0xFFFFFF};
}

bool intern_is_same(const struct intern_entry *a, const struct intern_entry *b)
{
    return a->hash_low == b->hash_low && a->hash_high == b->hash_high;
}

/* The slot that holds the entry, or else a free one. */
static struct intern_entry *search(const struct intern_table *table, struct intern_entry wanted)
{
    for (uint64_t at = wanted.hash_low;; at++) {
        struct intern_entry *slot = &table->slots[at & (table->slot_count - 1)];

        if (!slot->hash_high || intern_is_same(slot, &wanted))
            return slot;
    }
}

static int grow(struct intern_table *table)
{
    struct intern_table grown = *table;

    if (!table->slots && getrandom(grown.key, sizeof(grown.key), GRND_INSECURE) < 0)
        randombytes_buf(grown.key, sizeof(grown.key));
    grown.slot_count = MAX(table->slot_count * 2, SLOTS_MIN);
    grown.slots = calloc(grown.slot_count, sizeof(*grown.slots));
    if (!grown.slots)
        return -ENOMEM;
    for (size_t i = 0; table->slots && i < table->slot_count; i++)
        if (table->slots[i].hash_high)
            *search(&grown, table->slots[i]) = table->slots[i];
    free(table->slots);
    *table = grown;
    return 0;
}

struct intern_entry *intern_get(struct intern_table *table, const void *text, size_t length)
{
    if (table->count * 4 >= table->slot_count * 3 && grow(table) < 0)
        return NULL;

    struct intern_entry wanted = entry_of(table, text, length);
    struct intern_entry *slot = search(table, wanted);

    if (!slot->hash_high) {
        *slot = wanted;
        table->count++;
    }
    return slot;
}

struct intern_entry *intern_find(const struct intern_table *table, const void *text, size_t length)
{
    struct intern_entry *slot = table->slots ? search(table, entry_of(table, text, length)) : NULL;

    return slot && slot->hash_high ? slot : NULL;
}

void intern_empty(struct intern_table *table)
{
    memset(table->slots, 0, table->slot_count * sizeof(*table->slots));
    table->count = 0;
}

void intern_clear(struct intern_table *table)
{
    free(table->slots);
    *table = (struct intern_table){0};
}
