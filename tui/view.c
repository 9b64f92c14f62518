#include "view.h"

#include "keys.h"
#include "util/text.h"
#include "util/units.h"

#define WIDTH_MIN 40
#define HEIGHT_MIN 8
#define METER_MAX 28
#define SNAPSHOT_LINES 10

struct columns {
    int name;
    int meter;
};

/* The other columns and the gaps take 33; what the meters and the name leave goes to the command.
 */
static struct columns plan_columns(int width)
{
    int spare = MAX(width - 80, 0);

    return (struct columns){.name = MIN(10 + spare / 6, 24),
                            .meter = MIN(18 + spare / 6, METER_MAX)};
}

/* `[|||||    12%/40%]`. With no limit there is nothing to fill, and just the figure. */
static void draw_meter(struct canvas *canvas, int width, uint64_t used, uint64_t limit,
                       struct unit_text (*format)(uint64_t))
{
    char label[80], cells[METER_MAX + 1];
    int inside = width - 2;
    double share =
        used == UNMEASURED || limit == UNMEASURED ? 0 : (double)used / (double)MAX(limit, 1);
    int filled = (int)(MIN(share, 1) * inside + 0.5);
    enum style style = share < 0.7 ? STYLE_GOOD : STYLE_WARNING;

    text_format(label, sizeof(label), "%s", format(used).text);
    if (limit != UNMEASURED)
        text_append(label, sizeof(label), "/%s", format(limit).text);
    text_format(cells, (size_t)inside + 1, "%*s", inside, label);
    for (int i = 0; i < filled && cells[i] == ' '; i++)
        cells[i] = '|';
    text_format(label, sizeof(label), "%.*s", filled, cells);

    canvas_put(canvas, STYLE_FAINT, "[");
    canvas_put(canvas, share < 0.9 ? style : STYLE_BAD, label);
    canvas_put(canvas, STYLE_PLAIN, cells + filled);
    canvas_put(canvas, STYLE_FAINT, "]");
}

static enum style status_style(const json_t *job)
{
    if (!summary_is_finished(job))
        return text_equal(summary_status(job), "frozen") ? STYLE_WARNING : STYLE_GOOD;
    return text_equal(summary_status(job), "ok") ? STYLE_PLAIN : STYLE_BAD;
}

static void draw_field(struct canvas *canvas, enum style style, int width, const char *text)
{
    canvas_cell(canvas, style, width, text);
    canvas_put(canvas, style, " ");
}

/* Use is drawn against the first thing that it would meet: a limit, or a rule's threshold. */
static void draw_job(struct canvas *canvas, const json_t *job, bool selected)
{
    struct columns columns = plan_columns(canvas->width);
    const json_t *limits = json_object_get(job, "limits");
    const json_t *thresholds = json_object_get(job, "thresholds");
    enum style style = selected ? STYLE_STRONG : STYLE_PLAIN;
    cleanup_buffer struct buffer command = {0};

    canvas_put(canvas, style, selected ? ">" : " ");
    draw_field(canvas, style, JOB_ID_LENGTH, json_get_text(job, "id"));
    draw_field(canvas, style, columns.name, json_get_text(job, "name"));
    draw_field(canvas, status_style(job), 8, summary_status(job));
    draw_meter(canvas, columns.meter, json_get_percent(job, "cpu_percent"),
               MIN(json_get_percent(limits, "cpu"), json_get_percent(thresholds, "cpu")),
               percent_format);
    canvas_put(canvas, style, " ");
    draw_meter(canvas, columns.meter, json_get_quantity(job, "rss_bytes"),
               MIN(json_get_quantity(limits, "memory"), json_get_quantity(thresholds, "rss")),
               size_format);
    draw_field(canvas, style, -6, count_format(json_get_quantity(job, "processes")).text);
    draw_field(canvas, style, -6, clock_format(json_get_usec(job, "wall_seconds")).text);
    summary_command(job, &command);
    canvas_put(canvas, STYLE_FAINT, buffer_text(&command));
    canvas_end_line(canvas, STYLE_PLAIN);
}

static void draw_jobs(struct canvas *canvas, const struct model *model, size_t room)
{
    struct columns columns = plan_columns(canvas->width);
    size_t first = model->selected < room ? 0 : model->selected - room + 1;

    draw_field(canvas, STYLE_HEADING, JOB_ID_LENGTH + 1, " ID");
    draw_field(canvas, STYLE_HEADING, columns.name, "NAME");
    draw_field(canvas, STYLE_HEADING, 8, "STATUS");
    draw_field(canvas, STYLE_HEADING, columns.meter, "CPU/LIMIT");
    canvas_cell(canvas, STYLE_HEADING, columns.meter, "RSS/LIMIT");
    draw_field(canvas, STYLE_HEADING, -6, "PROCS");
    draw_field(canvas, STYLE_HEADING, -6, "TIME");
    if (canvas->width - canvas->column >= (int)strlen("COMMAND"))
        canvas_put(canvas, STYLE_HEADING, "COMMAND");
    canvas_end_line(canvas, STYLE_HEADING);
    for (size_t i = first; i < model->job_count && i < first + room; i++)
        draw_job(canvas, model->jobs[i].summary, i == model->selected);
}

