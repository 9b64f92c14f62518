#include "review/facts.h"

#include "policy/options.h"
#include "util/clock.h"
#include "util/text.h"

/* Everything in a record may come from the job, so each whole line is escaped. */
PRINTF_LIKE(3)
static void add_line(const struct fact_sink *sink, const char *label, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    text_escape_vprintf(&text, format, arguments);
    va_end(arguments);
    sink->take(sink->out, label, buffer_text(&text));
    sink->out->failed |= text.failed;
}

static void add_list(const struct fact_sink *sink, const char *label, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));

        add_line(sink, i == 0 ? label : "", "%s", text ? text : "");
    }
}

static void add_calls(const struct fact_sink *sink, const json_t *calls)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i),
                     *arguments = json_object_get(call, "arguments");
        cleanup_buffer struct buffer text = {0};

        if (json_is_object(arguments))
            json_append(&text, arguments);
        add_line(sink, i == 0 ? "In flight" : "", "from %s on: %s %s",
                 duration_format(json_get_usec(call, "elapsed_seconds")).text,
                 json_get_text(call, "tool"), buffer_text(&text));
    }
}

void facts_of_outcome(const json_t *job, const struct fact_sink *sink)
{
    cleanup_buffer struct buffer command = {0};

    summary_command(job, &command);
    add_line(sink, "Job", "%s (%s)", json_get_text(job, "id"), json_get_text(job, "name"));
    if (*json_get_text(job, "parent"))
        add_line(sink, "Inside", "%s", json_get_text(job, "parent"));
    if (*json_get_text(job, "adopted"))
        add_line(sink, "Adopted", "%s", json_get_text(job, "adopted"));
    add_line(sink, "Command", "%s", buffer_text(&command));
    if (summary_is_finished(job))
        add_line(sink, "Verdict", "%s. %s", summary_status(job), json_get_text(job, "reason"));
    else
        add_line(sink, "State", "%s as process %s", summary_status(job),
                 count_format(json_get_quantity(job, "pid")).text);
    add_line(sink, "Started", "%s", timestamp_local(summary_started_usec(job), false).text);
    add_calls(sink, json_object_get(job, "calls_in_flight"));
}

void facts_of_usage(const json_t *job, const struct fact_sink *sink)
{
    uint64_t memory = json_get_quantity(job, "peak_memory_bytes");
    const json_t *events = json_object_get(job, "events");

    if (summary_is_of_gate(job))
        return;
    add_line(sink, "Time", "%s, with %s of CPU",
             duration_format(json_get_usec(job, "wall_seconds")).text,
             duration_format(json_get_usec(job, "cpu_seconds")).text);
    add_line(sink, "Peak", "%s RSS%s%s%s",
             size_format(json_get_quantity(job, "peak_rss_bytes")).text,
             memory == UNMEASURED ? "" : ", ", memory == UNMEASURED ? "" : size_format(memory).text,
             memory == UNMEASURED ? "" : " charged to the cgroup");
    if (!summary_is_finished(job))
        add_line(sink, "Now", "%s CPU, %s RSS, processes: %s",
                 percent_format(json_get_percent(job, "cpu_percent")).text,
                 size_format(json_get_quantity(job, "rss_bytes")).text,
                 count_format(json_get_quantity(job, "processes")).text);
    if (json_get_quantity(events, "exec") == UNMEASURED) {
        add_line(sink, "Events", "not traced");
        return;
    }

    cleanup_buffer struct buffer counts = {0};
    const char *kind;
    json_t *count;

    json_object_foreach ((json_t *)events, kind, count)
        buffer_printf(&counts, "%s%" JSON_INTEGER_FORMAT " %s", counts.length ? ", " : "",
                      json_integer_value(count), kind);
    add_line(sink, "Events", "%s", buffer_text(&counts));
}

void facts_of_enforcement(const json_t *job, const struct fact_sink *sink)
{
    const json_t *enforced = json_object_get(job, "enforced");
    const json_t *sandbox = json_object_get(job, "sandbox");
    cleanup_buffer struct buffer limits = {0};

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t value = limit_from_json(json_object_get(job, "limits"), limit);

        if (value != UNLIMITED)
            buffer_printf(&limits, "%s%s %s", limits.length ? ", " : "", limit_name(limit),
                          limit_format(limit, value).text);
    }
    add_line(sink, "Limits", "%s", limits.length ? limits.data : "none");
    add_list(sink, "Rules", json_object_get(job, "rules"));
    add_list(sink, "Allowed", json_object_get(job, "allow_exec"));
    add_list(sink, "Network", json_object_get(job, "allow_net"));
    add_list(sink, "May call", json_object_get(job, "allow_tool"));
    if (json_is_object(sandbox))
        add_line(sink, "Sandbox", "%s, net %s", json_get_text(enforced, "isolation"),
                 json_get_text(job, "net"));
    add_list(sink, "Writable", json_object_get(sandbox, "write"));
    add_list(sink, "Shown", json_object_get(sandbox, "read"));
    add_list(sink, "Hidden", json_object_get(sandbox, "hide"));
    add_line(sink, "Enforced", "cgroup %s, trace %s", json_get_text(enforced, "cgroup"),
             json_get_text(enforced, "trace"));
    add_list(sink, "Degraded", json_object_get(enforced, "degraded"));
    if (*json_get_text(job, "digest"))
        add_line(sink, "Digest", "%s", json_get_text(job, "digest"));
    add_line(sink, "Record", "%s", json_get_text(job, "record"));
}
