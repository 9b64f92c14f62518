/* Events and summaries in words, for a terminal. */
#include <inttypes.h>

#include "halter/record.h"
#include "util/cell.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

#define TOOL_QUOTED_BYTES 200

static void add_escaped(struct buffer *out, const char *text)
{
    text_escape(out, text, strlen(text), ESCAPE_ALL_CONTROLS);
}

static void add_words(struct buffer *out, const json_t *words, size_t first)
{
    for (size_t i = first; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));

        buffer_add_text(out, i > 0 ? " " : "");
        text_quote(out, word ? word : "");
    }
}

void words_describe(const json_t *words, struct buffer *out)
{
    add_words(out, words, 0);
}

void summary_command(const json_t *summary, struct buffer *out)
{
    add_words(out, json_object_get(summary, "command"), 0);
}

uint64_t summary_started_usec(const json_t *summary)
{
    uint64_t usec;

    return timestamp_parse(json_get_text(summary, "started"), &usec) < 0 ? 0 : usec;
}

const char *summary_status(const json_t *summary)
{
    return json_get_text(summary, summary_is_finished(summary) ? "verdict" : "state");
}

/* The kernel puts a script's interpreter, perhaps an option, and its name before its arguments. */
static void describe_exec(const char *path, const json_t *detail, struct buffer *out)
{
    const json_t *argv = json_object_get(detail, "argv");
    size_t first = 1;

    for (size_t i = 2; i > 0 && json_is_string(json_object_get(detail, "script")); i--) {
        cleanup_buffer struct buffer word = {0};

        json_to_bytes(json_array_get(argv, i), &word);
        if (word.length > 0 && text_equal(path_base(buffer_text(&word)), path_base(path)))
            first = i + 1;
    }
    text_quote(out, path);
    add_words(out, argv, first);
}

static void describe_exit(const json_t *detail, struct buffer *out)
{
    uint64_t signal = json_get_quantity(detail, "signal");
    uint64_t code = json_get_quantity(detail, "exit_code");

    if (signal != UNMEASURED)
        buffer_add_text(out, signal_name((int)signal).text);
    else if (code != UNMEASURED)
        buffer_printf(out, "status %" PRIu64, code);
    else
        buffer_add_text(out, "status unknown");
    if (json_get_usec(detail, "cpu_seconds") != UNMEASURED)
        buffer_printf(out, ", cpu %s, peak rss %s",
                      duration_format(json_get_usec(detail, "cpu_seconds")).text,
                      size_format(json_get_quantity(detail, "peak_rss_bytes")).text);
}

/* By its name if it has one, since the addresses of a name change from one connect to the next. */
void connect_describe(const json_t *detail, struct buffer *out)
{
    const char *host = json_get_text(detail, "host");
    const char *address = *host ? host : json_get_text(detail, "address");
    uint64_t port = json_get_quantity(detail, "port");
    bool bracketed = port != UNMEASURED && strchr(address, ':');

    add_escaped(out, json_get_text(detail, "protocol"));
    buffer_add_text(out, bracketed ? " [" : " ");
    add_escaped(out, address);
    if (port != UNMEASURED)
        buffer_printf(out, "%s:%" PRIu64, bracketed ? "]" : "", port);
}

static void describe_connect(const json_t *detail, struct buffer *out)
{
    const char *host = json_get_text(detail, "host"), *address = json_get_text(detail, "address");

    connect_describe(detail, out);
    if (!*host || !*address || text_equal(host, address))
        return;
    buffer_add_text(out, " (");
    add_escaped(out, address);
    buffer_add_text(out, ")");
}

static void add_brief(struct buffer *out, struct buffer *text)
{
    bool cut = text->length > TOOL_QUOTED_BYTES;

    text_shorten(text, TOOL_QUOTED_BYTES);
    add_escaped(out, buffer_text(text));
    buffer_add_text(out, cut ? "..." : "");
}

static void describe_tool(const json_t *detail, struct buffer *out)
{
    const char *status = json_get_text(detail, "status");
    cleanup_buffer struct buffer arguments = {0};
    cleanup_buffer struct buffer result = {0};

    add_escaped(out, json_get_text(detail, "tool"));
    buffer_add_text(out, " ");
    json_append(&arguments, json_object_get(detail, "arguments"));
    add_brief(out, &arguments);
    if (!*status)
        return;
    buffer_add_text(out, " -> ");
    add_escaped(out, status);
    buffer_printf(out, " in %s", duration_format(json_get_usec(detail, "duration_seconds")).text);
    buffer_add_text(&result, json_get_text(detail, "result"));
    buffer_add_text(out, result.length > 0 ? ": " : "");
    add_brief(out, &result);
}

void event_describe(const struct stored_event *event, struct buffer *out)
{
    const json_t *detail = event->detail;
    const char *path = event->path ? event->path : "?";
    uint64_t lost = json_get_quantity(detail, "lost");

    switch (event->kind) {
    case EVENT_EXEC:
        describe_exec(path, detail, out);
        break;
    case EVENT_EXIT:
        describe_exit(detail, out);
        break;
    case EVENT_OPEN:
    case EVENT_DELETE:
        add_escaped(out, path);
        buffer_add_text(out, event->write ? " (write)" : "");
        break;
    case EVENT_RENAME:
        add_escaped(out, path);
        buffer_add_text(out, json_is_true(json_object_get(detail, "exchange")) ? " <-> " : " -> ");
        add_escaped(out, json_get_text(detail, "to"));
        break;
    case EVENT_CONNECT:
        describe_connect(detail, out);
        break;
    case EVENT_TOOL:
        describe_tool(detail, out);
        break;
    default:
        if (lost != UNMEASURED)
            buffer_printf(out, "%" PRIu64 " lost: ", lost);
        add_escaped(out, json_get_text(detail, "reason"));
    }
    if (json_is_true(json_object_get(detail, "truncated")))
        buffer_add_text(out, " (cut)");
    if (json_is_true(json_object_get(detail, "found")))
        buffer_add_text(out, text_equal(json_get_text(detail, "call"), "listen")
                                 ? " (found listening)"
                                 : " (found)");
    if (event->error)
        buffer_printf(out, " = %s", errno_name(event->error).text);
    if (event->unconfirmed)
        buffer_add_text(out, " = ?");
}

void event_append_line(const struct stored_event *event, struct buffer *out)
{
    buffer_printf(out, "%9.3f %7s ", usec_to_seconds(event->time_usec),
                  count_format(event->actor.pid ? (uint64_t)event->actor.pid : UNMEASURED).text);
    cell_add(out, event->actor.comm, sizeof(event->actor.comm) - 1);
    buffer_printf(out, " %-7s ", event_kind_name(event->kind));
    event_describe(event, out);
}
