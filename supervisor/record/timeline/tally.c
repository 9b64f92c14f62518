#include "record/timeline/internal.h"

#include <limits.h>

#include "util/text.h"

struct key {
    const char *subject;
    bool failed;
};

static int compare(const void *wanted, const void *item)
{
    const struct key *key = wanted;
    const struct tally_entry *entry = item;
    int order = strncmp(key->subject, entry->subject, PATH_MAX);

    return order ? order : key->failed - entry->failed;
}

const struct tally_entry *tally_find(const struct tally *tally, const char *subject)
{
    size_t at;

    return shelf_find(&tally->entries, &(struct key){subject}, compare, &at)
               ? tally->entries.items[at]
               : NULL;
}

static int count(struct tally *tally, const struct stored_event *event, const char *subject,
                 const char *verb)
{
    struct key key = {subject, event->error != 0};
    size_t at, length = strnlen(subject, PATH_MAX);

    if (*tally->filter && !strcasestr(subject, tally->filter))
        return 0;

    bool known = shelf_find(&tally->entries, &key, compare, &at);
    struct tally_entry *entry =
        known ? tally->entries.items[at]
              : shelf_insert(&tally->entries, at, sizeof(*entry) + length + 1);

    if (!entry)
        return -ENOMEM;
    if (!known) {
        memcpy(entry->subject, subject, length);
        entry->failed = key.failed;
    }
    entry->count++;
    if (event->seq >= entry->moment.seq) {
        entry->moment = (struct moment){event->time_usec, event->seq};
        entry->actor = event->actor;
        entry->verb = verb;
        entry->unconfirmed = event->unconfirmed;
        entry->error = event->error;
    }
    return 0;
}

static int take_change(void *tally, sqlite3_stmt *row, bool older)
{
    struct stored_event event = row_event(row);
    const char *path = event.path ? event.path : "?";

    /* `rm -f` and `mv` fail in these ways as a matter of course, on the way to their real work. */
    if (event.error == ENOENT || event.error == EEXIST || event.error == EISDIR ||
        (event.kind == EVENT_OPEN && text_equal(path, "/dev/null")))
        return 0;
    if (event.kind != EVENT_RENAME)
        return count(tally, &event, path, event.kind == EVENT_OPEN ? "written" : "deleted");

    cleanup_json json_t *detail = row_detail(row);
    bool exchange = json_is_true(json_object_get(detail, "exchange"));
    /* A letter shorter, to leave room for the question mark. */
    const char *out = event.unconfirmed ? "move out" : "moved out";
    int r = count(tally, &event, path, exchange ? "moved in" : out);

    return r < 0 ? r : count(tally, &event, json_get_text(detail, "to"), "moved in");
}

static int take_connect(void *tally, sqlite3_stmt *row, bool older)
{
    struct stored_event event = row_event(row);
    cleanup_json json_t *detail = row_detail(row);
    cleanup_buffer struct buffer destination = {0};
    bool listens = text_equal(json_get_text(detail, "call"), "listen");

    connect_describe(detail, &destination);

    const char *verb = event.unconfirmed ? "reached" : "ok";

    return count(tally, &event, buffer_text(&destination), listens ? "listening" : verb);
}

static int take_action(void *tally, sqlite3_stmt *row, bool older)
{
    struct stored_event event = row_event(row);
    cleanup_json json_t *detail = row_detail(row);

    if (mark_of_action(json_get_text(detail, "action")) == MARK_RELIEF)
        return 0;
    return count(tally, &event, json_get_text(detail, "rule"), "fired");
}

static bool is_no_later(void *item, uint64_t seq)
{
    return ((struct tally_entry *)item)->moment.seq <= seq;
}

static uint64_t latest_seq(const void *item)
{
    return ((const struct tally_entry *)item)->moment.seq;
}

static void restart(void *state, uint64_t seq)
{
    shelf_drop(&((struct tally *)state)->entries, is_no_later, UINT64_MAX);
}

static int settle(void *state, bool older)
{
    struct tally *tally = state;

    /* With slack, so that a job that keeps writing new files does not cost a sort for each. */
    if (tally->entries.count <= (older ? TALLY_ENTRIES : TALLY_ENTRIES + TALLY_ENTRIES / 4))
        return 0;
    shelf_drop(&tally->entries, is_no_later,
               shelf_rank_at(&tally->entries, latest_seq, TALLY_ENTRIES));
    return -ENOSPC;
}

bool tally_work(struct tally *tally, struct timeline *timeline, uint64_t seq, const char *filter,
                uint64_t deadline_usec)
{
    static const struct sweeper sweepers[TALLY_KINDS] = {
        [TALLY_FILES] = {QUERY_CHANGES, QUERY_CHANGES, restart, take_change, settle},
        [TALLY_DESTINATIONS] = {QUERY_CONNECTS, QUERY_CONNECTS, restart, take_connect, settle},
        [TALLY_RULES] = {QUERY_ACTIONS, QUERY_ACTIONS, restart, take_action, settle},
    };

    sweep_set_filter(&tally->sweep, tally->filter, filter);
    return sweep_work(&tally->sweep, &sweepers[tally->kind], tally, timeline, seq, deadline_usec);
}

void tally_clear(struct tally *tally)
{
    restart(tally, 0);
    free(tally->entries.items);
    *tally = (struct tally){.kind = tally->kind};
}
