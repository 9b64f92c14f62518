/* CPU and RSS over time, with the limits drawn in and the actions marked. */
#include "dashboard.h"

#include "util/clock.h"
#include "util/text.h"

#define LABEL_WIDTH 6
#define GUTTER 2

static const uint64_t zooms_usec[] = {0, 60 * USEC_PER_SEC, 600 * USEC_PER_SEC,
                                      3600 * USEC_PER_SEC};

struct chart {
    struct dashboard *dashboard;
    const struct job *job;
    const struct series *series;
    bool cpu;
    struct unit_text (*format)(uint64_t);
    struct rect plot;
    size_t used, cursor; /* how many points the job has reached, and the playhead's */
    uint64_t threshold;  /* of a rule */
    uint64_t peak;
    double top;
};

void chart_zoom(struct dashboard *dashboard, int unused)
{
    dashboard->zoom = (dashboard->zoom + 1) % ARRAY_SIZE(zooms_usec);
    dashboard_say(dashboard, STYLE_PLAIN, "The charts show %s.",
                  dashboard->zoom ? clock_format(zooms_usec[dashboard->zoom]).text
                                  : "the whole job");
}

struct span chart_span(const struct dashboard *dashboard)
{
    const struct job *job = dashboard->job;
    size_t count = (size_t)MAX((dashboard->layout.charts.width - GUTTER) / 2 - LABEL_WIDTH, 1);
    uint64_t least_usec = job->end.time_usec / count + 1;
    uint64_t step_usec = USEC_PER_SEC / 4;

    if (dashboard->zoom) {
        step_usec = zooms_usec[dashboard->zoom] / count;

        /* The playhead is in the middle, as far as the job goes on after it. */
        uint64_t end =
            MIN(job->at.time_usec / step_usec + count / 2, job->end.time_usec / step_usec) + 1;

        return (struct span){(end - MIN(end, count)) * step_usec, step_usec, count};
    }
    if (job->finished)
        return (struct span){0, least_usec, count};
    /* A live job's scale changes in jumps, or the picture would shimmer at each sample. */
    while (step_usec < least_usec)
        step_usec += step_usec / 3;
    return (struct span){0, step_usec, count};
}

static uint64_t value_at(const struct chart *chart, size_t index)
{
    struct point point = series_point(chart->series, index);

    if (index >= chart->used)
        return UNMEASURED;
    return chart->cpu ? point.cpu_rate : point.rss_bytes;
}

static uint64_t limit_now(const struct chart *chart)
{
    return chart->cpu ? json_get_percent(job_limits(chart->job), "cpu")
                      : json_get_quantity(job_limits(chart->job), "memory");
}

static uint64_t limit_at(const struct chart *chart, size_t index)
{
    struct point point = series_point(chart->series, index);

    /* Samples of format 1 do not say. */
    if (!point.has_limits)
        return limit_now(chart);
    return chart->cpu ? point.cpu_limit : point.memory_limit;
}

static uint64_t highest(uint64_t known, uint64_t other)
{
    return other == UNMEASURED ? known : MAX(known, other);
}

/* The highest of all comes to the middle of the top line, where a limit's dashes run. */
static void choose_scale(struct chart *chart)
{
    uint64_t top = highest(chart->cpu ? PERCENT_FULL / 10 : 16 * MIB, chart->threshold);

    for (size_t i = 0; i < chart->series->span.count; i++) {
        top = highest(highest(top, limit_at(chart, i)), value_at(chart, i));
        if (i <= chart->cursor)
            chart->peak = highest(chart->peak, value_at(chart, i));
    }
    chart->top = (double)top;
    /* The result also knows of peaks between samples. */
    if (!chart->cpu && chart->job->over && chart->series->span.from_usec == 0)
        chart->peak =
            highest(chart->peak, json_get_quantity(chart->job->summary, "peak_rss_bytes"));
}

static int eighths_of(const struct chart *chart, uint64_t value)
{
    return (int)(MIN((double)value / chart->top, 1) * (chart->plot.height * 8 - 4) + 0.5);
}

/* Counted from the bottom; -1 for none. */
static int level_of(const struct chart *chart, uint64_t value)
{
    return value == UNMEASURED ? -1 : eighths_of(chart, value) / 8;
}

static void draw_column(const struct chart *chart, size_t index)
{
    struct canvas *canvas = &chart->dashboard->canvas;
    uint64_t value = value_at(chart, index), limit = limit_at(chart, index);
    uint64_t bound = MIN(limit, chart->threshold);
    int eighths = value == UNMEASURED ? 0 : MAX(eighths_of(chart, value), 1);
    enum style style = bound == UNMEASURED ? STYLE_ACCENT : share_style(share_of(value, bound));

    for (int level = 0; level < chart->plot.height; level++, eighths -= 8) {
        struct pen pen = pen_at(canvas, chart->plot, chart->plot.height - 1 - level);

        pen_cut(&pen, (int)index);
        if (eighths > 0)
            pen_put(&pen, index > chart->cursor ? STYLE_FAINT : style, bar_glyph(canvas, eighths));
        else if (index == chart->cursor && !chart->job->shown.present)
            pen_put(&pen, STYLE_PLAIN, glyph(canvas, "│", "|"));
        else if (level == level_of(chart, limit))
            pen_put(&pen, STYLE_BAD, glyph(canvas, "─", "-"));
        else if (level == level_of(chart, chart->threshold))
            pen_put(&pen, STYLE_WARNING, glyph(canvas, "╌", "~"));
    }
}

