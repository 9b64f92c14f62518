/* Moving between screens, panels and rows, and finding a row. */
#include "keys.h"

#include "util/clock.h"
#include "util/text.h"

/*
 * The feed holds only so many lines. Going past either end of them moves the playhead, so that the
 * whole record can be scrolled through.
 */
static void scroll_feed(struct dashboard *dashboard, struct list *list, size_t place, int step)
{
    const struct feed *feed = &dashboard->detail.feed;
    struct position *position = &dashboard->playhead.position;
    bool was_last = list->selected == list->count - 1;

    if (step < 0 && place == 0 && feed->sweep.cut && feed->count == FEED_LINES)
        playhead_visit(dashboard, feed_line(feed, FEED_LINES / 2)->moment);
    list_select(list, place);
    if (step < 0 || place < list->count - 1)
        return;
    list->anchor = ANCHOR_LAST;
    if (was_last && !position->present && !dashboard->playhead.playing)
        playhead_step_event(dashboard, step);
}

void browse_rows(struct dashboard *dashboard, int step)
{
    struct list *list = dashboard_list(dashboard);
    size_t distance = (size_t)abs(step);
    size_t place =
        step < 0 ? list->selected - MIN(list->selected, distance) : list->selected + distance;

    if (list->count == 0)
        return;
    if (list->panel == &panel_jobs)
        dashboard->follows_new_jobs = false;
    if (list->panel == &panel_events)
        scroll_feed(dashboard, list, place, step);
    else
        list_select(list, place);
}

void browse_pages(struct dashboard *dashboard, int step)
{
    browse_rows(dashboard, step * (int)MAX(dashboard_list(dashboard)->page, 1));
}

void browse_to_end(struct dashboard *dashboard, int step)
{
    struct list *list = dashboard_list(dashboard);

    if (list->panel == &panel_jobs)
        dashboard->follows_new_jobs = false;
    list_select(list, step < 0 ? 0 : SIZE_MAX);
    if (step > 0 && list->panel == &panel_events)
        list->anchor = ANCHOR_LAST;
}

void browse_panel(struct dashboard *dashboard, int id)
{
    if (!dashboard->job || dashboard->screen == SCREEN_PICKER)
        return;
    dashboard->screen = SCREEN_JOB;
    dashboard->focus = (enum panel_id)id;
}

void browse_panels(struct dashboard *dashboard, int step)
{
    int moved = dashboard->screen == SCREEN_JOB ? step : 0;

    browse_panel(dashboard, ((int)dashboard->focus + JOB_PANELS + moved) % JOB_PANELS);
}

void browse_open(struct dashboard *dashboard, int unused)
{
    const struct list *list = dashboard_list(dashboard);

    if (list->count == 0)
        return;
    if (dashboard->screen == SCREEN_OVERVIEW)
        browse_panels(dashboard, 0);
    else if (dashboard->screen == SCREEN_PICKER)
        act_attach(dashboard);
    else
        list_describe(list, &dialog_open(dashboard, DIALOG_TEXT, "Details")->body);
}

void browse_back(struct dashboard *dashboard, int unused)
{
    struct list *list = dashboard_list(dashboard);

    if (*list->filter || *list->search) {
        list->filter[0] = list->search[0] = '\0';
        return;
    }
    dashboard->screen = SCREEN_OVERVIEW;
    dashboard->lists[PANEL_EVENTS].anchor = ANCHOR_LAST;
}

static void add_fact(struct buffer *out, const char *name, const char *text)
{
    if (!text || !*text)
        return;
    buffer_printf(out, "%-10s ", name);
    text_escape(out, text, strlen(text), ESCAPE_ALL_CONTROLS);
    buffer_add_text(out, "\n");
}

