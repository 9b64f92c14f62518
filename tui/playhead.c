/* Moving through time. The present is just the end of what has been recorded. */
#include "keys.h"

#include "util/clock.h"
#include "util/text.h"

#define SPEED_LOG2_LEAST (-6)
#define SPEED_LOG2_MOST 10
#define TIME_FORMS "90s, 1:30, 50%, -10s or +1m"

static struct extent job_extent(const struct job *job)
{
    return (struct extent){job->started_usec, job->started_usec + job->end.time_usec};
}

struct extent playhead_extent(const struct dashboard *dashboard)
{
    const struct roster *roster = &dashboard->roster;
    uint64_t now = clock_wall_usec();
    struct extent extent = {now, now};

    if (dashboard->job && (dashboard->screen == SCREEN_JOB || dashboard_replays(dashboard)))
        return job_extent(dashboard->job);
    for (size_t i = 0; i < roster->count; i++)
        extent.from_usec = MIN(extent.from_usec, roster->jobs[i]->started_usec);
    return extent;
}

uint64_t playhead_wall_usec(const struct dashboard *dashboard)
{
    const struct position *position = &dashboard->playhead.position;
    struct extent extent = playhead_extent(dashboard);

    return position->present ? extent.to_usec
                             : MIN(MAX(position->wall_usec, extent.from_usec), extent.to_usec);
}

static void move(struct dashboard *dashboard, struct position position)
{
    dashboard->playhead.position = position;
    dashboard->playhead.playing &= !position.present;
    dashboard->playhead.moved_usec = clock_now_usec();
}

static void move_within(struct dashboard *dashboard, uint64_t wall_usec)
{
    struct extent extent = playhead_extent(dashboard);

    move(dashboard, (struct position){.present = wall_usec >= extent.to_usec,
                                      .wall_usec = MAX(wall_usec, extent.from_usec)});
}

void playhead_seek(struct dashboard *dashboard, uint64_t wall_usec)
{
    dashboard->lists[PANEL_EVENTS].anchor = ANCHOR_LAST;
    move_within(dashboard, wall_usec);
}

void playhead_visit(struct dashboard *dashboard, struct moment moment)
{
    const struct job *job = dashboard->job;

    dashboard->lists[PANEL_EVENTS].anchor = ANCHOR_LAST;
    dashboard->playhead.playing = false;
    move(dashboard,
         (struct position){false, job->started_usec + moment.time_usec, job->key, moment.seq});
}

void playhead_advance(struct dashboard *dashboard)
{
    const struct playhead *playhead = &dashboard->playhead;
    uint64_t passed = clock_now_usec() - playhead->moved_usec;
    int log2 = playhead->speed_log2;

    if (playhead->playing)
        move_within(dashboard,
                    playhead_wall_usec(dashboard) + (log2 < 0 ? passed >> -log2 : passed << log2));
}

static bool can_move(const struct dashboard *dashboard)
{
    return dashboard->job && dashboard->screen != SCREEN_PICKER;
}

void playhead_toggle(struct dashboard *dashboard, int unused)
{
    struct playhead *playhead = &dashboard->playhead;

    if (!can_move(dashboard))
        return;

    struct extent extent = playhead_extent(dashboard);
    bool at_an_end =
        dashboard->job->over && (dashboard->screen == SCREEN_JOB || dashboard_replays(dashboard));

    if (at_an_end) {
        playhead->playing = true;
        playhead_seek(dashboard, extent.from_usec);
    } else if (playhead->position.present) {
        move(dashboard, (struct position){.wall_usec = extent.to_usec});
    } else {
        playhead->playing = !playhead->playing;
        playhead->moved_usec = clock_now_usec();
    }
}

static void move_by(struct dashboard *dashboard, bool forward, uint64_t usec)
{
    uint64_t at = playhead_wall_usec(dashboard);

    if (can_move(dashboard))
        playhead_seek(dashboard, forward ? at + usec : at - MIN(at, usec));
}

static uint64_t length_usec(const struct dashboard *dashboard)
{
    struct extent extent = playhead_extent(dashboard);

    return extent.to_usec - extent.from_usec;
}

/* A second would cross the whole of a short job. */
void playhead_step(struct dashboard *dashboard, int step)
{
    move_by(dashboard, step > 0, MIN(length_usec(dashboard) / 20 + 1, USEC_PER_SEC));
}

void playhead_leap(struct dashboard *dashboard, int step)
{
    move_by(dashboard, step > 0, length_usec(dashboard) / 10 + 1);
}

