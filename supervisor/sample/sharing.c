#include "sample/sharing.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

void sharing_guess(struct reading *reading, const struct readings *all)
{
    const struct reading *parent = readings_find(all, reading->process.ppid);

    if (reading->discounted)
        return;
    reading->rss_discount = reading->mapped_bytes;
    /* A fork starts with its parent's pages, and what it gains from here on is its own. */
    if (reading->forked && parent) {
        reading->rss_discount = MIN(reading->process.rss_bytes, parent->process.rss_bytes);
        reading->discounted = true;
    }
    reading->held_discount = reading->rss_discount;
}

/* After vfork, parent and child are one address space, and PSS reports it in full for each. */
static bool borrows_memory(const struct reading *reading, const struct readings *all)
{
    const struct reading *parent = readings_find(all, reading->process.ppid);

    if (!reading->forked || !parent)
        return false;

    long order = syscall(SYS_kcmp, reading->memory_tid, parent->memory_tid, KCMP_VM, 0, 0);
    if (order >= 0)
        return order == 0;
    /* Containers forbid kcmp. A real fork does not map its parent's files until it uses them. */
    return reading->virtual_bytes == parent->virtual_bytes &&
           reading->mapped_bytes == parent->mapped_bytes;
}

static uint64_t rollup_bytes(const char *rollup, const char *key)
{
    uint64_t kib;

    return field_find(rollup, key, &kib) < 0 ? 0 : kib * KIB;
}

static void set_shares(struct reading *reading, uint64_t rss_share, uint64_t held_share)
{
    reading->rss_discount = less(reading->process.rss_bytes, rss_share);
    reading->held_discount = less(reading->process.rss_bytes + reading->swap_bytes, held_share);
    reading->discounted = true;
}

static void measure(struct reading *reading, const struct readings *all)
{
    char path[64], rollup[2048];
    uint64_t rss = reading->process.rss_bytes;

    text_format(path, sizeof(path), "/proc/%d/task/%d/smaps_rollup", reading->process.pid,
                reading->memory_tid);
    reading->anonymous_discount = UNMEASURED;
    if (borrows_memory(reading, all)) {
        set_shares(reading, 0, 0);
        return;
    }
    /* Unreadable, as for a setuid program. A limit must hold, so all of it counts. */
    if (file_read_text(AT_FDCWD, path, rollup, sizeof(rollup)) < 0) {
        set_shares(reading, rss, less(rss, reading->mapped_bytes) + reading->swap_bytes);
        return;
    }

    uint64_t anonymous_share = rollup_bytes(rollup, "Pss_Anon");

    set_shares(reading, rollup_bytes(rollup, "Pss"),
               anonymous_share + rollup_bytes(rollup, "Pss_Shmem") +
                   rollup_bytes(rollup, "SwapPss"));
    /* The anonymous pages that it gains from here on are its own, unless they come from swap. */
    if (rollup_bytes(rollup, "Swap") == 0 && rollup_bytes(rollup, "Rss") > 0)
        reading->anonymous_discount = less(rollup_bytes(rollup, "Anonymous"), anonymous_share);
}

void sharing_measure(struct readings *all)
{
    for (size_t i = 0; i < all->count; i++)
        measure(&all->items[i], all);

    /* Pages that a process let go of meanwhile have been counted again, with those who kept them.
     */
    for (size_t i = 0; i < all->count; i++) {
        struct reading *reading = &all->items[i];

        reading->process.rss_bytes = MIN(reading->process.rss_bytes, reading_current_rss(reading));
    }
}

struct memory_totals sharing_total(struct readings *all, bool recent)
{
    struct memory_totals totals = {0};
    uint64_t largest = 0, own = 0;

    for (size_t i = 0; i < all->count; i++) {
        struct reading *reading = &all->items[i];
        uint64_t rss = reading->process.rss_bytes;

        reading->process.held_bytes = less(rss + reading->swap_bytes, reading->held_discount);
        totals.rss_bytes += less(rss, reading->rss_discount);
        totals.held_bytes += reading->process.held_bytes;
        totals.rss_ceiling_bytes += rss;
        totals.held_ceiling_bytes += rss + reading->swap_bytes;
        largest = MAX(largest, rss);
        /* The RSS of one that was not read may have shrunk. */
        if (reading->still)
            continue;
        totals.rss_floor_bytes = MAX(totals.rss_floor_bytes, rss);
        if (recent)
            own += less(less(rss, reading->mapped_bytes), reading->anonymous_discount);
    }
    /* PSS also splits pages with processes outside the job, yet a job is no smaller than its parts.
     */
    totals.rss_bytes = MAX(totals.rss_bytes, MAX(largest, own));
    totals.rss_floor_bytes = MAX(totals.rss_floor_bytes, own);
    return totals;
}
