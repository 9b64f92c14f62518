/* Sharing the screen out. */
#include "dashboard.h"

#include "margin.h"

/* From here on all of a job's panels are on show at once. */
#define GRID_WIDTH 150
#define GRID_HEIGHT 40
#define GUTTER 2
/* A panel's title and its headings. */
#define PANEL_HEAD 2

static struct rect cut_column(struct rect *rest, int width)
{
    struct rect column = rect_cut_left(rest, width);

    rect_cut_left(rest, GUTTER);
    return column;
}

static struct rect cut_rules(const struct dashboard *dashboard, struct rect *rest)
{
    int wanted = PANEL_HEAD + (int)MAX(MIN(margin_count(dashboard->job), 100), 6);

    return rect_cut_bottom(rest, MIN(wanted, rest->height / 2));
}

/* The selected job gets the room that the list leaves. */
static void plan_overview(struct dashboard *dashboard, struct rect rest)
{
    struct layout *layout = &dashboard->layout;
    const struct list *jobs = &dashboard->lists[PANEL_JOBS];
    int lines = rest.width < jobs->panel->wide_width ? 2 : 1;
    int wanted = PANEL_HEAD + (int)MIN(jobs->count, 100000) * lines + 1;
    int preview = rest.height - wanted;

    if (rest.height >= 36 && !dashboard->snapshot)
        preview = MAX(preview, rest.height / 3);
    if (!dashboard->job || dashboard->maximised || preview < PANEL_HEAD + 3)
        preview = 0;
    layout->panels[PANEL_JOBS] = rect_cut_top(&rest, rest.height - preview);
    if (preview >= 26 && !dashboard->snapshot)
        layout->charts = rect_cut_top(&rest, MIN(preview / 3, 14));
    if (rest.width >= GRID_WIDTH && !dashboard->snapshot) {
        struct rect left = cut_column(&rest, (rest.width - GUTTER) / 2);

        if (left.height >= 18 && margin_count(dashboard->job) > 0)
            layout->panels[PANEL_RULES] = cut_rules(dashboard, &left);
        if (rest.height >= 30)
            layout->panels[PANEL_FILES] =
                rect_cut_bottom(&rest, MAX(layout->panels[PANEL_RULES].height, PANEL_HEAD + 6));
        layout->panels[PANEL_PROCESSES] = left;
    } else if (rest.height >= 2 * (PANEL_HEAD + 3)) {
        layout->panels[PANEL_PROCESSES] = rect_cut_top(&rest, rest.height / 2);
    }
    layout->panels[PANEL_EVENTS] = rest;
}

static void plan_job(struct dashboard *dashboard, struct rect rest, int height)
{
    struct layout *layout = &dashboard->layout;
    struct rect *panels = layout->panels;

    layout->tabbed = dashboard->maximised || rest.width < GRID_WIDTH || height < GRID_HEIGHT;
    if (!dashboard->maximised && rest.height >= 14)
        layout->charts = rect_cut_top(&rest, MIN(MAX(height / 4 + 1, 6), 14));
    if (layout->tabbed) {
        panels[dashboard->focus] = rest;
        return;
    }

    struct rect left = cut_column(&rest, (rest.width - GUTTER) / 2);
    int third = left.height / 3;

    panels[PANEL_RULES] = cut_rules(dashboard, &left);
    panels[PANEL_PROCESSES] = left;
    panels[PANEL_NETWORK] = rect_cut_bottom(&rest, MAX(third / 2, PANEL_HEAD + 3));
    panels[PANEL_FILES] = rect_cut_bottom(&rest, third * 3 / 4);
    panels[PANEL_EVENTS] = rest;
}

/* An action's reason seldom fits on one narrow line. */
static int banner_lines(const struct dashboard *dashboard, int width, int height)
{
    if (dashboard->screen != SCREEN_JOB)
        return 1;
    return 2 + (width < GRID_WIDTH && height >= 24 &&
                json_get_quantity(dashboard->job->summary, "actions") > 0);
}

void layout_plan(struct dashboard *dashboard, int width, int height)
{
    struct layout *layout = &dashboard->layout;
    struct rect rest = {0, 0, width, height};

    *layout = (struct layout){.too_small = width < WIDTH_MIN || height < HEIGHT_MIN};
    if (layout->too_small)
        return;
    layout->title = rect_cut_top(&rest, 1);
    layout->banner = rect_cut_top(&rest, banner_lines(dashboard, width, height));
    layout->footer = rect_cut_bottom(&rest, !dashboard->snapshot);
    if (dashboard->screen != SCREEN_PICKER &&
        (dashboard_replays(dashboard) || !dashboard->playhead.position.present))
        layout->scrubber = rect_cut_bottom(&rest, 1);
    if (dashboard->screen == SCREEN_OVERVIEW)
        plan_overview(dashboard, rest);
    else if (dashboard->screen == SCREEN_JOB)
        plan_job(dashboard, rest, height);
    else
        layout->panels[PANEL_PICKER] = rest;
}
