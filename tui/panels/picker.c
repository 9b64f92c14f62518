/* The host's processes, to pick one to attach to. */
#include "../dashboard.h"

enum {
    PID = 1,
    USER,
    RSS,
    AGE,
    COMMAND,
};

static const struct column columns[] = {
    {PID, "PID", 7, COLUMN_NUMBER}, {USER, "USER", 9, 0, 0, 50},
    {RSS, "RSS", 5, COLUMN_NUMBER}, {AGE, "AGE", 6, COLUMN_NUMBER, 0, 60},
    {COMMAND, "COMMAND", 10, 0, 1}, {0},
};

static size_t count(const struct dashboard *dashboard)
{
    return dashboard->picker.count;
}

static uint64_t key(const struct dashboard *dashboard, size_t row)
{
    return (uint64_t)dashboard->picker.items[row].pid;
}

static void fill(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    const struct candidate *process = &dashboard->picker.items[row];

    if (field == PID)
        cell_set_figure(cell, (uint64_t)process->pid, count_format);
    else if (field == RSS)
        cell_set_figure(cell, process->rss_bytes, brief_size);
    else if (field == AGE)
        cell_set_figure(cell, process->age_usec, clock_format);
    else
        cell_set(cell, STYLE_PLAIN, field == USER ? process->user : process->command);
}

static void note(const struct dashboard *dashboard, struct buffer *out)
{
    buffer_printf(out, "%zu processes", dashboard->picker.count);
}

static const char *empty(const struct dashboard *dashboard)
{
    return "No process is in sight.";
}

const struct panel panel_picker = {
    .title = "Attach to a process",
    .columns = columns,
    .first_sort = PID,
    .count = count,
    .key = key,
    .cell = fill,
    .note = note,
    .empty = empty,
};
