#include "review/export.h"
#include "review/facts.h"
#include "review/overview.h"
#include "util/clock.h"
#include "util/text.h"

#define ITEMS_SHOWN 200
#define ITEMS_UNFOLDED 25
#define PROCESSES_SHOWN 5000
#define COMMAND_SHOWN_BYTES 1000
#define INDENT_MAX 20
#define CHART_STEPS 300
#define CHART_HEIGHT 100

/* The policy is a second line of defence: no text from the job reaches the page unescaped. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content=\"width=device-width\">\n<style>\n"
    ":root{color-scheme:light dark;--line:#8884;--ink:#3b78d8;--alarm:#d9432f}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:72em;margin:2em auto;padding:0 1em}\n"
    "h1{font-size:1.5em}summary,h2{font-size:1.1em;font-weight:600;margin:1.1em 0 .3em}\n"
    "summary{cursor:pointer}.alarm{color:var(--alarm)}\n"
    "table{border-collapse:collapse;width:100%}tr{border-top:1px solid var(--line)}\n"
    "th,td{padding:.15em .7em .15em 0;text-align:left;vertical-align:top;white-space:nowrap}\n"
    "td{font:13px/1.6 ui-monospace,monospace}.aside{opacity:.7;text-align:right}\n"
    ".text{width:100%;white-space:pre-wrap;overflow-wrap:anywhere}\n"
    "figure{margin:1em 0}figure div{display:flex;justify-content:space-between;font-size:13px}\n"
    "svg{display:block;width:100%;height:110px;border:1px solid var(--line)}\n"
    "svg path{fill:var(--ink);opacity:.75}\n"
    "svg line{stroke:var(--alarm);vector-effect:non-scaling-stroke;stroke-width:2}\n"
    ".life{min-width:12em}.life div{height:.8em;margin-top:.4em;min-width:1px;"
    "background:var(--ink)}\n</style>\n";

static void add_text(struct buffer *out, const char *text)
{
    cleanup_buffer struct buffer visible = {0};

    text_escape(&visible, text, strlen(text), ESCAPE_ALL_CONTROLS);
    for (const char *c = buffer_text(&visible); *c; c++) {
        if (strchr("<>&\"'", *c))
            buffer_printf(out, "&#%d;", *c);
        else
            buffer_add(out, c, 1);
    }
    out->failed |= visible.failed;
}

static void add_fact(struct buffer *out, const char *label, const char *text)
{
    buffer_printf(out, "<tr><th>%s<td class=text>", label);
    add_text(out, text);
    buffer_add_text(out, "\n");
}

static void add_facts(struct buffer *out, const char *heading, const json_t *job,
                      void (*list)(const json_t *, const struct fact_sink *))
{
    buffer_printf(out, "<h2>%s</h2>\n<table>\n", heading);
    list(job, &(struct fact_sink){add_fact, out});
    buffer_add_text(out, "</table>\n");
}

static void add_section(struct buffer *out, const json_t *overview, enum section section)
{
    const struct section_spec *spec = &section_specs[section];
    const json_t *found = json_object_get(overview, spec->key);
    const json_t *items = json_object_get(found, "items");
    bool alarming = section < SECTION_COSTLIEST;

    if (json_array_size(items) == 0)
        return;
    buffer_printf(out, "<details id=%s%s><summary%s>%s (%ju)</summary>\n<table>\n", spec->key,
                  alarming || json_array_size(items) <= ITEMS_UNFOLDED ? " open" : "",
                  alarming ? " class=alarm" : "", spec->heading,
                  (uintmax_t)json_get_quantity(found, "count"));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        uint64_t seq = json_get_quantity(item, "seq");

        buffer_add_text(out, "<tr><td class=text>");
        add_text(out, json_get_text(item, "text"));
        if (seq != UNMEASURED)
            buffer_printf(out, "<td class=aside>event %ju at %s", (uintmax_t)seq,
                          duration_format(json_get_usec(item, "elapsed_seconds")).text);
        buffer_add_text(out, "\n");
    }
    if (section_unlisted(found) > 0)
        buffer_printf(out, "<tr><td>and %ju more\n", (uintmax_t)section_unlisted(found));
    buffer_add_text(out, "</table></details>\n");
}

static void add_markers(struct buffer *out, const json_t *overview, enum section section,
                        uint64_t end_usec)
{
    const json_t *items =
        json_object_get(json_object_get(overview, section_specs[section].key), "items");

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        double x = (double)json_get_usec(item, "elapsed_seconds") * CHART_STEPS / (double)end_usec;

        buffer_printf(out, "<line x1=%.1f x2=%.1f y2=%d><title>", x, x, CHART_HEIGHT);
        add_text(out, json_get_text(item, "text"));
        buffer_add_text(out, "</title></line>");
    }
}

static void add_chart(struct buffer *out, const json_t *overview, bool cpu, uint64_t end_usec)
{
    const json_t *steps =
        json_object_get(json_object_get(overview, "chart"), cpu ? "cpu_percent" : "rss_bytes");
    double top = 0;

    if (!json_is_number(json_array_get(steps, 0)))
        return;
    for (size_t i = 0; i < json_array_size(steps); i++)
        top = MAX(top, json_number_value(json_array_get(steps, i)));
    buffer_printf(
        out,
        "<figure><figcaption>%s, sampled at up to %s</figcaption>\n<svg role=img aria-label=\"%s "
        "over time\" viewBox=\"0 0 %d %d\" preserveAspectRatio=none><path d=\"M0 %d",
        cpu ? "CPU" : "RSS",
        cpu ? percent_format((uint64_t)top * 100).text : size_format((uint64_t)top).text,
        cpu ? "CPU" : "RSS", CHART_STEPS, CHART_HEIGHT, CHART_HEIGHT);
    for (size_t i = 0; json_is_number(json_array_get(steps, i)); i++)
        buffer_printf(out, "V%.1fh1",
                      CHART_HEIGHT *
                          (1 - json_number_value(json_array_get(steps, i)) / MAX(top, 1)));
    buffer_printf(out, "V%dz\"></path>", CHART_HEIGHT);
    add_markers(out, overview, SECTION_DENIALS, end_usec);
    add_markers(out, overview, SECTION_ACTIONS, end_usec);
    buffer_printf(out,
                  "</svg>\n<div><span>0s</span><span>%s</span><span>%s</span></div></figure>\n",
                  duration_format(end_usec / 2).text, duration_format(end_usec).text);
}

static void add_process(struct buffer *out, const json_t *process, size_t depth, uint64_t end_usec)
{
    uint64_t start_usec = MIN(json_get_usec(process, "elapsed_seconds"), end_usec);
    uint64_t wall_usec = json_get_usec(process, "wall_seconds");
    cleanup_buffer struct buffer command = {0};
    const json_t *earlier = json_object_get(process, "earlier");

    for (size_t i = 0; i < json_array_size(earlier); i++) {
        words_describe(json_array_get(earlier, i), &command);
        buffer_add_text(&command, ", then ");
    }
    process_add_command(process, &command);
    if (command.length > COMMAND_SHOWN_BYTES) {
        text_shorten(&command, COMMAND_SHOWN_BYTES);
        buffer_add_text(&command, "...");
    }
    buffer_printf(out,
                  "<tr><td>%s<td class=life><div style=\"margin-left:%.1f%%;width:%.1f%%\"></div>"
                  "<td>%s<td>%s<td>%s<td>%s<td class=text style=\"padding-left:%zuem\">",
                  count_format(json_get_quantity(process, "pid")).text,
                  100.0 * (double)start_usec / (double)end_usec,
                  100.0 * (double)MIN(wall_usec, end_usec - start_usec) / (double)end_usec,
                  duration_format(wall_usec).text,
                  duration_format(json_get_usec(process, "cpu_seconds")).text,
                  size_format(json_get_quantity(process, "peak_rss_bytes")).text,
                  process_ending(process).text, MIN(depth - 1, INDENT_MAX));
    add_text(out, buffer_text(&command));
    buffer_add_text(out, "\n");
}

static int add_processes(const struct family *family, struct sink *sink, struct error *error)
{
    size_t depth = 0, total = family->count - 1, shown = MIN(total, PROCESSES_SHOWN);
    uint32_t member = 0;
    int r = 0;

    buffer_printf(&sink->text,
                  "<details id=processes%s><summary>Processes (%zu)</summary>\n<table>\n<tr><th>PID"
                  "<th>Life<th>Time<th>CPU<th>Peak RSS<th>Exit<th>Command\n",
                  total <= ITEMS_SHOWN ? " open" : "", total);
    for (size_t i = 0; r == 0 && i < shown; i++) {
        cleanup_json json_t *process = NULL;

        member = family_next(family, member, &depth);
        r = family_describe(family, member, USEC_NEVER, &process, error);
        if (r < 0)
            break;
        add_process(&sink->text, process, depth, MAX(family->end_usec, 1));
        r = sink_step(sink, i, shown, error);
    }
    if (shown < total)
        buffer_printf(&sink->text, "<tr><td colspan=7>and %zu more, which halter tree lists\n",
                      total - shown);
    buffer_add_text(&sink->text, "</table></details>\n");
    return r;
}

int export_html(const struct family *family, const json_t *job, struct sink *sink,
                struct error *error)
{
    cleanup_json json_t *overview = NULL;
    cleanup_buffer struct buffer title = {0};
    struct buffer *out = &sink->text;
    int r = overview_make(family, job, (struct overview_size){ITEMS_SHOWN, CHART_STEPS}, &overview,
                          error);

    if (r < 0)
        return r;
    add_text(&title, json_get_text(job, "name"));
    buffer_add_text(&title, ": ");
    add_text(&title, summary_status(job));
    buffer_printf(out, "%s<title>%s</title>\n<h1>%s</h1>\n", head, buffer_text(&title),
                  buffer_text(&title));
    add_facts(out, "Outcome", job, facts_of_outcome);
    for (enum section section = 0; section < SECTION_COSTLIEST; section++)
        add_section(out, overview, section);
    add_facts(out, "Usage", job, facts_of_usage);
    add_chart(out, overview, true, MAX(family->end_usec, 1));
    add_chart(out, overview, false, MAX(family->end_usec, 1));
    for (enum section section = SECTION_COSTLIEST; section < SECTION_COUNT; section++)
        add_section(out, overview, section);
    r = add_processes(family, sink, error);
    add_facts(out, "Enforcement", job, facts_of_enforcement);
    buffer_add_text(out, "</html>\n");
    return r;
}