void playhead_step_event(struct dashboard *dashboard, int step)
{
    if (!can_move(dashboard))
        return;

    struct job *job = dashboard->job;
    struct moment moment = job->at;
    uint64_t deadline_usec = clock_now_usec() + SLICE_USEC;
    bool moved = false;

    for (int i = 0; i < abs(step) && (i == 0 || clock_now_usec() < deadline_usec); i++)
        moved |= timeline_step(job->timeline, &moment, step > 0, dashboard->unfolded);
    if (moved)
        playhead_visit(dashboard, moment);
    else
        dashboard_say(dashboard, STYLE_PLAIN, "There is no %s event.",
                      step > 0 ? "later" : "earlier");
}

void playhead_step_action(struct dashboard *dashboard, int step)
{
    if (!can_move(dashboard))
        return;

    struct job *job = dashboard->job;
    /* Unless the playhead was put on it, an action that is the latest event lies behind. */
    bool on_event = !job->shown.present && job->shown.key == job->key;
    uint64_t seq = job->at.seq - (step < 0 && on_event && job->at.seq > 0);
    struct past_action action = timeline_find_action(job->timeline, seq, step > 0);

    if (action.mark != MARK_NONE)
        playhead_visit(dashboard, action.moment);
    else
        dashboard_say(dashboard, STYLE_PLAIN, "There is no %s action.",
                      step > 0 ? "later" : "earlier");
}

void playhead_change_speed(struct dashboard *dashboard, int step)
{
    struct playhead *playhead = &dashboard->playhead;

    playhead_advance(dashboard);
    playhead->speed_log2 = MIN(MAX(playhead->speed_log2 + step, SPEED_LOG2_LEAST), SPEED_LOG2_MOST);
    if (playhead->position.present)
        dashboard_say(dashboard, STYLE_PLAIN, "The past will play at %s.",
                      playhead_speed(playhead).text);
}

struct unit_text playhead_speed(const struct playhead *playhead)
{
    struct unit_text speed;

    text_format(speed.text, sizeof(speed.text), "%s%dx", playhead->speed_log2 < 0 ? "1/" : "",
                1 << abs(playhead->speed_log2));
    return speed;
}

void playhead_visit_row(struct dashboard *dashboard, int unused)
{
    const struct list *list = dashboard_list(dashboard);
    struct moment moment = {0};

    if (list->count > 0 && list->panel->moment)
        moment = list->panel->moment(dashboard, list->rows[list->selected]);
    if (moment.seq > 0)
        playhead_visit(dashboard, moment);
    else
        dashboard_say(dashboard, STYLE_PLAIN,
                      "Select an event, a file, a destination or a rule that has fired.");
}

/* A duration, or the screen's own form: minutes and seconds, or hours too, parted by colons. */
static int parse_offset(const char *text, uint64_t *usec, struct error *error)
{
    const char *last = strrchr(text, ':');
    char spelled[128] = "";
    const char *unit = last == strchr(text, ':') ? "m" : "hm";

    for (const char *c = text; *c; c++)
        text_append(spelled, sizeof(spelled), "%c", *c == ':' && *unit ? *unit++ : *c);
    text_append(spelled, sizeof(spelled), "%s", last ? "s" : "");
    return duration_parse(spelled, usec, error);
}

int playhead_go_to(struct dashboard *dashboard, const char *time, struct error *error)
{
    struct extent extent = playhead_extent(dashboard);
    uint64_t at = playhead_wall_usec(dashboard), value;
    bool relative = *time == '+' || *time == '-';

    if (timestamp_parse(time, &value) == 0)
        at = value;
    else if (percent_parse(time, &value, error) == 0)
        at = extent.from_usec + (uint64_t)(MIN(share_of(value, PERCENT_FULL), 1) *
                                           (double)(extent.to_usec - extent.from_usec));
    else if (parse_offset(time + relative, &value, error) < 0)
        return error_set(error, -EINVAL, "'%s' is not a time such as %s", time, TIME_FORMS);
    else if (*time == '-')
        at -= MIN(at, value);
    else
        at = (relative ? at : extent.from_usec) + value;
    dashboard->playhead.playing = false;
    playhead_seek(dashboard, at);
    return 0;
}

static int accept_time(struct dashboard *dashboard, struct error *error)
{
    return *dashboard->dialog.input ? playhead_go_to(dashboard, dashboard->dialog.input, error) : 0;
}

void playhead_ask(struct dashboard *dashboard, int unused)
{
    if (!can_move(dashboard))
        return;

    struct dialog *dialog = dialog_open(dashboard, DIALOG_LINE, "Go to");

    dialog->accept = accept_time;
    buffer_add_text(&dialog->body, TIME_FORMS);
}
