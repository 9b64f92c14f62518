/* A job's processes: a tree, until they are sorted or filtered. */
#include "../dashboard.h"

#include <inttypes.h>

#include "util/clock.h"
#include "util/text.h"

enum {
    PID = 1,
    CPU,
    RSS,
    THREADS,
    TIME,
    STATE,
    COMMAND,
    NAME,
    PARENT,
    CPU_TIME,
};

static const struct column columns[] = {
    {PID, "PID", 7, COLUMN_NUMBER},
    {CPU, "CPU", 5, COLUMN_NUMBER},
    {RSS, "RSS", 5, COLUMN_NUMBER},
    {THREADS, "THR", 4, COLUMN_NUMBER, 0, 90},
    {TIME, "TIME", 6, COLUMN_NUMBER, 0, 60},
    {STATE, "ENDED", 8, 0, 0, 52},
    {COMMAND, "COMMAND", 10, 0, 1},
    {NAME, "NAME", .needs = DETAILS_ONLY},
    {PARENT, "PARENT", 0, COLUMN_FIGURE, .needs = DETAILS_ONLY},
    {CPU_TIME, "CPU TIME", 0, COLUMN_FIGURE, .needs = DETAILS_ONLY},
    {0},
};

static size_t count(const struct dashboard *dashboard)
{
    return dashboard->detail.census.count;
}

static uint64_t key(const struct dashboard *dashboard, size_t row)
{
    return (uint64_t)dashboard->detail.census.residents[row].pid;
}

static void fill_state(const struct job *job, const struct resident *process, struct cell *cell)
{
    if (process->denied) {
        cell_set(cell, STYLE_BAD, "denied");
    } else if (process->signal != UNMEASURED) {
        cell_set(cell, STYLE_BAD, signal_name((int)process->signal).text);
    } else if (process->exit_code != UNMEASURED) {
        cell->style = process->exit_code ? STYLE_WARNING : STYLE_FAINT;
        buffer_printf(&cell->text, "exit %" PRIu64, process->exit_code);
    } else if (process->ended) {
        /* The record is over, with no exit in it: the process may live on. */
        cell_set(cell, STYLE_FAINT, text_equal(job_status(job), "detached") ? "let go" : "unknown");
    }
}

static void fill_time(const struct job *job, const struct resident *process, struct cell *cell)
{
    uint64_t until = process->ended ? process->ended_usec : job->at.time_usec;
    bool known = process->born_usec != UNMEASURED && until != UNMEASURED;
    uint64_t lived = known ? until - MIN(until, process->born_usec) : UNMEASURED;

    cell_set_figure(cell, lived,
                    process->ended && lived < 60 * USEC_PER_SEC ? duration_format : clock_format);
}

static void fill_command(const struct dashboard *dashboard, const struct resident *process,
                         struct cell *cell)
{
    const struct list *list = &dashboard->lists[PANEL_PROCESSES];

    cell_set(cell, STYLE_PLAIN, process->command ? process->command : process->comm);
    if (list->sort == FIELD_NONE && !*list->filter) {
        cell->depth = process->depth;
        cell->branches = process->branches;
    }
}

static void fill(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    const struct resident *process = &dashboard->detail.census.residents[row];

    if (field == PID || field == PARENT)
        cell_set_figure(cell, (uint64_t)(field == PID ? process->pid : process->ppid),
                        count_format);
    else if (field == CPU)
        cell_set_figure(cell, process->cpu_rate, brief_percent);
    else if (field == RSS)
        cell_set_figure(cell, process->rss_bytes, brief_size);
    else if (field == THREADS)
        cell_set_figure(cell, process->threads, brief_count);
    else if (field == CPU_TIME)
        cell_set_figure(cell, process->cpu_usec, duration_format);
    else if (field == TIME)
        fill_time(dashboard->job, process, cell);
    else if (field == NAME)
        cell_set(cell, STYLE_PLAIN, process->comm);
    else if (field == COMMAND)
        fill_command(dashboard, process, cell);
    if (field == STATE)
        fill_state(dashboard->job, process, cell);
    else if (process->ended && !dashboard->job->over)
        cell->style = STYLE_FAINT;
}

static void note(const struct dashboard *dashboard, struct buffer *out)
{
    const struct census *census = &dashboard->detail.census;
    bool over = dashboard->job->over;

    buffer_printf(out, "%zu %s", over ? census->count : census->living, over ? "shown" : "live");
    if (!over && census->count > census->living)
        buffer_printf(out, ", %zu ended", census->count - census->living);
    if (census->hidden > 0)
        buffer_printf(out, ", %zu folded", census->hidden);
    sweep_describe(&census->sweep, out);
}

static const char *empty(const struct dashboard *dashboard)
{
    return "No process has been seen yet.";
}

const struct panel panel_processes = {
    .title = "Processes",
    .columns = columns,
    .count = count,
    .key = key,
    .cell = fill,
    .note = note,
    .empty = empty,
};
