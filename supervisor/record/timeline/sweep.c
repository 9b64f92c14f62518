/*
 * Reading the events up to a moment, the latest first, since those are what a screen shows. As the
 * moment moves on, only what is new is read.
 */
#include "record/timeline/internal.h"

#include "util/text.h"

/* Catching up on more than this would show the wrong moment for a noticeable time. */
#define CATCH_UP_EVENTS 200000

void sweep_set_filter(struct sweep *sweep, char kept[FILTER_SIZE], const char *filter)
{
    sweep->begun &= text_equal(kept, filter);
    text_format(kept, FILTER_SIZE, "%s", filter);
}

static bool is_worth_keeping(const struct sweep *sweep, uint64_t seq)
{
    uint64_t covered = MAX(sweep->high - sweep->low, CHUNK_EVENTS);

    return sweep->begun && seq >= sweep->high && seq - sweep->high <= MIN(covered, CATCH_UP_EVENTS);
}

/* Takes in a chunk at one end. */
static int extend(struct sweep *sweep, const struct sweeper *sweeper, void *state,
                  struct timeline *timeline, uint64_t seq)
{
    bool older = sweep->high == seq;
    uint64_t low = older ? sweep->low - MIN(sweep->low, CHUNK_EVENTS) : sweep->high;
    uint64_t high = older ? sweep->low : MIN(low + CHUNK_EVENTS, seq);
    cleanup_rows sqlite3_stmt *rows =
        rows_begin(timeline, older ? sweeper->older : sweeper->newer, low, high);
    bool empty = true;
    int r = 0;

    for (; r == 0 && rows_next(timeline, rows); empty = false)
        r = sweeper->take(state, rows, older);
    sweep->low = MIN(sweep->low, low);
    sweep->high = MAX(sweep->high, high);
    if (empty && older)
        sweep->low = timeline_skip_back(timeline, sweeper->older, low);
    return r == 0 && !empty && sweeper->settle ? sweeper->settle(state, older) : r;
}

bool sweep_work(struct sweep *sweep, const struct sweeper *sweeper, void *state,
                struct timeline *timeline, uint64_t seq, uint64_t deadline_usec)
{
    if (!is_worth_keeping(sweep, seq)) {
        *sweep = (struct sweep){.low = seq, .high = seq, .begun = true};
        sweeper->restart(state, seq);
    }
    /* One chunk even when the time is up, so that no sweep starves another. */
    for (bool first = true;; first = false) {
        sweep->busy = sweep->high < seq || (sweep->low > 0 && !sweep->cut);
        if (!sweep->busy || (!first && clock_now_usec() >= deadline_usec))
            return sweep->busy;

        int r = extend(sweep, sweeper, state, timeline, seq);

        sweep->cut |= r < 0;
        if (r == -ENOMEM)
            timeline_note_no_memory(timeline);
    }
}