void browse_job_details(struct dashboard *dashboard, int unused)
{
    const struct job *job = dashboard->job;

    if (!job)
        return;

    struct buffer *out = &dialog_open(dashboard, DIALOG_TEXT, "Job")->body;
    const json_t *enforced = json_object_get(job->summary, "enforced");
    const json_t *degraded = json_object_get(enforced, "degraded");

    add_fact(out, "ID", job_id(job));
    add_fact(out, "NAME", job_name(job));
    add_fact(out, "COMMAND", job->command);
    add_fact(out, "ADOPTED", json_get_text(job->summary, "adopted"));
    add_fact(out, "INSIDE", json_get_text(job->summary, "parent"));
    add_fact(out, "STARTED", timestamp_local(summary_started_usec(job->summary), false).text);
    add_fact(out, "VERDICT", json_get_text(job->summary, "verdict"));
    add_fact(out, "REASON", json_get_text(job->summary, "reason"));
    add_fact(out, "ACTION", job->last_action.reason);
    add_fact(out, "CGROUP", json_get_text(enforced, "cgroup"));
    add_fact(out, "TRACE", json_get_text(enforced, "trace"));
    add_fact(out, "SANDBOX", json_get_text(enforced, "isolation"));
    for (size_t i = 0; i < json_array_size(degraded); i++)
        add_fact(out, "WEAKENED", json_string_value(json_array_get(degraded, i)));
    add_fact(out, "RECORD", json_get_text(job->summary, "record"));
}

static void change_search(struct dashboard *dashboard)
{
    struct dialog *dialog = &dashboard->dialog;
    struct list *list = dashboard_list(dashboard);

    text_format(list->search, sizeof(list->search), "%s", dialog->input);
    if (list->count == 0)
        return;
    list_select(list, dialog->origin);
    list->anchor = dialog->origin_anchor;
    /* In the feed, the match that is wanted is the latest. */
    if (*list->search &&
        !list_search(list, MIN(dialog->origin, list->count - 1), list->panel != &panel_events))
        error_format(&dialog->complaint, 0, "no match%s",
                     list->panel->filters_itself ? " here; \\ filters the whole record" : "");
}

void browse_search(struct dashboard *dashboard, int unused)
{
    struct dialog *dialog = dialog_open(dashboard, DIALOG_LINE, "Search");

    dashboard->follows_new_jobs &= dashboard->screen != SCREEN_OVERVIEW;
    dialog->change = change_search;
    dialog->origin_anchor = dashboard_list(dashboard)->anchor;
    dialog->origin = dashboard_list(dashboard)->selected;
    buffer_add_text(&dialog->body, "Enter keeps it, Esc cancels");
}

void browse_matches(struct dashboard *dashboard, int step)
{
    struct list *list = dashboard_list(dashboard);

    if (!*list->search)
        dashboard_say(dashboard, STYLE_PLAIN, "There is no search; / starts one.");
    else if (!list_search(list, step > 0 ? list->selected + 1 : list->selected + list->count - 1,
                          step > 0))
        dashboard_say(dashboard, STYLE_PLAIN, "Nothing matches '%s'.", list->search);
}

static void change_filter(struct dashboard *dashboard)
{
    struct list *list = dashboard_list(dashboard);

    text_format(list->filter, sizeof(list->filter), "%s", dashboard->dialog.input);
    if (list->panel == &panel_events)
        list->anchor = ANCHOR_LAST;
}

void browse_filter(struct dashboard *dashboard, int unused)
{
    struct dialog *dialog = dialog_open(dashboard, DIALOG_LINE, "Filter");
    struct list *list = dashboard_list(dashboard);

    list->search[0] = '\0';
    dialog->change = change_filter;
    text_format(dialog->input, sizeof(dialog->input), "%s", list->filter);
    buffer_add_text(&dialog->body, "Enter keeps it, Esc clears it");
}

void browse_sort(struct dashboard *dashboard, int reverse)
{
    struct list *list = dashboard_list(dashboard);

    if (list->panel == &panel_events)
        dashboard_say(dashboard, STYLE_PLAIN, "Events stay in the order of time.");
    else if (!reverse)
        list_sort_by_next(list);
    else if (list->sort == FIELD_NONE)
        dashboard_say(dashboard, STYLE_PLAIN, "The rows are not sorted; s sorts them.");
    else
        list_sort_by(list, list->sort);
}

void browse_follow(struct dashboard *dashboard, int unused)
{
    if (dashboard->playhead.position.present && dashboard->screen == SCREEN_OVERVIEW)
        dashboard->follows_new_jobs = !dashboard->follows_new_jobs;
    playhead_seek(dashboard, USEC_NEVER);
}