static void draw_line(struct canvas *canvas, enum style style, const char *text)
{
    canvas_put(canvas, style, text);
    canvas_end_line(canvas, style);
}

static int by_appetite(const void *a, const void *b)
{
    const struct process_sample *first = a, *second = b;

    if (first->cpu_rate != second->cpu_rate)
        return first->cpu_rate < second->cpu_rate ? 1 : -1;
    if (first->rss_bytes != second->rss_bytes)
        return first->rss_bytes < second->rss_bytes ? 1 : -1;
    return first->pid - second->pid;
}

static void draw_processes(struct canvas *canvas, const struct process_list *list, size_t room)
{
    char line[128];

    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof(*list->items), by_appetite);
    draw_line(canvas, STYLE_HEADING, "     PID    PPID     CPU     RSS THREADS  PROCESS");
    for (size_t i = 0; i < MIN(list->count, room); i++) {
        const struct process_sample *process = &list->items[i];

        text_format(line, sizeof(line), " %7d %7d %7s %7s %7s  %s", process->pid, process->ppid,
                    percent_format(process->cpu_rate).text, size_format(process->rss_bytes).text,
                    count_format(process->threads).text, process->comm);
        draw_line(canvas, STYLE_PLAIN, line);
    }
}

static enum style feed_style(const struct feed_line *line)
{
    if (line->kind == EVENT_ACTION)
        return STYLE_BAD;
    if (line->kind == EVENT_GAP)
        return STYLE_WARNING;
    if (line->failed)
        return STYLE_FAINT;
    return line->kind == EVENT_EXEC ? STYLE_STRONG : STYLE_PLAIN;
}

static void draw_feed(struct canvas *canvas, const struct model *model, size_t room)
{
    const json_t *enforced = json_object_get(model->jobs[model->selected].summary, "enforced");
    const char *notice = model->trouble.text;

    if (!*notice && text_equal(json_get_text(enforced, "trace"), "none"))
        notice = "This job is not traced. `halter doctor` says how to get tracing.";
    draw_line(canvas, STYLE_HEADING, EVENT_LINE_TITLES);
    if (*notice && room > 0) {
        draw_line(canvas, STYLE_WARNING, notice);
        room--;
    }

    size_t shown = MIN(MIN(model->feed_count, FEED_LINES), room);

    for (size_t i = model->feed_count - shown; i < model->feed_count; i++) {
        const struct feed_line *line = &model->feed[i % FEED_LINES];

        canvas_put(canvas, feed_style(line), buffer_text(&line->text));
        canvas_end_line(canvas, STYLE_PLAIN);
    }
}

static void draw_footer(struct canvas *canvas, const struct model *model)
{
    char position[48];

    canvas->row = canvas->height - 1;
    for (const struct binding *binding = bindings; binding->keys[0]; binding++) {
        if (!binding->label)
            continue;
        canvas_put(canvas, STYLE_HEADING, binding->label);
        canvas_put(canvas, STYLE_PLAIN, " ");
        canvas_put(canvas, STYLE_PLAIN, binding->help);
        canvas_put(canvas, STYLE_PLAIN, "  ");
    }
    text_format(position, sizeof(position), "job %zu of %zu", model->selected + 1,
                model->job_count);
    if (model->job_count > 0)
        canvas_cell(canvas, STYLE_FAINT, canvas->column - canvas->width, position);
}

/* The lines that are left for a panel's rows, after its heading and the footer. */
static size_t room_left(const struct canvas *canvas, int share)
{
    if (canvas->text)
        return SNAPSHOT_LINES;
    return (size_t)MAX((canvas->height - canvas->row - 2) / share, 1);
}

void view_draw(struct canvas *canvas, const struct model *model)
{
    char notice[48];

    if (!canvas->text && (canvas->width < WIDTH_MIN || canvas->height < HEIGHT_MIN)) {
        text_format(notice, sizeof(notice), "Needs %dx%d", WIDTH_MIN, HEIGHT_MIN);
        draw_line(canvas, STYLE_PLAIN, notice);
        return;
    }
    draw_jobs(canvas, model, canvas->text ? model->job_count : room_left(canvas, 3));
    canvas_end_line(canvas, STYLE_PLAIN);
    if (model->job_count == 0) {
        draw_line(canvas, STYLE_PLAIN, " No live jobs. Start one with: halter run -- COMMAND");
    } else {
        draw_processes(canvas, &model->processes, room_left(canvas, 3));
        draw_feed(canvas, model, room_left(canvas, 1));
    }
    if (!canvas->text)
        draw_footer(canvas, model);
}
