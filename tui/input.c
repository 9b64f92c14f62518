/* From a key or a click to what it stands for. */
#include "keys.h"

#include <ncurses.h>

#define WHEEL_ROWS 3

static void press(struct dashboard *dashboard, int key)
{
    const struct binding *binding = binding_find(key);

    if (dashboard->dialog.kind != DIALOG_NONE && key != KEY_CONTROL('l'))
        dialog_take(dashboard, key);
    else if (binding)
        binding->act(dashboard, binding->argument);
}

/* What was drawn last lies on top. */
static const struct hit *find_hit(const struct dashboard *dashboard, const struct input *input)
{
    for (size_t i = dashboard->hit_count; i-- > 0;)
        if (rect_holds(dashboard->hits[i].rect, input->x, input->y))
            return &dashboard->hits[i];
    return NULL;
}

static void click_panel(struct dashboard *dashboard, const struct hit *hit)
{
    struct list *list = &dashboard->lists[hit->a];
    bool had_focus = hit->a == dashboard_focus(dashboard);

    if (hit->a < JOB_PANELS)
        browse_panel(dashboard, (int)hit->a);
    else if (hit->a == PANEL_JOBS)
        dashboard->follows_new_jobs = false;
    if (hit->target == TARGET_HEADING)
        list_sort_by(list, (int)hit->b);
    else if (hit->target == TARGET_ROW && had_focus && hit->b == list->selected)
        browse_open(dashboard, 0);
    else if (hit->target == TARGET_ROW)
        list_select(list, hit->b);
}

static void click(struct dashboard *dashboard, const struct hit *hit, int x)
{
    if (hit->target == TARGET_KEY)
        press(dashboard, (int)hit->a);
    else if (hit->target == TARGET_TIME)
        playhead_seek(dashboard, hit->a + (uint64_t)((double)(hit->b - hit->a) * (x - hit->rect.x) /
                                                     MAX(hit->rect.width - 1, 1)));
    else
        click_panel(dashboard, hit);
}

static void turn_wheel(struct dashboard *dashboard, const struct hit *hit, int step)
{
    if (hit->target == TARGET_TIME)
        return playhead_step(dashboard, step);
    if (hit->target != TARGET_KEY && dashboard->screen == SCREEN_JOB)
        browse_panel(dashboard, (int)hit->a);
    browse_rows(dashboard, dashboard->screen == SCREEN_OVERVIEW ? step : step * WHEEL_ROWS);
}

/* It is text for a line that is being typed, and never a command, nor the Enter that ends it. */
static void paste(struct dashboard *dashboard, int key)
{
    enum dialog_kind kind = dashboard->dialog.kind;
    bool is_space = key == '\n' || key == '\r' || key == '\t';

    if (kind != DIALOG_FORM && kind != DIALOG_LINE)
        dashboard_say(dashboard, STYLE_PLAIN, "Pasted text is ignored here.");
    else if (is_space || (key >= ' ' && key <= UINT8_MAX && key != 127))
        dialog_take(dashboard, is_space ? ' ' : key);
}

void input_take(struct dashboard *dashboard, const struct input *input)
{
    int key = input->key;
    bool by_mouse = key == KEY_MOUSE || key == KEY_WHEEL_UP || key == KEY_WHEEL_DOWN;
    const struct hit *hit = by_mouse ? find_hit(dashboard, input) : NULL;

    if (key == KEY_RESIZE)
        return;
    dashboard->notice.text[0] = '\0';
    if (input->pasted)
        return paste(dashboard, key);
    /* The arrows still move through what a search or a filter has found so far. */
    if (dashboard->dialog.change && (key == KEY_UP || key == KEY_DOWN))
        (*dashboard_list(dashboard)->search ? browse_matches : browse_rows)(dashboard,
                                                                            key == KEY_UP ? -1 : 1);
    else if (!hit)
        press(dashboard, key);
    else if (key == KEY_MOUSE)
        click(dashboard, hit, input->x);
    else if (dashboard->dialog.kind == DIALOG_NONE)
        turn_wheel(dashboard, hit, key == KEY_WHEEL_UP ? -1 : 1);
}
