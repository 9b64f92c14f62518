/*
 * The server's lines. No decision rests on them, so they are not held to any form: the client gets
 * them as they are, but for the tools that it may not call.
 */
#include "tool/mcp/internal.h"
#include "util/text.h"

/* Of JSON, in which a character may take twelve bytes. The record keeps less. */
#define RESULT_READ_BYTES 4096
#define NAME_READ_BYTES 2048

/* A line, as far as it has been rewritten. */
struct revision {
    const char *copied; /* up to here */
    struct buffer text;
};

static bool is_listed(const struct mcp *proxy, struct json_span tool)
{
    cleanup_buffer struct buffer name = {0};

    json_span_text(json_span_get(tool, "name"), NAME_READ_BYTES, &name);
    return proxy->judge->lists(proxy->judge->userdata, buffer_text(&name));
}

/* The cursor stays, so a page that is left empty still leads to the next. */
static void hide_tools(const struct mcp *proxy, struct json_span tools, struct revision *revision)
{
    cleanup_buffer struct buffer kept = {0};
    bool hides = false;

    for (struct json_span tool = {0};
         json_span_opens(tools, '[') && json_span_next(tools, &tool);) {
        if (!is_listed(proxy, tool)) {
            hides = true;
            continue;
        }
        buffer_add(&kept, ",", kept.length > 0);
        json_span_append(&kept, tool);
    }
    if (!hides)
        return;
    buffer_add(&revision->text, revision->copied, (size_t)(tools.start - revision->copied));
    buffer_printf(&revision->text, "[%s]", buffer_text(&kept));
    revision->copied = tools.start + tools.length;
}

static void revise(struct mcp *proxy, struct json_span message, struct revision *revision)
{
    struct json_span tools = json_span_get(json_span_get(message, "result"), "tools");
    const struct flight *flight =
        tools.start ? flight_find(proxy, json_span_get(message, "id")) : NULL;

    /* With no flight, the request was cancelled or the server has spelled its id another way. */
    if (!flight || flight->lists_tools)
        hide_tools(proxy, tools, revision);
}

static void take_start(struct json_span text, struct json_span whole, struct buffer *out)
{
    if (!json_span_text(text, RESULT_READ_BYTES, out))
        buffer_add(out, whole.start, MIN(whole.length, RESULT_READ_BYTES));
}

static struct json_span first_text(struct json_span content)
{
    struct json_span text = {0};

    for (struct json_span block = {0}; !text.start && json_span_next(content, &block);)
        text = json_span_get(block, "text");
    return text;
}

static void note_response(struct mcp *proxy, struct json_span message)
{
    /* The server numbers its own requests, so the same id may be on one of those. */
    struct flight *flight = json_span_get(message, "method").start
                                ? NULL
                                : flight_find(proxy, json_span_get(message, "id"));
    cleanup_buffer struct buffer start = {0};

    if (!flight)
        return;

    struct json_span result = json_span_get(message, "result");
    bool failed = !result.start || json_span_opens(json_span_get(result, "isError"), 't');

    if (result.start) {
        take_start(first_text(json_span_get(result, "content")), result, &start);
    } else {
        struct json_span fault = json_span_get(message, "error");

        take_start(json_span_get(fault, "message"), fault, &start);
    }
    flight_end(proxy, flight, failed ? "error" : "ok", buffer_text(&start));
}

/* Walks the messages of a batch, or the one message that is none. */
static bool next_message(struct json_span whole, struct json_span *message)
{
    if (json_span_opens(whole, '['))
        return json_span_next(whole, message);

    bool first = !message->start;

    *message = whole;
    return first;
}

void mcp_pass_down(struct mcp *proxy, struct line line)
{
    struct json_span whole = json_span_trim(line.text, line.length);
    struct revision revision = {line.text};
    struct error error;

    if (line.oversize) {
        json_refuse_size(&error);
        rpc_refuse(proxy, &proxy->server, whole, RPC_INVALID_REQUEST, error.text);
        return;
    }
    for (struct json_span message = {0}; next_message(whole, &message);)
        revise(proxy, message, &revision);
    conduit_write(&proxy->client, revision.text.data, revision.text.length);
    conduit_write(&proxy->client, revision.copied,
                  (size_t)(line.text + line.length - revision.copied));
    buffer_free(&revision.text);
    /* The server died in the middle of a line, and our errors must not be joined to that. */
    if (line.text[line.length - 1] != '\n' && proxy->flight_count > 0) {
        cleanup_json json_t *complete = json_loadb(line.text, line.length, 0, NULL);

        conduit_write(&proxy->client, "\n", 1);
        if (!complete)
            return;
    }
    /* Only now, so that the client does not wait for the record. */
    for (struct json_span message = {0}; next_message(whole, &message);)
        note_response(proxy, message);
}
