/* The overview's list of jobs. */
#include "../dashboard.h"

#include "../margin.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    ID = 1,
    NAME,
    STATE,
    CPU,
    CPU_TREND,
    RSS,
    RSS_TREND,
    PROCESSES,
    RATE,
    TIME,
    LEFT,
    NEAREST,
    ACTION,
    COMMAND,
};

static const struct column wide[] = {
    {ID, "ID", 8},
    {NAME, "NAME", 10, 0, 2},
    {STATE, "STATE", 9},
    {CPU, "CPU/LIMIT", 14, COLUMN_FIGURE, 1},
    {CPU_TREND, "", 10, COLUMN_FIGURE | COLUMN_UNSORTED, 1},
    {RSS, "RSS/LIMIT", 15, COLUMN_FIGURE, 1},
    {RSS_TREND, "", 10, COLUMN_FIGURE | COLUMN_UNSORTED, 1},
    {PROCESSES, "PROCS", 5, COLUMN_NUMBER},
    {RATE, "EV/S", 5, COLUMN_NUMBER},
    {TIME, "TIME", 6, COLUMN_NUMBER},
    {LEFT, "LEFT", 6, COLUMN_NUMBER},
    {ACTION, " LAST ACTION", 20, COLUMN_FIGURE},
    {NEAREST, "NEAREST STOP", 20, COLUMN_FIGURE, 3, 180},
    {COMMAND, "COMMAND", 16, 0, 4},
    {0},
};

/* Each column of the second line is as wide as those above it. */
static const struct column narrow[] = {
    {ID, "ID", 8, 0, 0, 56},
    {NAME, "NAME", 10, 0, 2},
    {STATE, "STATE", 9},
    {CPU, "CPU/LIMIT", 13, COLUMN_FIGURE, 1},
    {RSS, "RSS/LIMIT", 15, COLUMN_FIGURE, 1, 48},
    {PROCESSES, "PROCS", 5, COLUMN_NUMBER, 0, 76},
    {RATE, "EV/S", 5, COLUMN_NUMBER, 0, 76},
    {LEFT, "LEFT", 6, COLUMN_NUMBER, 0, 76},
    {TIME, "TIME", 8, COLUMN_BELOW | COLUMN_FIGURE, 0, 56},
    {COMMAND, "COMMAND", 20, COLUMN_BELOW | COLUMN_UNSORTED, 2},
    {CPU_TREND, "", 13, COLUMN_BELOW | COLUMN_UNSORTED, 1},
    {RSS_TREND, "", 15, COLUMN_BELOW | COLUMN_UNSORTED, 1, 48},
    {ACTION, "LAST ACTION", 18, COLUMN_BELOW | COLUMN_NUMBER, 0, 76},
    {0},
};

static size_t count(const struct dashboard *dashboard)
{
    return dashboard->roster.count;
}

static uint64_t key(const struct dashboard *dashboard, size_t row)
{
    return dashboard->roster.jobs[row]->key;
}

static bool hides(const struct dashboard *dashboard, size_t row)
{
    const struct job *job = dashboard->roster.jobs[row];

    return job->unborn && job != dashboard->job;
}

static void fill_use(const struct job *job, int field, struct cell *cell)
{
    bool cpu = field == CPU || field == CPU_TREND;
    uint64_t bound = cpu ? job_cpu_bound(job) : job_rss_bound(job);

    if (field == CPU_TREND || field == RSS_TREND) {
        cell->form = cpu ? CELL_CPU_SPARK : CELL_RSS_SPARK;
        cell->series = &job->recent;
        cell->bound = bound;
        cell->style = job->over ? STYLE_FAINT : STYLE_PLAIN;
    } else if (!job->over) {
        cell_set_meter(cell, cpu ? job->reading.cpu_rate : job->reading.rss_bytes, bound,
                       cpu ? brief_percent : brief_size);
    } else {
        cell_set(cell, STYLE_FAINT, cpu ? " used " : " peak ");
        buffer_add_text(&cell->text,
                        cpu ? duration_format(json_get_usec(job->summary, "cpu_seconds")).text
                            : brief_size(json_get_quantity(job->summary, "peak_rss_bytes")).text);
    }
}

static void fill_action(const struct job *job, struct cell *cell)
{
    const struct past_action *action = &job->last_action;
    uint64_t ago_usec = job->at.time_usec - MIN(job->at.time_usec, action->moment.time_usec);

    if (action->mark == MARK_NONE)
        return;
    cell->style = mark_style(action->mark);
    cell->rank = job->started_usec + action->moment.time_usec;
    if (job->over)
        buffer_printf(&cell->text, " %s at %s", action->name,
                      clock_format(action->moment.time_usec).text);
    else
        buffer_printf(&cell->text, " %s %s ago", action->name, clock_format(ago_usec).text);
}

static void fill_nearest(const struct job *job, struct cell *cell)
{
    struct margin margin = margin_nearest(job);
    double share = MIN(share_of(margin.value, margin.bound), 1);

    if (!margin.name)
        return;
    cell->rank = (uint64_t)(share * PERCENT_FULL);
    cell->style = share < 0.7 ? STYLE_FAINT : share_style(share);
    buffer_printf(&cell->text, "%3d%% ", (int)(share * 100));
    margin_describe(job, &margin, &cell->text);
}

static void fill(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    const struct job *job = dashboard->roster.jobs[row];
    uint64_t left_usec = field == LEFT ? job_time_left_usec(job) : UNMEASURED;

    switch (field) {
    case ID:
        return cell_set(cell, STYLE_FAINT, job_id(job));
    case NAME:
        return cell_set(cell, job->over ? STYLE_PLAIN : STYLE_BOLD, job_name(job));
    case STATE:
        return cell_set(cell, status_style(job), job_status(job));
    case PROCESSES:
        return cell_set_figure(cell, job->over ? UNMEASURED : job->reading.processes, brief_count);
    case RATE:
        return cell_set_figure(cell, job->event_rate, brief_count);
    case TIME:
        cell_set_figure(cell, job->at.time_usec, clock_format);
        cell->style = STYLE_FAINT;
        return;
    case LEFT:
        cell_set_figure(cell, left_usec, clock_format);
        cell->style = left_usec < 30 * USEC_PER_SEC ? STYLE_WARNING : cell->style;
        return;
    case NEAREST:
        return fill_nearest(job, cell);
    case ACTION:
        return fill_action(job, cell);
    case COMMAND:
        return cell_set(cell, STYLE_FAINT, job->command);
    default:
        return fill_use(job, field, cell);
    }
}

static void note(const struct dashboard *dashboard, struct buffer *out)
{
    size_t live = 0, finished = 0;

    for (size_t i = 0; i < dashboard->roster.count; i++) {
        const struct job *job = dashboard->roster.jobs[i];

        live += !job->over && !job->unborn;
        finished += job->over;
    }
    buffer_printf(out, "%zu live", live);
    if (finished > 0)
        buffer_printf(out, ", %zu finished", finished);
    if (dashboard->follows_new_jobs)
        buffer_add_text(out, ", following the newest");
}

static const char *empty(const struct dashboard *dashboard)
{
    return "\nNo live jobs. Start one in another terminal, and it appears here:\n\n"
           "    halter run --memory 1G --cpu 50% -- COMMAND\n\n"
           "Or press a, to adopt a process that is running already.\n"
           "`halter replay last` plays back the latest job.";
}

const struct panel panel_jobs = {
    .title = "Jobs",
    .columns = wide,
    .narrow = narrow,
    .wide_width = 150,
    .count = count,
    .key = key,
    .cell = fill,
    .note = note,
    .empty = empty,
    .hides = hides,
};
