/* The top of the screen: where and when we are, and the host's or the job's figures. */
#include "dashboard.h"

#include "margin.h"
#include "util/cell.h"
#include "util/clock.h"
#include "util/text.h"

#define PRESSURE_WIDTH 35
#define METERS_WIDTH_MAX 90

enum style status_style(const struct job *job)
{
    const char *status = job_status(job);

    if (text_equal(status, "running"))
        return STYLE_GOOD;
    if (job->unborn || text_equal(status, "ok") || text_equal(status, "detached"))
        return STYLE_PLAIN;
    return !job->over || text_equal(status, "failed") ? STYLE_WARNING : STYLE_BAD | STYLE_BOLD;
}

static void draw_mode(const struct dashboard *dashboard, struct pen *pen)
{
    const struct playhead *playhead = &dashboard->playhead;
    char text[48];

    if (playhead->position.present) {
        bool ended = dashboard_replays(dashboard) && dashboard->job->finished;

        pen_put_right(pen, (ended ? STYLE_FAINT : STYLE_GOOD) | STYLE_REVERSE | STYLE_BOLD,
                      ended ? " END " : " LIVE ");
        return;
    }
    text_format(text, sizeof(text), " %s %s ", playhead->playing ? "PLAYING" : "PAUSED",
                playhead_speed(playhead).text);
    pen_put_right(pen, STYLE_WARNING | STYLE_REVERSE | STYLE_BOLD, text);
}

/* It is not recorded, so only the present has it, and a pause at what was the present. */
static bool knows_host(const struct dashboard *dashboard)
{
    const struct position *position = &dashboard->playhead.position;
    uint64_t measured_usec = dashboard->host.wall_usec;

    return !dashboard_replays(dashboard) &&
           (position->present || (position->wall_usec >= measured_usec &&
                                  position->wall_usec < measured_usec + 2 * USEC_PER_SEC));
}

static void draw_title(struct dashboard *dashboard)
{
    struct pen pen = pen_at(&dashboard->canvas, dashboard->layout.title, 0);
    const struct job *job = dashboard->job;
    const struct host *host = &dashboard->host;
    uint64_t wall_usec = dashboard_replays(dashboard) || !dashboard->playhead.position.present
                             ? playhead_wall_usec(dashboard)
                             : clock_wall_usec();

    draw_mode(dashboard, &pen);
    if (dashboard->canvas.width >= 76) {
        pen_put_right(&pen, STYLE_PLAIN, " ");
        pen_put_right(&pen, STYLE_FAINT, timestamp_local(wall_usec, false).text);
    }
    pen_put_right(&pen, STYLE_PLAIN, " ");
    pen_put(&pen, STYLE_SELECTED | STYLE_BOLD, " halter ");
    view_add_hit(dashboard, (struct rect){0, 0, pen.x, 1}, TARGET_KEY, KEY_ESCAPE, 0);
    if (dashboard->screen == SCREEN_JOB) {
        struct pen name = pen;

        name.end = MAX(pen.end - (int)strlen(job_status(job)) - JOB_ID_SIZE - 2, pen.x);
        pen_printf(&name, STYLE_BOLD, " %s", job_name(job));
        pen.x = name.x;
        pen_printf(&pen, STYLE_FAINT, " %s  ", job_id(job));
        pen_put(&pen, status_style(job), job_status(job));
    } else if (knows_host(dashboard)) {
        pen_printf(&pen, STYLE_FAINT, " %s core%s, load %.2f %.2f %.2f",
                   count_format(host->cores).text, host->cores == 1 ? "" : "s", host->loads[0],
                   host->loads[1], host->loads[2]);
    }
}

