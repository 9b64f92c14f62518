#include <stdarg.h>

#include "cli/cli.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    JSON
};

/* Everything in a record may come from the job, so each whole line is escaped. */
PRINTF_LIKE(3) static void add_line(struct buffer *out, const char *label, const char *format, ...)
{
    cleanup_free char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        text = NULL;
        out->failed = true;
        return;
    }
    buffer_printf(out, "%-10s", label);
    text_escape(out, text, (size_t)length, ESCAPE_ALL_CONTROLS);
    buffer_add_text(out, "\n");
}

static void add_list(struct buffer *out, const char *label, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));

        add_line(out, i == 0 ? label : "", "%s", text ? text : "");
    }
}

static void add_outcome(struct buffer *out, const json_t *job)
{
    cleanup_buffer struct buffer command = {0};

    summary_command(job, &command);
    add_line(out, "Job", "%s (%s)", json_get_text(job, "id"), json_get_text(job, "name"));
    if (*json_get_text(job, "parent"))
        add_line(out, "Inside", "%s", json_get_text(job, "parent"));
    if (*json_get_text(job, "adopted"))
        add_line(out, "Adopted", "%s", json_get_text(job, "adopted"));
    add_line(out, "Command", "%s", buffer_text(&command));
    if (summary_is_finished(job))
        add_line(out, "Verdict", "%s. %s", summary_status(job), json_get_text(job, "reason"));
    else
        add_line(out, "State", "%s as process %s", summary_status(job),
                 count_format(json_get_quantity(job, "pid")).text);
    add_line(out, "Started", "%s", timestamp_local(summary_started_usec(job), false).text);
}

static void add_usage(struct buffer *out, const json_t *job)
{
    uint64_t memory = json_get_quantity(job, "peak_memory_bytes");
    const json_t *events = json_object_get(job, "events");

    add_line(out, "Time", "%s, with %s of CPU",
             duration_format(json_get_usec(job, "wall_seconds")).text,
             duration_format(json_get_usec(job, "cpu_seconds")).text);
    add_line(out, "Peak", "%s RSS%s%s%s",
             size_format(json_get_quantity(job, "peak_rss_bytes")).text,
             memory == UNMEASURED ? "" : ", ", memory == UNMEASURED ? "" : size_format(memory).text,
             memory == UNMEASURED ? "" : " charged to the cgroup");
    if (!summary_is_finished(job))
        add_line(out, "Now", "%s CPU, %s RSS, processes: %s",
                 percent_format(json_get_percent(job, "cpu_percent")).text,
                 size_format(json_get_quantity(job, "rss_bytes")).text,
                 count_format(json_get_quantity(job, "processes")).text);
    if (json_get_quantity(events, "exec") == UNMEASURED) {
        add_line(out, "Events", "not traced");
        return;
    }

    cleanup_buffer struct buffer counts = {0};
    const char *kind;
    json_t *count;

    json_object_foreach ((json_t *)events, kind, count)
        buffer_printf(&counts, "%s%" JSON_INTEGER_FORMAT " %s", counts.length ? ", " : "",
                      json_integer_value(count), kind);
    add_line(out, "Events", "%s", buffer_text(&counts));
}

static void add_enforcement(struct buffer *out, const json_t *job)
{
    const json_t *enforced = json_object_get(job, "enforced");
    cleanup_buffer struct buffer limits = {0};

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t value = limit_from_json(json_object_get(job, "limits"), limit);

        if (value != UNLIMITED)
            buffer_printf(&limits, "%s%s %s", limits.length ? ", " : "", limit_name(limit),
                          limit_format(limit, value).text);
    }
    add_line(out, "Limits", "%s", limits.length ? limits.data : "none");
    add_list(out, "Rules", json_object_get(job, "rules"));
    add_list(out, "Allowed", json_object_get(job, "allow_exec"));
    add_line(out, "Enforced", "cgroup %s, trace %s", json_get_text(enforced, "cgroup"),
             json_get_text(enforced, "trace"));
    add_list(out, "Degraded", json_object_get(enforced, "degraded"));
}

#define ACTIONS_SHOWN 10

struct actions {
    struct buffer *out;
    size_t count;
};

static int add_action(void *userdata, const struct stored_event *event)
{
    struct actions *actions = userdata;

    if (actions->count++ < ACTIONS_SHOWN)
        add_line(actions->out, actions->count == 1 ? "Actions" : "", "at %s: %s",
                 duration_format(event->time_usec).text, json_get_text(event->detail, "reason"));
    return 0;
}

static int add_actions(struct buffer *out, struct record *record, const json_t *job,
                       struct error *error)
{
    struct event_filter filter = {.kinds = 1U << EVENT_ACTION, .until_usec = USEC_NEVER};
    struct actions actions = {out, 0};
    int r = json_get_quantity(job, "actions") == 0
                ? 0
                : record_events(record, &filter, add_action, &actions, error);

    if (actions.count > ACTIONS_SHOWN)
        add_line(out, "", "and %zu more: halter events %s --kind action",
                 actions.count - ACTIONS_SHOWN, json_get_text(job, "id"));
    return r;
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_buffer struct buffer out = {0};
    int r = cli_open_record(arguments->operands.items[0], &record, error);

    if (r == 0)
        r = record_summary(record, &job, error);
    if (r < 0)
        return r;
    if (arguments->flags[JSON])
        return cli_print_json(job, error);
    add_outcome(&out, job);
    add_usage(&out, job);
    add_enforcement(&out, job);
    r = add_actions(&out, record, job, error);
    add_line(&out, "Record", "%s", json_get_text(job, "record"));
    return r < 0 ? r : cli_print(&out, error);
}

const struct command command_show = {
    .name = "show",
    .usage = "JOB [--json]",
    .summary = "Say how a job ended, what it used and what was enforced",
    .example = "halter show last",
    .flags = {[JSON] = {"json", NULL, "the result object"}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
