/* The files that a job has changed, and the places that it has connected to. */
#include "../dashboard.h"

#include "util/hash.h"
#include "util/text.h"

enum {
    LAST = 1,
    COUNT,
    PROCESS,
    RESULT,
    SUBJECT,
    PID,
};

static const struct column file_columns[] = {
    {LAST, "LAST", MOMENT_WIDTH, COLUMN_NUMBER, 0, 60},
    {COUNT, "TIMES", 5, COLUMN_NUMBER},
    {PROCESS, "PROCESS", 10, 0, 0, 70},
    {RESULT, "CHANGE", 9},
    {SUBJECT, "PATH", 10, 0, 1},
    {PID, "PID", 0, COLUMN_FIGURE, .needs = DETAILS_ONLY},
    {0},
};

static const struct column network_columns[] = {
    {LAST, "LAST", MOMENT_WIDTH, COLUMN_NUMBER, 0, 60},
    {COUNT, "TIMES", 5, COLUMN_NUMBER},
    {PROCESS, "PROCESS", 10, 0, 0, 70},
    {RESULT, "RESULT", 12},
    {SUBJECT, "DESTINATION", 10, 0, 1},
    {PID, "PID", 0, COLUMN_FIGURE, .needs = DETAILS_ONLY},
    {0},
};

static const struct tally *tally_of(const struct dashboard *dashboard, bool files)
{
    return &dashboard->detail.tallies[files ? TALLY_FILES : TALLY_DESTINATIONS];
}

static const struct tally_entry *file_at(const struct dashboard *dashboard, size_t row)
{
    return tally_of(dashboard, true)->entries.items[row];
}

static const struct tally_entry *destination_at(const struct dashboard *dashboard, size_t row)
{
    return tally_of(dashboard, false)->entries.items[row];
}

static uint64_t entry_key(const struct tally_entry *entry)
{
    return hash_bytes(entry->subject, strlen(entry->subject)) + entry->failed;
}

static void fill_entry(const struct tally_entry *entry, int field, enum style style,
                       struct cell *cell)
{
    switch (field) {
    case LAST:
        cell->rank = entry->moment.seq;
        return cell_set(cell, STYLE_FAINT, moment_format(entry->moment.time_usec).text);
    case COUNT:
        return cell_set_figure(cell, entry->count, brief_count);
    case PID:
        return cell_set_figure(cell, (uint64_t)entry->actor.pid, count_format);
    case PROCESS:
        return cell_set(cell, STYLE_PLAIN, entry->actor.comm);
    case RESULT:
        cell_set(cell, entry->failed ? STYLE_WARNING : style,
                 entry->failed ? errno_name(entry->error).text : entry->verb);
        return buffer_add_text(&cell->text, entry->unconfirmed ? "?" : "");
    default:
        cell->is_path = true;
        return cell_set(cell, STYLE_PLAIN, entry->subject);
    }
}

static void note_tally(const struct tally *tally, struct buffer *out)
{
    buffer_add_text(out, count_format(tally->entries.count).text);
    sweep_describe(&tally->sweep, out);
}

static size_t count_files(const struct dashboard *dashboard)
{
    return tally_of(dashboard, true)->entries.count;
}

static uint64_t file_key(const struct dashboard *dashboard, size_t row)
{
    return entry_key(file_at(dashboard, row));
}

static struct moment file_moment(const struct dashboard *dashboard, size_t row)
{
    return file_at(dashboard, row)->moment;
}

static void fill_file(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    const struct tally_entry *file = file_at(dashboard, row);

    fill_entry(file, field, text_equal(file->verb, "deleted") ? STYLE_BAD : STYLE_CHANGE, cell);
}

static void note_files(const struct dashboard *dashboard, struct buffer *out)
{
    note_tally(tally_of(dashboard, true), out);
}

static const char *no_files(const struct dashboard *dashboard)
{
    return summary_is_traced(dashboard->job->summary) ? "No file written or deleted so far."
                                                      : NOT_TRACED;
}

const struct panel panel_files = {
    .title = "Files",
    .columns = file_columns,
    .first_sort = LAST,
    .filters_itself = true,
    .count = count_files,
    .key = file_key,
    .cell = fill_file,
    .note = note_files,
    .empty = no_files,
    .moment = file_moment,
};

static size_t count_destinations(const struct dashboard *dashboard)
{
    return tally_of(dashboard, false)->entries.count;
}

static uint64_t destination_key(const struct dashboard *dashboard, size_t row)
{
    return entry_key(destination_at(dashboard, row));
}

static struct moment destination_moment(const struct dashboard *dashboard, size_t row)
{
    return destination_at(dashboard, row)->moment;
}

static void fill_destination(const struct dashboard *dashboard, size_t row, int field,
                             struct cell *cell)
{
    fill_entry(destination_at(dashboard, row), field, STYLE_NETWORK, cell);
}

static void note_destinations(const struct dashboard *dashboard, struct buffer *out)
{
    note_tally(tally_of(dashboard, false), out);
}

static const char *no_destinations(const struct dashboard *dashboard)
{
    return summary_is_traced(dashboard->job->summary) || summary_is_proxied(dashboard->job->summary)
               ? "No connection so far."
               : NOT_TRACED;
}

const struct panel panel_network = {
    .title = "Network",
    .columns = network_columns,
    .first_sort = LAST,
    .filters_itself = true,
    .count = count_destinations,
    .key = destination_key,
    .cell = fill_destination,
    .note = note_destinations,
    .empty = no_destinations,
    .moment = destination_moment,
};