static void draw_host(struct pen pen, const struct host *host)
{
    static const char *const names[PRESSURE_KINDS] = {"cpu", "mem", "io"};
    cleanup_buffer struct buffer memory = {0};
    int room = pen.end - pen.x;
    bool with_pressure = room >= 76;
    int meters = MIN(room - (int)strlen(" CPU  MEM ") - (with_pressure ? PRESSURE_WIDTH : 0),
                     METERS_WIDTH_MAX);

    format_use(&memory, host->used_bytes, host->total_bytes, brief_size);
    pen_put(&pen, STYLE_BOLD, " CPU ");
    draw_meter(pen_cut(&pen, meters / 2 - 2), share_of(host->cpu_rate, PERCENT_FULL),
               brief_percent(host->cpu_rate).text);
    pen_put(&pen, STYLE_BOLD, " MEM ");
    draw_meter(pen_cut(&pen, meters - meters / 2 + 2),
               share_of(host->used_bytes, host->total_bytes), buffer_text(&memory));
    if (!with_pressure)
        return;
    pen_put(&pen, STYLE_BOLD, " PRESSURE");
    for (enum pressure kind = 0; kind < PRESSURE_KINDS; kind++) {
        uint64_t share = host->pressures[kind];
        bool known = share != UNMEASURED;

        pen_printf(&pen, STYLE_FAINT, " %s ", names[kind]);
        pen_put(&pen, known && share >= PERCENT_FULL / 5 ? STYLE_WARNING : STYLE_PLAIN,
                percent_format(known ? (share + 50) / 100 * 100 : share).text);
    }
}

static void draw_fact(struct pen *pen, const char *name, struct unit_text figure)
{
    if (text_equal(figure.text, "-"))
        return;
    pen_printf(pen, STYLE_FAINT, " %s ", name);
    pen_printf(pen, STYLE_PLAIN, "%s ", figure.text);
}

static void draw_facts(struct pen pen, const struct job *job)
{
    const char *adopted = json_get_text(job->summary, "adopted");

    if (job_weakening(job))
        pen_put(&pen, STYLE_WARNING | STYLE_BOLD, " weakened ");
    draw_fact(&pen, "time", brief_duration(job->at.time_usec));
    draw_fact(&pen, "left", clock_format(job_time_left_usec(job)));
    draw_fact(&pen, "cpu",
              brief_duration(job->over ? json_get_usec(job->summary, "cpu_seconds")
                                       : job->reading.cpu_usec));
    draw_fact(&pen, "ev/s", brief_count(job->event_rate));
    if (*adopted)
        pen_printf(&pen, STYLE_FAINT, " adopted %s ", adopted);
    pen_put(&pen, STYLE_FAINT, " $ ");
    pen_put(&pen, STYLE_PLAIN, job->command);
}

/* The one thing that the user most needs to know of the job. */
static enum style describe_news(const struct job *job, struct buffer *out)
{
    const char *weakening = job_weakening(job);
    const struct past_action *action = &job->last_action;
    struct margin margin = margin_nearest(job);

    if (job->over) {
        buffer_add_text(out, json_get_text(job->summary, "reason"));
        return status_style(job);
    }
    if (action->mark != MARK_NONE) {
        buffer_printf(out, "%s %s", moment_format(action->moment.time_usec).text, action->reason);
        return mark_style(action->mark);
    }
    if (weakening) {
        buffer_printf(out, "Weakened: %s", weakening);
        return STYLE_WARNING;
    }
    if (margin.name) {
        buffer_add_text(out, "Nearest stop: ");
        margin_describe(job, &margin, out);
        buffer_add_text(out, ", at ");
        format_use(out, margin.value, margin.bound, margin.format);
    }
    return STYLE_FAINT;
}

static void draw_news(struct canvas *canvas, struct rect rect, const struct job *job)
{
    cleanup_buffer struct buffer news = {0};
    cleanup_buffer struct buffer safe = {0};
    enum style style = describe_news(job, &news);

    rect_cut_left(&rect, 1);
    cell_add_cut(&safe, buffer_text(&news), rect.width * rect.height);
    draw_wrapped(canvas, rect, style, buffer_text(&safe), 0);
}

void banner_draw(struct dashboard *dashboard)
{
    struct canvas *canvas = &dashboard->canvas;
    struct rect rest = dashboard->layout.banner;
    const struct job *job = dashboard->job;
    bool is_open = job && dashboard->screen == SCREEN_JOB;

    draw_title(dashboard);
    if (is_open)
        draw_facts(pen_at(canvas, rect_cut_top(&rest, 1), 0), job);

    struct pen pen = pen_at(canvas, rest, 0);

    if (job && *job_trouble(job))
        pen_printf(&pen, STYLE_BAD, " halter: %s", job_trouble(job));
    else if (is_open)
        draw_news(canvas, rest, job);
    else if (knows_host(dashboard))
        draw_host(pen, &dashboard->host);
    else if (job && dashboard_replays(dashboard))
        pen_printf(&pen, STYLE_FAINT, " %s", json_get_text(job->summary, "record"));
    else
        pen_put(&pen, STYLE_FAINT, " The host's figures are not recorded.");
}
