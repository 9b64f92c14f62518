/* A job's limits and rules, each with how near it is. */
#include "../dashboard.h"

#include <inttypes.h>

#include "../margin.h"
#include "util/text.h"

enum {
    RULE = 1,
    FIRED,
    NEARNESS,
    REMARK,
};

static const struct column columns[] = {
    {RULE, "LIMIT OR RULE", 20, 0, 4},
    {FIRED, "FIRED", 5, COLUMN_NUMBER},
    {NEARNESS, " HOW NEAR", 13, COLUMN_FIGURE, 1},
    {REMARK, "NOTE", 14, COLUMN_UNSORTED, 1, 64},
    {0},
};

static size_t count(const struct dashboard *dashboard)
{
    return margin_count(dashboard->job);
}

static uint64_t key(const struct dashboard *dashboard, size_t row)
{
    return job_key(margin_at(dashboard->job, row).name);
}

static const struct tally_entry *firings(const struct dashboard *dashboard, const char *rule)
{
    return tally_find(&dashboard->detail.tallies[TALLY_RULES], rule);
}

/* Of its latest firing; the seq is 0 if it has not fired. */
static struct moment moment(const struct dashboard *dashboard, size_t row)
{
    const struct tally_entry *fired = firings(dashboard, margin_at(dashboard->job, row).name);

    return fired ? fired->moment : (struct moment){0};
}

static void fill_nearness(const struct margin *margin, struct cell *cell)
{
    if (margin->value == UNMEASURED) {
        cell_set(cell, STYLE_FAINT, margin->omitted ? " not near" : " -");
        return;
    }
    cell_set_meter(cell, margin->value, margin->bound, margin->format);
    cell->rank = (uint64_t)((MIN(share_of(margin->value, margin->bound), 1) +
                             MIN(share_of(margin->held_usec, margin->for_usec), 1)) *
                            PERCENT_FULL);
}

static void fill_remark(const struct job *job, const struct margin *margin, struct cell *cell)
{
    cell->style = margin->held_usec > 0 ? STYLE_WARNING : STYLE_FAINT;
    if (margin->held_usec > 0)
        buffer_printf(&cell->text, "%s of %s ", brief_duration(margin->held_usec).text,
                      brief_duration(margin->for_usec).text);
    if (margin->pid > 0)
        buffer_printf(&cell->text, "pid %" PRIu64, margin->pid);
    if (text_equal(margin->name, "memory") && job->reading.memory_bytes != UNMEASURED)
        buffer_printf(&cell->text, "%s charged", brief_size(job->reading.memory_bytes).text);
}

static void fill(const struct dashboard *dashboard, size_t row, int field, struct cell *cell)
{
    struct margin margin = margin_at(dashboard->job, row);
    const struct tally_entry *fired = field == FIRED ? firings(dashboard, margin.name) : NULL;

    if (field == RULE)
        margin_describe(dashboard->job, &margin, &cell->text);
    else if (field == FIRED)
        cell_set_figure(cell, fired ? fired->count : 0, brief_count);
    else if (field == NEARNESS)
        fill_nearness(&margin, cell);
    else
        fill_remark(dashboard->job, &margin, cell);
    if (fired)
        cell->style = STYLE_BAD | STYLE_BOLD;
}

static void note(const struct dashboard *dashboard, struct buffer *out)
{
    buffer_add_text(out, count_format(count(dashboard)).text);
    sweep_describe(&dashboard->detail.tallies[TALLY_RULES].sweep, out);
}

static const char *empty(const struct dashboard *dashboard)
{
    return dashboard->job->finished ? "No limits and no rules."
                                    : "No limits and no rules. The key e adds some.";
}

const struct panel panel_rules = {
    .title = "Rules",
    .columns = columns,
    .count = count,
    .key = key,
    .cell = fill,
    .note = note,
    .empty = empty,
    .moment = moment,
};
