#include "watch/census.h"

#include <time.h>

#include "util/clock.h"
#include "util/text.h"

static uint64_t read_cpu_nsec(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)used.tv_sec * USEC_PER_SEC * 1000 + (uint64_t)used.tv_nsec;
}

static size_t find_place(const struct census *census, pid_t pid)
{
    size_t low = 0, high = census->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (census->items[middle].pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct resident *census_find(struct census *census, pid_t pid)
{
    size_t place = find_place(census, pid);

    return place < census->count && census->items[place].pid == pid ? &census->items[place] : NULL;
}

struct resident *census_add(struct census *census, pid_t pid)
{
    struct resident *resident = census_find(census, pid);
    size_t place = find_place(census, pid);

    if (resident ||
        array_reserve(&census->items, &census->capacity, census->count + 1, sizeof(*resident)) < 0)
        return resident;
    resident = &census->items[place];
    memmove(resident + 1, resident, (census->count++ - place) * sizeof(*resident));
    *resident = (struct resident){pid};
    return resident;
}

int census_take(struct census *census, struct pids *stirred)
{
    CLEANUP(census_free) struct census fresh = {0};
    cleanup_closedir DIR *dir = opendir("/proc");

    if (!dir)
        return negative_errno();
    for (struct dirent *entry; (entry = readdir(dir));) {
        uint64_t pid;

        if (text_to_number(entry->d_name, &pid) < 0)
            continue;

        const struct resident *before = census_find(census, (pid_t)pid);
        struct resident *now = census_add(&fresh, (pid_t)pid);

        if (!now)
            return -ENOMEM;
        if (before)
            *now = *before;
        now->cpu_nsec = read_cpu_nsec(now->pid);
        if ((!before || before->cpu_nsec != now->cpu_nsec) && pids_add(stirred, now->pid) < 0)
            return -ENOMEM;
    }

    struct census stale = *census;

    *census = fresh;
    fresh = stale;
    return 0;
}

void census_free(struct census *census)
{
    free(census->items);
    *census = (struct census){0};
}
