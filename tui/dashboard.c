/* Keeping what is on show up to date. */
#include "dashboard.h"

#include <stdarg.h>

#include "util/clock.h"
#include "util/text.h"

#define NOTICE_USEC (6 * USEC_PER_SEC)

struct dashboard *dashboard_new(const struct store *store)
{
    static const struct panel *const panels[PANEL_COUNT] = {
        &panel_processes, &panel_events, &panel_files,  &panel_network,
        &panel_rules,     &panel_jobs,   &panel_picker,
    };
    struct dashboard *dashboard = calloc(1, sizeof(*dashboard));

    if (!dashboard)
        return NULL;
    dashboard->roster.store = store;
    dashboard->playhead.position.present = true;
    dashboard->detail.chart.annotated = true;
    for (enum tally_kind kind = 0; kind < TALLY_KINDS; kind++)
        dashboard->detail.tallies[kind].kind = kind;
    for (enum panel_id id = 0; id < PANEL_COUNT; id++)
        dashboard->lists[id] = (struct list){
            .panel = panels[id], .dashboard = dashboard, .sort = panels[id]->first_sort};
    dashboard->lists[PANEL_EVENTS].anchor = ANCHOR_LAST;
    return dashboard;
}

static void select_job(struct dashboard *dashboard, struct job *job)
{
    struct detail *detail = &dashboard->detail;

    dashboard->job = job;
    census_clear(&detail->census);
    feed_clear(&detail->feed);
    series_free(&detail->chart);
    for (enum tally_kind kind = 0; kind < TALLY_KINDS; kind++)
        tally_clear(&detail->tallies[kind]);
    for (enum panel_id id = 0; id < JOB_PANELS; id++) {
        dashboard->lists[id].count = 0;
        dashboard->lists[id].anchor = id == PANEL_EVENTS ? ANCHOR_LAST : ANCHOR_FIRST;
    }
}

void dashboard_freep(struct dashboard **pointer)
{
    struct dashboard *dashboard = *pointer;

    if (!dashboard)
        return;
    select_job(dashboard, NULL);
    for (enum panel_id id = 0; id < PANEL_COUNT; id++)
        list_free(&dashboard->lists[id]);
    roster_free(&dashboard->roster);
    picker_close(&dashboard->picker);
    picker_close(&dashboard->next_picker);
    errands_free(&dashboard->errands);
    dialog_close(&dashboard->dialog);
    canvas_free(&dashboard->canvas);
    free(dashboard->hits);
    free(pointer_take(pointer));
}

enum panel_id dashboard_focus(const struct dashboard *dashboard)
{
    if (dashboard->screen == SCREEN_JOB)
        return dashboard->focus;
    return dashboard->screen == SCREEN_PICKER ? PANEL_PICKER : PANEL_JOBS;
}

struct list *dashboard_list(struct dashboard *dashboard)
{
    return &dashboard->lists[dashboard_focus(dashboard)];
}

void dashboard_say(struct dashboard *dashboard, enum style style, const char *format, ...)
{
    struct notice *notice = &dashboard->notice;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(notice->text, sizeof(notice->text), format, arguments);
    va_end(arguments);
    notice->style = style;
    /* Bad news stays until the next key. */
    notice->until_usec =
        style == STYLE_BAD || style == STYLE_WARNING ? USEC_NEVER : clock_now_usec() + NOTICE_USEC;
}

void sweep_describe(const struct sweep *sweep, struct buffer *out)
{
    if (sweep->cut)
        buffer_add_text(out, ", the latest only");
    else if (sweep->busy && sweep->low > 0)
        buffer_printf(out, ", reading %d%%",
                      (int)(100 * share_of(sweep->high - sweep->low, sweep->high)));
}

/* The job that is to be selected in place of the present one, or NULL. */
static const struct job *find_newcomer(struct dashboard *dashboard)
{
    const struct job *newest = NULL;

    for (size_t i = 0; i < dashboard->roster.count; i++) {
        const struct job *job = dashboard->roster.jobs[i];

        if (job->key == dashboard->awaited_key &&
            clock_now_usec() < dashboard->awaited_until_usec) {
            dashboard->awaited_until_usec = 0;
            return job;
        }
        if (!newest || job->started_usec > newest->started_usec)
            newest = job;
    }
    return dashboard->follows_new_jobs ? newest : NULL;
}

static void arrange_jobs(struct dashboard *dashboard)
{
    struct list *list = &dashboard->lists[PANEL_JOBS];
    bool in_overview = dashboard->screen == SCREEN_OVERVIEW;
    const struct job *wanted = in_overview ? find_newcomer(dashboard) : dashboard->job;

    if (wanted) {
        list->anchor = ANCHOR_KEY;
        list->key = wanted->key;
    }
    list_arrange(list, true);
    if (!in_overview)
        return;
    /* The first row is not the first job until all have been opened. */
    if (dashboard->roster.arrival_count == 0)
        list_select(list, list->selected);

    struct job *job = list->count > 0 ? dashboard->roster.jobs[list->rows[list->selected]] : NULL;

    if (job != dashboard->job)
        select_job(dashboard, job);
}

