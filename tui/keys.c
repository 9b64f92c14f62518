#include "keys.h"

#include <ncurses.h>

#include "util/text.h"

static void quit(struct dashboard *dashboard, int unused)
{
    dashboard->quitting = true;
}

static void show_help(struct dashboard *dashboard, int unused)
{
    dialog_open(dashboard, DIALOG_HELP, "Keys");
}

static void repaint(struct dashboard *dashboard, int unused)
{
    terminal_repaint();
}

static void toggle_maximised(struct dashboard *dashboard, int unused)
{
    dashboard->maximised = !dashboard->maximised;
}

static void toggle_folding(struct dashboard *dashboard, int unused)
{
    dashboard->unfolded = !dashboard->unfolded;
}

static bool has_rows(const struct dashboard *dashboard)
{
    return dashboard->lists[dashboard_focus(dashboard)].count > 0;
}

static bool can_sort(const struct dashboard *dashboard)
{
    return has_rows(dashboard) && dashboard_focus(dashboard) != PANEL_EVENTS;
}

static bool can_open(const struct dashboard *dashboard)
{
    return dashboard->screen == SCREEN_OVERVIEW && has_rows(dashboard);
}

static bool can_pick(const struct dashboard *dashboard)
{
    return dashboard->screen == SCREEN_PICKER && has_rows(dashboard);
}

static bool can_go_back(const struct dashboard *dashboard)
{
    return dashboard->screen != SCREEN_OVERVIEW && !dashboard_replays(dashboard);
}

static bool in_job(const struct dashboard *dashboard)
{
    return dashboard->screen == SCREEN_JOB;
}

static bool can_unfold(const struct dashboard *dashboard)
{
    return dashboard_focus(dashboard) <= PANEL_EVENTS;
}

static bool has_job(const struct dashboard *dashboard)
{
    return dashboard->job && dashboard->screen != SCREEN_PICKER;
}

static bool in_past(const struct dashboard *dashboard)
{
    return has_job(dashboard) && !dashboard->playhead.position.present;
}

static bool travels(const struct dashboard *dashboard)
{
    return in_past(dashboard) || dashboard_replays(dashboard);
}

static bool can_rewind(const struct dashboard *dashboard)
{
    return has_job(dashboard) && !travels(dashboard);
}

static bool can_play(const struct dashboard *dashboard)
{
    return in_past(dashboard) ? !dashboard->playhead.playing
                              : in_job(dashboard) && dashboard->job->finished;
}

static bool can_pause(const struct dashboard *dashboard)
{
    return has_job(dashboard) && !can_play(dashboard);
}

static bool can_return(const struct dashboard *dashboard)
{
    return in_past(dashboard) && !dashboard_replays(dashboard);
}

static bool can_act(const struct dashboard *dashboard)
{
    return has_job(dashboard) && !dashboard->job->finished && !in_past(dashboard);
}

static bool can_thaw(const struct dashboard *dashboard)
{
    return can_act(dashboard) && (text_equal(job_status(dashboard->job), "frozen") ||
                                  dashboard->job->last_action.mark == MARK_FREEZE);
}

static bool can_freeze(const struct dashboard *dashboard)
{
    return can_act(dashboard) && !can_thaw(dashboard);
}

static bool can_detach(const struct dashboard *dashboard)
{
    return can_act(dashboard) && *json_get_text(dashboard->job->summary, "adopted");
}

static bool can_attach(const struct dashboard *dashboard)
{
    return dashboard->screen == SCREEN_OVERVIEW && !travels(dashboard);
}

static const struct binding moving[] = {
    {{KEY_UP, 'k'}, "Previous or next row", browse_rows, -1},
    {{KEY_DOWN, 'j'}, NULL, browse_rows, 1},
    {{KEY_PPAGE, KEY_CONTROL('b')}, "Previous or next page", browse_pages, -1},
    {{KEY_NPAGE, KEY_CONTROL('f')}, NULL, browse_pages, 1},
    {{KEY_HOME, 'g'}, "First or last row", browse_to_end, -1},
    {{KEY_END, 'G'}, NULL, browse_to_end, 1},
    {{'\n'}, "Open the job, or the row in full", browse_open, 0, 1, "Open", can_open},
    {{'\n'}, NULL, browse_open, 0, 1, "Attach", can_pick},
    {{KEY_ESCAPE, KEY_BACKSPACE},
     "Clear a filter, or go back",
     browse_back,
     0,
     1,
     "Back",
     can_go_back},
    {{'\t'}, "Next or previous panel of the job", browse_panels, 1, 6, "Panel", in_job},
    {{KEY_BTAB}, NULL, browse_panels, -1},
    {{'1'}, "That panel of the job", browse_panel, PANEL_PROCESSES},
    {{'2'}, NULL, browse_panel, PANEL_EVENTS},
    {{'3'}, NULL, browse_panel, PANEL_FILES},
    {{'4'}, NULL, browse_panel, PANEL_NETWORK},
    {{'5'}, NULL, browse_panel, PANEL_RULES},
    {{0}},
};

