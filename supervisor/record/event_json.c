/* The JSON keys of events: those kept as a row's detail, and the whole object. */
#include <inttypes.h>
#include <sys/wait.h>

#include "record/batch.h"
#include "util/clock.h"
#include "util/text.h"
#include "util/units.h"

const char *event_kind_name(enum event_kind kind)
{
    static const char *const names[EVENT_KIND_COUNT] = {
        [EVENT_FORK] = "fork",       [EVENT_EXEC] = "exec",     [EVENT_EXIT] = "exit",
        [EVENT_OPEN] = "open",       [EVENT_DELETE] = "delete", [EVENT_RENAME] = "rename",
        [EVENT_CONNECT] = "connect", [EVENT_TOOL] = "tool",     [EVENT_ACTION] = "action",
        [EVENT_GAP] = "gap",
    };

    return kind < EVENT_KIND_COUNT ? names[kind] : "unknown";
}

static json_t *exec_detail(const struct event *event)
{
    const char *end = event->exec.arguments + event->exec.arguments_length;
    json_t *argv = json_array();

    for (const char *word = event->exec.arguments; word < end; word += strlen(word) + 1)
        json_array_append_new(argv, json_text(word));
    return json_pack("{so so so so* sb}", "argv", argv, "cwd", json_text(event->exec.cwd), "exe",
                     json_text(event->exec.exe), "script",
                     event->exec.script ? json_text(event->exec.script) : NULL, "truncated",
                     event->truncated);
}

static json_t *exit_detail(const struct event *event)
{
    int status = event->exit.status;

    return json_pack(
        "{so so so so}", "exit_code",
        status >= 0 && WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null(),
        "signal", status >= 0 && WIFSIGNALED(status) ? json_integer(WTERMSIG(status)) : json_null(),
        "cpu_seconds", json_seconds(event->exit.cpu_usec), "peak_rss_bytes",
        json_quantity(event->exit.peak_rss_bytes));
}

static json_t *connect_detail(const struct event *event)
{
    const char *call = event->connect.by_send ? "send" : "connect";

    return json_pack("{ss so so so ss}", "protocol", event->connect.protocol, "address",
                     json_text(event->connect.address), "port",
                     event->connect.port < 0 ? json_null() : json_integer(event->connect.port),
                     "host", json_text(event->connect.host), "call",
                     event->connect.listens ? "listen" : call);
}

static json_t *tool_detail(const struct event *event)
{
    const struct tool_place *place = event->tool.place;

    return json_pack(
        "{so so sb so ss? so so so*}", "tool", json_text(event->tool.name), "arguments",
        event->tool.arguments ? json_incref(event->tool.arguments) : json_object(), "allowed",
        !event->error, "rule", json_text(event->tool.rule), "status", event->tool.status,
        "duration_seconds", json_seconds(event->tool.duration_usec), "result",
        json_text(event->tool.result), "folders",
        place ? json_texts(place->folders, place->folder_count) : NULL);
}

static json_t *kind_detail(const struct event *event)
{
    switch (event->kind) {
    case EVENT_EXEC:
        return exec_detail(event);
    case EVENT_EXIT:
        return exit_detail(event);
    case EVENT_RENAME:
        return json_pack("{so so*}", "to", json_text(event->rename.to), "exchange",
                         event->rename.exchange ? json_true() : NULL);
    case EVENT_CONNECT:
        return connect_detail(event);
    case EVENT_TOOL:
        return tool_detail(event);
    case EVENT_ACTION:
        return json_pack("{ss so so}", "action", event->action.action, "rule",
                         json_text(event->action.rule), "reason", json_text(event->action.reason));
    case EVENT_GAP:
        return json_pack("{so so}", "lost", json_quantity(event->gap.lost), "reason",
                         json_text(event->gap.reason));
    default:
        return NULL;
    }
}

json_t *event_detail(const struct event *event)
{
    json_t *detail = kind_detail(event);

    if (!detail && (event->truncated || event->masked || event->found))
        detail = json_object();
    if (event->truncated)
        json_object_set_new(detail, "truncated", json_true());
    if (event->masked)
        json_object_set_new(detail, "masked", json_true());
    if (event->found)
        json_object_set_new(detail, "found", json_true());
    return detail;
}

static void append_text(struct buffer *out, const char *key, const char *text)
{
    const char *end = text;

    buffer_add_text(out, key);
    while (end && *end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    /* Nearly every path and name needs no escaping. */
    if (end && !*end) {
        buffer_add_text(out, "\"");
        buffer_add(out, text, (size_t)(end - text));
        buffer_add_text(out, "\"");
        return;
    }

    cleanup_json json_t *value = json_text(text);

    json_append(out, value);
}

static void append_detail(struct buffer *out, const json_t *detail)
{
    size_t start = out->length;

    /* The object's own braces make way: the first becomes the comma that joins it on. */
    json_append(out, detail);
    if (!out->failed) {
        out->data[start] = ',';
        buffer_truncate(out, out->length - 1);
    }
}

/* Written out directly: building an object for each of a million events takes twice as long. */
void event_append_json(const struct stored_event *event, uint64_t started_wall_usec,
                       struct buffer *out)
{
    enum event_kind kind = event->kind;
    bool has_path =
        kind == EVENT_EXEC || kind == EVENT_OPEN || kind == EVENT_DELETE || kind == EVENT_RENAME;

    buffer_printf(out,
                  "{\"seq\":%" PRIu64 ",\"time\":\"%s\",\"elapsed_seconds\":%" PRIu64 ".%06" PRIu64
                  ",\"kind\":\"%s\"",
                  event->seq, timestamp_format(started_wall_usec + event->time_usec).text,
                  event->time_usec / USEC_PER_SEC, event->time_usec % USEC_PER_SEC,
                  event_kind_name(kind));
    if (event->actor.pid)
        buffer_printf(out, ",\"pid\":%d,\"ppid\":%d", event->actor.pid, event->actor.ppid);
    else
        buffer_add_text(out, ",\"pid\":null,\"ppid\":null");
    append_text(out, ",\"comm\":", event->actor.pid ? event->actor.comm : NULL);
    if (has_path)
        append_text(out, ",\"path\":", event->path);
    if (kind == EVENT_OPEN)
        buffer_add_text(out, event->write ? ",\"access\":\"write\"" : ",\"access\":\"read\"");
    if (kind == EVENT_DELETE)
        buffer_add_text(out, ",\"to\":null");
    if (json_object_size(event->detail) > 0)
        append_detail(out, event->detail);
    if (event->error)
        buffer_printf(out, ",\"errno\":\"%s\"", errno_name(event->error).text);
    else if (!event->unconfirmed && (has_path || kind == EVENT_CONNECT || kind == EVENT_TOOL))
        buffer_add_text(out, ",\"errno\":null");
    buffer_add_text(out, "}");
}