static bool read_panel(struct dashboard *dashboard, enum panel_id id, uint64_t deadline_usec)
{
    static const enum tally_kind tallies[JOB_PANELS] = {[PANEL_FILES] = TALLY_FILES,
                                                        [PANEL_NETWORK] = TALLY_DESTINATIONS,
                                                        [PANEL_RULES] = TALLY_RULES};
    const struct job *job = dashboard->job;
    const struct list *list = &dashboard->lists[id];
    struct detail *detail = &dashboard->detail;
    const struct sweep *fed = &detail->feed.sweep;
    /* The feed holds still while the user reads back in it. */
    bool held = list->anchor == ANCHOR_KEY && fed->begun;

    if (id == PANEL_PROCESSES)
        return census_work(
            &detail->census, job->timeline,
            &(struct census_request){job->at, &job->reading, job->over, dashboard->unfolded},
            deadline_usec);
    if (id == PANEL_EVENTS)
        return feed_work(&detail->feed, job->timeline,
                         held ? MIN(fed->high, job->at.seq) : job->at.seq, list->filter,
                         dashboard->unfolded, deadline_usec);
    return tally_work(&detail->tallies[tallies[id]], job->timeline, job->at.seq,
                      list->panel->filters_itself ? list->filter : "", deadline_usec);
}

/* Gives each part that has more to read an equal share of a slice. */
static bool read_detail(struct dashboard *dashboard)
{
    struct job *job = dashboard->job;
    struct detail *detail = &dashboard->detail;
    uint64_t parts = detail->charting;
    bool busy = false;

    for (enum panel_id id = 0; id < JOB_PANELS; id++)
        parts += detail->reading[id];

    uint64_t share_usec = SLICE_USEC / MAX(parts, 1);

    timeline_hold(job->timeline);
    if (detail->charting)
        busy = detail->charting = series_work(&detail->chart, job->timeline, chart_span(dashboard),
                                              clock_now_usec() + share_usec);
    for (enum panel_id id = 0; id < JOB_PANELS; id++) {
        if (!detail->reading[id])
            continue;
        detail->reading[id] = read_panel(dashboard, id, clock_now_usec() + share_usec);
        list_arrange(&dashboard->lists[id], !detail->reading[id]);
        busy |= detail->reading[id];
    }
    timeline_release(job->timeline);
    return busy;
}

/* The other jobs are not read while one is open. */
static bool read_jobs(struct dashboard *dashboard)
{
    const struct position *position = &dashboard->playhead.position;
    struct roster *roster = &dashboard->roster;
    bool busy = false;

    if (dashboard->screen == SCREEN_OVERVIEW)
        busy = roster_work(roster, position, dashboard->job, clock_now_usec() + SLICE_USEC);
    if (*roster->complaint.text)
        dashboard_say(dashboard, STYLE_WARNING, "halter: %s", roster->complaint.text);
    roster->complaint.text[0] = '\0';
    arrange_jobs(dashboard);
    if (dashboard->job)
        busy |= job_work(dashboard->job, position, clock_now_usec() + SLICE_USEC);
    return busy;
}

static void begin_detail(struct dashboard *dashboard)
{
    const struct layout *layout = &dashboard->layout;

    dashboard->detail.charting = layout->charts.height > 0;
    for (enum panel_id id = 0; id < JOB_PANELS; id++) {
        dashboard->detail.reading[id] = layout->panels[id].height > 0;
        /* A list that is not kept up with its panel must not point into it. */
        if (!dashboard->detail.reading[id])
            dashboard->lists[id].count = 0;
    }
}

void dashboard_renew_picker(struct dashboard *dashboard)
{
    struct error ignored;

    if (dashboard->screen != SCREEN_PICKER || (dashboard->next_picker.found.count == 0 &&
                                               picker_open(&dashboard->next_picker, &ignored) < 0))
        picker_close(&dashboard->next_picker);
}

static bool read_picker(struct dashboard *dashboard)
{
    struct list *list = &dashboard->lists[PANEL_PICKER];
    struct picker *next = &dashboard->next_picker;
    uint64_t deadline_usec = clock_now_usec() + SLICE_USEC;
    bool busy = picker_work(&dashboard->picker, deadline_usec);

    list_arrange(list, !busy);
    if (busy || next->found.count == 0)
        return busy;
    if (picker_work(next, deadline_usec))
        return true;
    /* Else a new process would slip under the cursor. */
    list_select(list, list->selected);
    picker_close(&dashboard->picker);
    dashboard->picker = *next;
    *next = (struct picker){0};
    list_arrange(list, true);
    return false;
}

bool dashboard_work(struct dashboard *dashboard, int width, int height, bool afresh)
{
    if (afresh || dashboard->reading_jobs) {
        dashboard->reading_jobs = read_jobs(dashboard);
        layout_plan(dashboard, width, height);
        begin_detail(dashboard);
    }

    bool busy = dashboard->job && read_detail(dashboard);

    if (dashboard->screen == SCREEN_PICKER)
        busy = read_picker(dashboard);
    return busy || dashboard->reading_jobs;
}
