#include "record/timeline/internal.h"

#include "util/path.h"
#include "util/text.h"

#define LINE_BYTES_MAX 2048

bool event_is_noise(const struct stored_event *event)
{
    static const char *const starts[] = {
        "/usr/lib/",
        "/usr/lib32/",
        "/usr/lib64/",
        "/usr/local/lib/",
        "/lib/",
        "/lib32/",
        "/lib64/",
        "/usr/share/locale",
        "/usr/share/zoneinfo/",
        "/usr/share/i18n/",
        "/usr/share/terminfo/",
        "/etc/ld.so.",
        "/etc/locale.alias",
        "/etc/localtime",
    };
    static const char *const parts[] = {"/site-packages/", "/node_modules/", "/__pycache__/",
                                        "/lib/python3"};
    const char *path = event->path;

    /* A refusal is news wherever it happens, and ".." could lead anywhere. */
    if (event->kind != EVENT_OPEN || event->write || !path ||
        (event->error && event->error != ENOENT) || strstr(path, "/../"))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (text_after(path, starts[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strstr(path, parts[i]))
            return true;
    return text_ends_with(path, ".so") || strstr(path_base(path), ".so.");
}

static struct feed_line *line_at(struct feed *feed, size_t index)
{
    return &feed->lines[(feed->first + index) % FEED_LINES];
}

const struct feed_line *feed_line(const struct feed *feed, size_t index)
{
    return &feed->lines[(feed->first + index) % FEED_LINES];
}

static void restart(void *state, uint64_t seq)
{
    struct feed *feed = state;

    for (size_t i = 0; i < feed->count; i++)
        free(line_at(feed, i)->text);
    feed->count = 0;
    feed->folded = 0;
}

void feed_clear(struct feed *feed)
{
    restart(feed, 0);
    feed->sweep = (struct sweep){0};
}

static bool passes(const struct feed *feed, const struct stored_event *event, const char *words)
{
    return !*feed->filter || strcasestr(words, feed->filter) ||
           strcasestr(event->actor.comm, feed->filter) ||
           strcasestr(event_kind_name(event->kind), feed->filter) ||
           text_equal(count_format((uint64_t)event->actor.pid).text, feed->filter);
}

static void add_line(struct feed *feed, struct feed_line line, bool older)
{
    if (older) {
        feed->first = (feed->first + FEED_LINES - 1) % FEED_LINES;
        line.folded = feed->folded;
        feed->folded = 0;
    } else if (feed->count == FEED_LINES) {
        free(line_at(feed, 0)->text);
        feed->first = (feed->first + 1) % FEED_LINES;
        feed->count--;
        feed->sweep.cut = true;
    }
    *line_at(feed, older ? 0 : feed->count) = line;
    feed->count++;
}

static int take(void *state, sqlite3_stmt *row, bool older)
{
    struct feed *feed = state;
    struct stored_event event = row_event(row);

    if (older && feed->count == FEED_LINES)
        return -ENOSPC;
    /* What a filter asks for is not noise. */
    if (!feed->unfolded && !*feed->filter && event_is_noise(&event)) {
        *(older || feed->count == 0 ? &feed->folded : &line_at(feed, feed->count - 1)->folded) += 1;
        return 0;
    }

    cleanup_json json_t *detail = row_detail(row);
    cleanup_buffer struct buffer words = {0};

    event.detail = detail;
    event_describe(&event, &words);
    if (!passes(feed, &event, buffer_text(&words)))
        return 0;

    struct feed_line line = {
        .moment = {event.time_usec, event.seq},
        .actor = event.actor,
        .kind = event.kind,
        .mark = event.kind == EVENT_ACTION ? mark_of_action(json_get_text(detail, "action"))
                                           : MARK_NONE,
        .failed = event.error != 0,
        .refused = event.error == EPERM || event.error == EACCES || event.error == EROFS,
        .changes = event.write || event.kind == EVENT_DELETE || event.kind == EVENT_RENAME,
        .text = strndup(buffer_text(&words), LINE_BYTES_MAX),
    };

    if (!line.text)
        return -ENOMEM;
    add_line(feed, line, older);
    return 0;
}

bool feed_work(struct feed *feed, struct timeline *timeline, uint64_t seq, const char *filter,
               bool unfolded, uint64_t deadline_usec)
{
    static const struct sweeper sweeper = {QUERY_FORWARD, QUERY_BACKWARD, restart, take};

    sweep_set_filter(&feed->sweep, feed->filter, filter);
    feed->sweep.begun &= feed->unfolded == unfolded;
    feed->unfolded = unfolded;
    return sweep_work(&feed->sweep, &sweeper, feed, timeline, seq, deadline_usec);
}
