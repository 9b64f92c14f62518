#include "record/recall.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#define TABLE_SLOTS ((size_t)RECALL_TABLE_TEXTS / 3 * 4)
#define TABLE_BYTES (TABLE_SLOTS * sizeof(struct intern_entry))
/* With four cells a text, a table is read in vain for one new text in a hundred. */
#define SIEVE_BITS 19
#define SIEVE_CELLS (1U << SIEVE_BITS)
#define CELLS_PER_TEXT 4
#define SLOTS_PER_READ 32

static size_t cell_of(const struct intern_entry *entry, unsigned which)
{
    uint64_t bits = which < 3 ? entry->hash_low >> (which * SIEVE_BITS) : entry->hash_high >> 1U;

    return bits % SIEVE_CELLS;
}

static void forget_shelved(struct recall *recall)
{
    if (recall->sieve)
        close(recall->fd);
    free(pointer_take(&recall->sieve));
    recall->shelved = 0;
}

static bool open_shelf(struct recall *recall)
{
    cleanup_free char *name = strdup(recall->neighbour);
    cleanup_close int fd = name ? open(dirname(name), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;

    recall->sieve = fd < 0 ? NULL : calloc(SIEVE_CELLS, sizeof(*recall->sieve));
    if (recall->sieve)
        recall->fd = fd_take(&fd);
    return recall->sieve;
}

/* If the table cannot be kept, nor can older ones: it may have had newer flags for their texts. */
static void shelve(struct recall *recall)
{
    const struct intern_entry *slots = recall->latest.slots;
    size_t place = recall->shelved % RECALL_TABLES;
    uint16_t bit = (uint16_t)(1U << place);

    if ((!recall->sieve && !open_shelf(recall)) ||
        pwrite(recall->fd, slots, TABLE_BYTES, (off_t)(place * TABLE_BYTES)) != TABLE_BYTES) {
        forget_shelved(recall);
        return;
    }
    for (size_t cell = 0; cell < SIEVE_CELLS; cell++)
        recall->sieve[cell] &= (uint16_t)~bit;
    for (const struct intern_entry *entry = slots; entry < slots + TABLE_SLOTS; entry++)
        for (unsigned which = 0; entry->hash_high && which < CELLS_PER_TEXT; which++)
            recall->sieve[cell_of(entry, which)] |= bit;
    recall->shelved++;
}

/* Fills in the entry if the table has it. Returns whether older tables are worth a look. */
static bool search_shelved(const struct recall *recall, size_t place, struct intern_entry *entry)
{
    struct intern_entry slots[SLOTS_PER_READ];

    for (size_t at = entry->hash_low % TABLE_SLOTS, seen = 0; seen < TABLE_SLOTS;) {
        size_t count = MIN(SLOTS_PER_READ, TABLE_SLOTS - at);
        size_t size = count * sizeof(*slots);

        if (pread(recall->fd, slots, size, (off_t)(place * TABLE_BYTES + at * sizeof(*slots))) !=
            (ssize_t)size)
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!slots[i].hash_high)
                return true;
            if (intern_is_same(&slots[i], entry)) {
                *entry = slots[i];
                return false;
            }
        }
        at = (at + count) % TABLE_SLOTS;
        seen += count;
    }
    return false;
}

static void fetch(const struct recall *recall, struct intern_entry *entry)
{
    unsigned places = UINT16_MAX;

    for (unsigned which = 0; which < CELLS_PER_TEXT; which++)
        places &= recall->sieve[cell_of(entry, which)];
    for (uint64_t age = 1; places && age <= MIN(recall->shelved, RECALL_TABLES); age++) {
        size_t place = (recall->shelved - age) % RECALL_TABLES;

        if (places & 1U << place && !search_shelved(recall, place, entry))
            return;
    }
}

struct intern_entry *recall_get(struct recall *recall, const void *text, size_t length)
{
    struct intern_table *latest = &recall->latest;

    if (latest->count == RECALL_TABLE_TEXTS) {
        shelve(recall);
        intern_empty(latest);
    }

    size_t count = latest->count;
    struct intern_entry *entry = intern_get(latest, text, length);

    if (entry && latest->count > count && recall->sieve)
        fetch(recall, entry);
    return entry;
}

void recall_clear(struct recall *recall)
{
    forget_shelved(recall);
    intern_clear(&recall->latest);
}