static void draw_label(const struct chart *chart, struct rect labels, enum style style,
                       uint64_t value)
{
    struct pen pen = pen_at(&chart->dashboard->canvas, labels,
                            value == UNMEASURED ? -1 : labels.height - 1 - level_of(chart, value));

    pen_printf(&pen, style, "%*s", LABEL_WIDTH - 1, chart->format(value).text);
}

static void draw_title(const struct chart *chart, struct pen pen)
{
    const struct job *job = chart->job;
    uint64_t now = chart->cpu ? job->reading.cpu_rate : job->reading.rss_bytes;
    uint64_t limit = limit_now(chart);

    pen_put(&pen, STYLE_BOLD, chart->cpu ? " CPU " : " RSS ");
    if (!job->over)
        pen_printf(&pen, STYLE_PLAIN, "%s ", chart->format(now).text);
    if (limit != UNMEASURED)
        pen_printf(&pen, STYLE_BAD, " limit %s ", chart->format(limit).text);
    if (chart->threshold != UNMEASURED)
        pen_printf(&pen, STYLE_WARNING, " rule %s ", chart->format(chart->threshold).text);
    if (pen.end - pen.x > 12)
        pen_printf(&pen, STYLE_FAINT, " peak %s ", chart->format(chart->peak).text);
    draw_rule(pen);
}

static void draw_axis(const struct chart *chart, struct rect axis)
{
    static const char *const letters[] = {
        [MARK_RELIEF] = "+", [MARK_WARN] = "W", [MARK_THROTTLE] = "T",
        [MARK_FREEZE] = "F", [MARK_DENY] = "D", [MARK_KILL] = "K"};
    struct canvas *canvas = &chart->dashboard->canvas;
    const struct span *span = &chart->series->span;
    uint64_t to_usec = span->from_usec + span->step_usec * span->count;
    struct pen pen = pen_at(canvas, axis, 0);

    pen_printf(&pen, STYLE_FAINT, "%*s ", LABEL_WIDTH - 1, brief_duration(span->from_usec).text);

    /* An action matters more than a label that it would run into. */
    struct unit_text end = brief_duration(to_usec);
    bool is_free = true;

    for (size_t i = span->count - MIN(span->count, strlen(end.text) + 1); i < span->count; i++)
        is_free &= series_point(chart->series, i).mark == MARK_NONE;
    pen_put_right(&pen, STYLE_FAINT, is_free ? end.text : "");
    for (size_t i = 0; i < span->count; i++) {
        enum mark mark = series_point(chart->series, i).mark;

        if (mark == MARK_NONE)
            pen_put(&pen, STYLE_FAINT, glyph(canvas, "·", "."));
        else
            pen_put(&pen, mark_style(mark) | STYLE_BOLD | STYLE_REVERSE, letters[mark]);
    }
}

static size_t index_at(const struct span *span, uint64_t time_usec)
{
    return (time_usec - MIN(time_usec, span->from_usec)) / MAX(span->step_usec, 1);
}

static void draw_chart(struct dashboard *dashboard, struct rect rect, bool cpu)
{
    const struct job *job = dashboard->job;
    const struct span *span = &dashboard->detail.chart.span;
    const json_t *thresholds = json_object_get(job->summary, "thresholds");
    struct rect title = rect_cut_top(&rect, 1), axis = rect_cut_bottom(&rect, 1);
    struct rect labels = rect_cut_left(&rect, LABEL_WIDTH);
    struct chart chart = {
        .dashboard = dashboard,
        .job = job,
        .series = &dashboard->detail.chart,
        .cpu = cpu,
        .format = cpu ? brief_percent : brief_size,
        .plot = rect,
        .used = index_at(span, job->end.time_usec) + 1,
        .cursor = index_at(span, job->at.time_usec),
        .threshold =
            cpu ? json_get_percent(thresholds, "cpu") : json_get_quantity(thresholds, "rss"),
    };
    uint64_t from_usec = job->started_usec + span->from_usec;

    /* The rest of the samples are still being read. */
    if (dashboard->detail.charting)
        chart.used = MIN(chart.used, chart.series->filled);
    choose_scale(&chart);
    draw_title(&chart, pen_at(&dashboard->canvas, title, 0));
    for (size_t i = 0; i < span->count; i++)
        draw_column(&chart, i);
    draw_label(&chart, labels, STYLE_FAINT, 0);
    draw_label(&chart, labels, STYLE_FAINT, (uint64_t)MIN(chart.top, 9e18));
    draw_label(&chart, labels, STYLE_WARNING, chart.threshold);
    draw_label(&chart, labels, STYLE_BAD, limit_now(&chart));
    draw_axis(&chart, axis);
    rect.height++;
    view_add_hit(dashboard, rect, TARGET_TIME, from_usec + span->step_usec - 1,
                 from_usec + span->step_usec * span->count - 1);
}

void charts_draw(struct dashboard *dashboard)
{
    struct rect rest = dashboard->layout.charts;
    int width = (rest.width - GUTTER) / 2;

    draw_chart(dashboard, rect_cut_left(&rest, width), true);
    rect_cut_left(&rest, GUTTER);
    draw_chart(dashboard, rect_cut_left(&rest, width), false);
}