static const struct binding acting[] = {
    {{'x', KEY_F(9)}, "Kill the selected job or process", act_kill, false, 2, "Kill", can_act},
    {{'X'}, "Kill the job, from any panel", act_kill, true},
    {{'f'}, "Freeze or thaw the job", act_freeze, true, 3, "Freeze", can_freeze},
    {{'t'}, NULL, act_freeze, false, 2, "Thaw", can_thaw},
    {{'e'}, "Edit limits, or add a rule", act_set, 0, 3, "Limits", can_act},
    {{'a'}, "Attach to a process of the host", act_pick, 0, 4, "Attach", can_attach},
    {{'d'}, "Detach from an adopted job", act_detach, 0, 3, "Detach", can_detach},
    {{0}},
};

static const struct binding travelling[] = {
    {{' '}, "Pause or play", playhead_toggle, 0, 4, "Pause", can_pause},
    {{' '}, NULL, playhead_toggle, 0, 2, "Play", can_play},
    {{KEY_LEFT, 'h'}, "A second back or on", playhead_step, -1, 3, "Rewind", travels},
    {{KEY_LEFT, 'h'}, NULL, playhead_step, -1, 5, "Rewind", can_rewind},
    {{KEY_RIGHT, 'l'}, NULL, playhead_step, 1, 5, "Forward", in_past},
    {{'H', KEY_SLEFT}, "A tenth of the job back or on", playhead_leap, -1},
    {{'L', KEY_SRIGHT}, NULL, playhead_leap, 1},
    {{','}, "Previous or next event", playhead_step_event, -1},
    {{'.'}, NULL, playhead_step_event, 1, 4, "Step", travels},
    {{'['}, "Previous or next action", playhead_step_action, -1},
    {{']'}, NULL, playhead_step_action, 1, 3, "Action", travels},
    {{'-'}, "Slower or faster", playhead_change_speed, -1},
    {{'+', '='}, NULL, playhead_change_speed, 1, 4, "Faster", travels},
    {{':'}, "Go to a time", playhead_ask, 0, 4, "Go to", travels},
    {{'o'}, "Go to the selected row's time", playhead_visit_row},
    {{'F'}, "Follow the present, then new jobs", browse_follow, 0, 1, "Live", can_return},
    {{0}},
};

static const struct binding looking[] = {
    {{'/', KEY_F(3)}, "Search as you type", browse_search, 0, 5, "Search", has_rows},
    {{'n'}, "Next or previous match", browse_matches, 1},
    {{'N'}, NULL, browse_matches, -1},
    {{'\\', KEY_F(4)}, "Filter as you type", browse_filter, 0, 6, "Filter", has_rows},
    {{'s', KEY_F(6)}, "Sort by the next column", browse_sort, false, 6, "Sort", can_sort},
    {{'r'}, "Reverse the sort", browse_sort, true},
    {{'u'}, "Unfold noise and old processes", toggle_folding, 0, 7, "Unfold", can_unfold},
    {{'i'}, "The job's verdict and weakenings", browse_job_details, 0, 7, "Info", has_job},
    {{'z'}, "Zoom the charts", chart_zoom, 0, 8, "Zoom", in_job},
    {{'m'}, "Maximise the panel", toggle_maximised, 0, 8, "Maximise", in_job},
    {{KEY_CONTROL('l')}, "Redraw", repaint},
    {{'?', KEY_F(1)}, "This help", show_help, 0, 1, "Help"},
    {{'q', 'Q', KEY_F(10)}, "Quit", quit, 0, 1, "Quit"},
    {{0}},
};

const struct binding_group binding_groups[] = {
    {"Move", moving}, {"Act", acting}, {"Time", travelling}, {"View", looking}, {0},
};

const struct binding *binding_find(int key)
{
    for (const struct binding_group *group = binding_groups; key > 0 && group->title; group++)
        for (const struct binding *binding = group->bindings; binding->keys[0]; binding++)
            for (size_t i = 0; i < BINDING_KEYS; i++)
                if (binding->keys[i] == key)
                    return binding;
    return NULL;
}

struct unit_text key_label(int key)
{
    static const struct {
        int key;
        struct unit_text name;
    } names[] = {
        {KEY_UP, {"Up"}},       {KEY_DOWN, {"Down"}},      {KEY_LEFT, {"Left"}},
        {KEY_RIGHT, {"Right"}}, {KEY_SLEFT, {"S-Left"}},   {KEY_SRIGHT, {"S-Right"}},
        {KEY_PPAGE, {"PgUp"}},  {KEY_NPAGE, {"PgDn"}},     {KEY_HOME, {"Home"}},
        {KEY_END, {"End"}},     {KEY_BACKSPACE, {"Bksp"}}, {KEY_ESCAPE, {"Esc"}},
        {KEY_BTAB, {"S-Tab"}},  {'\t', {"Tab"}},           {'\n', {"Enter"}},
        {' ', {"Space"}},
    };
    struct unit_text name;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i].key == key)
            return names[i].name;
    if (key >= KEY_F0)
        text_format(name.text, sizeof(name.text), "F%d", key - KEY_F0);
    else
        text_format(name.text, sizeof(name.text), "%s%c", key < ' ' ? "^" : "",
                    key < ' ' ? key + '@' : key);
    return name;
}
