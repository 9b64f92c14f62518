#include <langinfo.h>
#include <locale.h>

#include "cli/cli.h"
#include "review/facts.h"
#include "review/overview.h"
#include "util/cell.h"
#include "util/text.h"

enum {
    JSON,
    OVERVIEW
};

#define LABEL_WIDTH 10
#define ITEMS_SHOWN 8
#define COSTS_SHOWN 5
#define CHART_STEPS 48
/* For a command line, of which a pipe would else get up to 64 KiB. */
#define COMMAND_WIDTH_MAX 200

static void add_fact(struct buffer *out, const char *label, const char *text)
{
    buffer_printf(out, "%-*s%s\n", LABEL_WIDTH, label, text);
}

/* Returns the top of its scale, or -1 if there is nothing to draw. */
static double add_chart(struct buffer *out, const char *label, const json_t *steps)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *levels = text_equal(nl_langinfo(CODESET), "UTF-8") ? blocks : plain;
    double top = 0;

    if (!json_is_number(json_array_get(steps, 0)))
        return -1;
    for (size_t i = 0; i < json_array_size(steps); i++)
        top = MAX(top, json_number_value(json_array_get(steps, i)));
    buffer_printf(out, "%-*s", LABEL_WIDTH, label);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        double share = top > 0 ? MAX(json_number_value(step), 0) / top : 0;

        buffer_add_text(out, json_is_number(step) ? levels[(size_t)(share * 7.49)] : " ");
    }
    return top;
}

static void add_charts(struct buffer *out, const json_t *chart)
{
    double cpu = add_chart(out, "CPU", json_object_get(chart, "cpu_percent"));

    if (cpu >= 0)
        buffer_printf(out, " up to %.0f%%\n", cpu);

    double rss = add_chart(out, "RSS", json_object_get(chart, "rss_bytes"));

    if (rss >= 0)
        buffer_printf(out, " up to %s\n", size_format((uint64_t)rss).text);
}

static void add_section(struct buffer *out, const json_t *overview, enum section section,
                        const char *reference)
{
    const struct section_spec *spec = &section_specs[section];
    const json_t *found = json_object_get(overview, spec->key);
    const json_t *items = json_object_get(found, "items");
    bool costs = section == SECTION_COSTLIEST || section == SECTION_PROGRAMS;
    size_t shown = MIN(json_array_size(items), costs ? COSTS_SHOWN : ITEMS_SHOWN);
    int width = MIN(terminal_columns(), COMMAND_WIDTH_MAX) - LABEL_WIDTH;

    for (size_t i = 0; i < shown; i++) {
        const json_t *item = json_array_get(items, i);
        uint64_t seq = json_get_quantity(item, "seq");

        buffer_printf(out, "%-*s", LABEL_WIDTH, i == 0 ? spec->label : "");
        if (costs)
            cell_add_cut(out, json_get_text(item, "text"), MAX(width, LABEL_WIDTH));
        else
            buffer_add_text(out, json_get_text(item, "text"));
        if (seq != UNMEASURED)
            buffer_printf(out, "  [event %ju at %s]", (uintmax_t)seq,
                          duration_format(json_get_usec(item, "elapsed_seconds")).text);
        buffer_add_text(out, "\n");
    }
    if (costs || section_unlisted(found) == 0)
        return;
    buffer_printf(out, "%*sand %ju more: halter %s ", LABEL_WIDTH, "",
                  (uintmax_t)section_unlisted(found), spec->command);
    text_quote(out, reference);
    buffer_printf(out, " %s\n", spec->options);
}

static int print_report(const json_t *job, const json_t *overview, const char *reference,
                        struct error *error)
{
    cleanup_buffer struct buffer out = {0};
    struct fact_sink sink = {add_fact, &out};

    setlocale(LC_CTYPE, "");
    facts_of_outcome(job, &sink);
    for (enum section section = 0; section < SECTION_COSTLIEST; section++)
        add_section(&out, overview, section, reference);
    buffer_add_text(&out, "\n");
    facts_of_usage(job, &sink);
    add_charts(&out, json_object_get(overview, "chart"));
    for (enum section section = SECTION_COSTLIEST; section < SECTION_COUNT; section++)
        add_section(&out, overview, section, reference);
    buffer_add_text(&out, "\n");
    facts_of_enforcement(job, &sink);
    return cli_print(&out, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    const char *reference = arguments->operands.items[0];
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_json json_t *overview = NULL;
    cleanup_family struct family family = {0};
    int r = cli_open_job(reference, &record, &job, error);

    if (r == 0 && arguments->flags[JSON] && !arguments->flags[OVERVIEW])
        return cli_print_json(job, error);
    if (r == 0)
        r = family_load(&family, record, job, error);
    if (r == 0)
        r = overview_make(&family, job, (struct overview_size){ITEMS_SHOWN, CHART_STEPS}, &overview,
                          error);
    if (r < 0)
        return r;
    if (!arguments->flags[JSON])
        return print_report(job, overview,
                            text_equal(reference, "last") ? json_get_text(job, "id") : reference,
                            error);
    return json_object_set(job, "overview", overview) < 0 ? error_memory(error)
                                                          : cli_print_json(job, error);
}

const struct command command_show = {
    .name = "show",
    .usage = "JOB [--json [--overview]]",
    .summary = "Say how a job ended, what it used and did, and what deserves a look",
    .details = "After the verdict come the findings, such as credentials that were read, each with "
               "the number of its first event. The job may still be running.",
    .page = "review",
    .example = "halter show last",
    .flags = {[JSON] = {"json", NULL, "the result object"},
              [OVERVIEW] = {"overview", NULL, "add to that object what the job did"}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
