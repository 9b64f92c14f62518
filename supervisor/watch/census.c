#include "watch/census.h"

#include <time.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

/* Against anything that trying the new pids could miss. */
#define LISTING_INTERVAL_USEC (900 * USEC_PER_MSEC)

/* Returns whether it is a process, and is still there. */
static bool read_cpu(struct resident *resident)
{
    struct timespec used;

    if ((!resident->clock && clock_getcpuclockid(resident->pid, &resident->clock) != 0) ||
        clock_gettime(resident->clock, &used) < 0)
        return false;
    resident->cpu_nsec = (uint64_t)used.tv_sec * USEC_PER_SEC * 1000 + (uint64_t)used.tv_nsec;
    return true;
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

static int add_listed(struct census *census)
{
    cleanup_closedir DIR *dir = opendir("/proc");
    uint64_t pid;

    if (!dir)
        return negative_errno();
    for (struct dirent *entry; (entry = readdir(dir));)
        if (text_to_number(entry->d_name, &pid) == 0 && !census_add(census, (pid_t)pid))
            return -ENOMEM;
    census->listing_due_usec = clock_now_usec() + LISTING_INTERVAL_USEC;
    return 0;
}

/*
 * Pids are given out in order, and trying the few new ones costs far less than listing /proc. Each
 * is tried twice, since a pid is given out a little before its process exists.
 */
static int add_new(struct census *census)
{
    char load[128] = "";

    file_read_text(AT_FDCWD, "/proc/loadavg", load, sizeof(load));

    pid_t newest = strchr(load, ' ') ? (pid_t)strtol(strrchr(load, ' '), NULL, 10) : 0;
    pid_t earlier = census->newest[1];

    census->newest[1] = census->newest[0];
    census->newest[0] = newest;
    if (earlier <= 0 || newest < earlier || (size_t)(newest - earlier) > census->count ||
        clock_now_usec() >= census->listing_due_usec)
        return add_listed(census);
    for (pid_t pid = earlier + 1; pid <= newest; pid++)
        if (!census_add(census, pid))
            return -ENOMEM;
    return 0;
}

int census_take(struct census *census, struct pids *stirred)
{
    size_t kept = 0;
    int r = add_new(census);

    for (size_t i = 0; i < census->count; i++) {
        struct resident resident = census->items[i];
        bool fresh = !resident.clock;

        if (!read_cpu(&resident))
            continue;
        if ((fresh || resident.cpu_nsec != census->items[i].cpu_nsec) &&
            pids_add(stirred, resident.pid) < 0)
            r = -ENOMEM;
        census->items[kept++] = resident;
    }
    census->count = kept;
    return r;
}

void census_free(struct census *census)
{
    free(census->items);
    *census = (struct census){0};
}
