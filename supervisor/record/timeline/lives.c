/* Pairing execs with exits. Events may come in any order. */
#include "record/timeline/internal.h"

#include "util/process.h"
#include "util/text.h"

#define COMMAND_BYTES_MAX 2048
/* Only a record with its exits missing has more processes alive than this. */
#define LIVES_MAX 65536

static int compare(const void *key, const void *item)
{
    const struct actor *wanted = key, *actor = &((const struct life *)item)->actor;

    return wanted->pid != actor->pid ? COMPARE(wanted->pid, actor->pid)
                                     : COMPARE(wanted->born_usec, actor->born_usec);
}

static int take(void *state, sqlite3_stmt *row, bool older)
{
    struct census *census = state;
    struct stored_event event = row_event(row);
    struct moment moment = {event.time_usec, event.seq};
    size_t at;

    census->swept_usec = MIN(census->swept_usec, event.time_usec);
    /* A denied program is worth showing, but not each folder of PATH that a shell tried. */
    if (event.error && event.error != EPERM)
        return 0;

    bool known = shelf_find(&census->lives, &event.actor, compare, &at);

    if (!known && census->lives.count >= LIVES_MAX)
        return older ? -ENOSPC : 0;

    struct life *life =
        known ? census->lives.items[at] : shelf_insert(&census->lives, at, sizeof(*life));

    if (!life)
        return -ENOMEM;
    if (event.seq > MAX(life->exec.seq, life->exit.seq) || !known)
        life->actor = event.actor;
    if (event.kind == EVENT_EXIT) {
        life->exit = moment;
    } else if (event.seq > life->exec.seq) {
        life->exec = moment;
        life->denied = event.error != 0;
        free(pointer_take(&life->command));
    }
    return 0;
}

/* A process that had run its program by then and lives on keeps its place, and its command. */
static bool is_out_of_date(void *item, uint64_t seq)
{
    struct life *life = item;

    if (life->exec.seq > 0 && life->exec.seq <= seq && life->exit.seq == 0)
        return false;
    free(life->command);
    return true;
}

static void restart(void *state, uint64_t seq)
{
    struct census *census = state;

    shelf_drop(&census->lives, is_out_of_date, seq);
    census->swept_usec = USEC_NEVER;
    census->lives_kept = 0;
}

uint64_t life_exit_seq(const void *life)
{
    return ((const struct life *)life)->exit.seq;
}

static bool is_spent(void *item, uint64_t unused)
{
    struct life *life = item;

    if (life->spent)
        free(life->command);
    return life->spent;
}

static bool is_sampled(const struct census *census, pid_t pid)
{
    /* The pid is a sample's first member. */
    return census->sampled.count > 0 && bsearch(&pid, census->sampled.items, census->sampled.count,
                                                sizeof(struct process_sample), pids_compare);
}

/*
 * One that ended long ago stays until the sweep has passed its birth. Its exec would otherwise
 * look like that of a process that never exited. So would its row in the sample on show.
 */
static int settle(void *state, bool older)
{
    struct census *census = state;

    if (census->lives.count < census->lives_kept + CENSUS_ENDED)
        return 0;

    uint64_t old_seq = shelf_rank_at(&census->lives, life_exit_seq, CENSUS_ENDED);

    for (size_t i = 0; i < census->lives.count; i++) {
        struct life *life = census->lives.items[i];

        life->spent = life->exit.seq > 0 && life->exit.seq <= old_seq &&
                      !is_sampled(census, life->actor.pid) &&
                      (census->sweep.low == 0 || life->actor.born_usec > census->swept_usec);
    }
    shelf_drop(&census->lives, is_spent, 0);
    census->lives_kept = census->lives.count;
    return 0;
}

bool lives_work(struct census *census, struct timeline *timeline, uint64_t seq,
                uint64_t deadline_usec)
{
    static const struct sweeper sweeper = {QUERY_LIVES, QUERY_LIVES, restart, take, settle};

    return sweep_work(&census->sweep, &sweeper, census, timeline, seq, deadline_usec);
}

static json_t *read_detail(struct timeline *timeline, uint64_t seq)
{
    cleanup_rows sqlite3_stmt *row = rows_begin(timeline, QUERY_FORWARD, seq - 1, seq);

    return rows_next(timeline, row) ? row_detail(row) : NULL;
}

bool life_is_read(const struct life *life)
{
    return (life->command || life->exec.seq == 0) && (life->exit_read || life->exit.seq == 0);
}

void life_read(struct life *life, struct timeline *timeline)
{
    if (life->exec.seq > 0 && !life->command) {
        cleanup_json json_t *detail = read_detail(timeline, life->exec.seq);
        cleanup_buffer struct buffer command = {0};

        words_describe(json_object_get(detail, "argv"), &command);
        life->command = strndup(buffer_text(&command), COMMAND_BYTES_MAX);
    }
    if (life->exit.seq > 0 && !life->exit_read) {
        cleanup_json json_t *detail = read_detail(timeline, life->exit.seq);

        life->exit_code = json_get_quantity(detail, "exit_code");
        life->signal = json_get_quantity(detail, "signal");
        life->cpu_usec = json_get_usec(detail, "cpu_seconds");
        life->peak_rss_bytes = json_get_quantity(detail, "peak_rss_bytes");
        life->exit_read = true;
    }
}

void lives_free(struct shelf *lives)
{
    shelf_drop(lives, is_out_of_date, 0);
    free(lives->items);
}
