#include "record/timeline/internal.h"

bool shelf_find(const struct shelf *shelf, const void *key,
                int (*compare)(const void *key, const void *item), size_t *at)
{
    size_t low = 0, high = shelf->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (compare(key, shelf->items[middle]) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return low < shelf->count && compare(key, shelf->items[low]) == 0;
}

void *shelf_insert(struct shelf *shelf, size_t at, size_t size)
{
    if (array_reserve(&shelf->items, &shelf->capacity, shelf->count + 1, sizeof(void *)) < 0)
        return NULL;

    void *item = calloc(1, size);

    if (!item)
        return NULL;
    memmove(&shelf->items[at + 1], &shelf->items[at], (shelf->count++ - at) * sizeof(void *));
    shelf->items[at] = item;
    return item;
}

void shelf_drop(struct shelf *shelf, bool (*drops)(void *item, uint64_t bound), uint64_t bound)
{
    size_t kept = 0;

    for (size_t i = 0; i < shelf->count; i++) {
        if (drops(shelf->items[i], bound))
            free(shelf->items[i]);
        else
            shelf->items[kept++] = shelf->items[i];
    }
    shelf->count = kept;
}

static int highest_first(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

uint64_t shelf_rank_at(const struct shelf *shelf, uint64_t (*rank)(const void *item), size_t place)
{
    cleanup_free uint64_t *ranks =
        place < shelf->count ? calloc(shelf->count, sizeof(uint64_t)) : NULL;

    if (!ranks)
        return 0;
    for (size_t i = 0; i < shelf->count; i++)
        ranks[i] = rank(shelf->items[i]);
    qsort(ranks, shelf->count, sizeof(uint64_t), highest_first);
    return ranks[place];
}
