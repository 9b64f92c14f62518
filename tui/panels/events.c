/* A job's latest events. */
#include "../dashboard.h"

#include "util/text.h"

enum {
    TIME = 1,
    PID,
    PROCESS,
    KIND,
    WHAT,
};

/* They stay in the order of time. */
static const struct column columns[] = {
    {TIME, "TIME", MOMENT_WIDTH, COLUMN_NUMBER | COLUMN_UNSORTED, 0, 60},
    {PID, "PID", 7, COLUMN_NUMBER | COLUMN_UNSORTED, 0, 86},
    {PROCESS, "PROCESS", 10, COLUMN_UNSORTED},
    {KIND, "EVENT", 7, COLUMN_UNSORTED},
    {WHAT, "WHAT", 10, COLUMN_UNSORTED, 1},
    {0},
};

static size_t count(const struct dashboard *dashboard)
{
    return dashboard->detail.feed.count;
}

static struct moment moment(const struct dashboard *dashboard, size_t row)
{
    return feed_line(&dashboard->detail.feed, row)->moment;
}

static uint64_t key(const struct dashboard *dashboard, size_t row)
{
    return moment(dashboard, row).seq;
}

static enum style line_style(const struct feed_line *line)
{
    if (line->kind == EVENT_ACTION)
        return mark_style(line->mark) | STYLE_BOLD;
    if (line->kind == EVENT_GAP || line->refused)
        return STYLE_WARNING;
    if (line->failed || line->kind == EVENT_EXIT)
        return STYLE_FAINT;
    if (line->kind == EVENT_CONNECT)
        return STYLE_NETWORK;
    if (line->changes)
        return STYLE_CHANGE;
    return line->kind == EVENT_EXEC || line->kind == EVENT_TOOL ? STYLE_BOLD : STYLE_PLAIN;
}

static void fill(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    const struct feed_line *line = feed_line(&dashboard->detail.feed, row);

    switch (field) {
    case TIME:
        return cell_set(cell, STYLE_FAINT, moment_format(line->moment.time_usec).text);
    case PID:
        return cell_set(cell, STYLE_FAINT,
                        line->actor.pid ? count_format((uint64_t)line->actor.pid).text : "");
    case PROCESS:
        return cell_set(cell, STYLE_PLAIN, line->actor.comm);
    case KIND:
        return cell_set(cell, line_style(line), event_kind_name(line->kind));
    default:
        cell_set(cell, line_style(line), line->text);
        cell->is_path = line->kind == EVENT_OPEN || line->kind == EVENT_DELETE;
        if (line->folded > 0)
            text_format(cell->suffix, sizeof(cell->suffix), "  +%s folded",
                        brief_count(line->folded).text);
    }
}

static void note(const struct dashboard *dashboard, struct buffer *out)
{
    const struct sweep *sweep = &dashboard->detail.feed.sweep;

    buffer_printf(out, "%s so far", brief_count(dashboard->job->at.seq).text);
    if (dashboard->lists[PANEL_EVENTS].anchor == ANCHOR_KEY)
        buffer_add_text(out, ", held (F follows)");
    if (!sweep->cut)
        sweep_describe(sweep, out);
}

static const char *empty(const struct dashboard *dashboard)
{
    if (!summary_is_traced(dashboard->job->summary))
        return NOT_TRACED;
    return dashboard->detail.feed.folded > 0 ? "Only libraries and locales so far; u unfolds them."
                                             : "No events so far.";
}

const struct panel panel_events = {
    .title = "Events",
    .columns = columns,
    .filters_itself = true,
    .count = count,
    .key = key,
    .cell = fill,
    .note = note,
    .empty = empty,
    .moment = moment,
};
