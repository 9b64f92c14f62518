/* The answers that halter gives in a peer's place. */
#include "tool/mcp/internal.h"
#include "util/text.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"

/* Takes over `body`. */
static void add_response(struct buffer *out, struct json_span id, const char *member, json_t *body)
{
    cleanup_buffer struct buffer key = {0};

    buffer_add_text(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    json_span_append(out, flight_key(id, &key) ? id : (struct json_span){"null", strlen("null")});
    buffer_printf(out, ",\"%s\":", member);
    json_append(out, body);
    buffer_add_text(out, "}");
    json_decref(body);
}

static json_t *signed_text(const char *sentence)
{
    cleanup_buffer struct buffer text = {0};

    buffer_printf(&text, "halter: %s", sentence);
    return json_text(buffer_text(&text));
}

void rpc_add_error(struct buffer *out, struct json_span id, enum rpc_code code, const char *message)
{
    add_response(out, id, "error",
                 json_pack("{si so}", "code", code, "message", signed_text(message)));
}

/* As the tool's own failure, which a client shows to the model; a protocol error it may not. */
void rpc_add_refusal(struct buffer *out, struct json_span id, const json_t *params,
                     const char *reason)
{
    /* From revision 2026-07-28 on, each request names its revision and each result its type. */
    bool typed = json_object_get(json_object_get(params, "_meta"), VERSION_KEY);

    /* A call that asks for a task can only be answered with one, or with an error. */
    if (json_is_object(json_object_get(params, "task")))
        rpc_add_error(out, id, RPC_INVALID_PARAMS, reason);
    else
        add_response(out, id, "result",
                     json_pack("{ss* s[{ss so}] sb}", "resultType", typed ? "complete" : NULL,
                               "content", "type", "text", "text", signed_text(reason), "isError",
                               true));
}

void rpc_send_error(struct conduit *to, struct json_span id, enum rpc_code code,
                    const char *message)
{
    cleanup_buffer struct buffer line = {0};

    rpc_add_error(&line, id, code, message);
    buffer_add_text(&line, "\n");
    conduit_write(to, line.data, line.failed ? 0 : line.length);
}

void rpc_refuse(struct mcp *proxy, struct conduit *sender, struct json_span message,
                enum rpc_code code, const char *cause)
{
    bool from_client = sender == &proxy->client;
    struct json_span id = json_span_get(message, "id");
    bool is_request = json_span_get(message, "method").start;
    bool is_response =
        id.start && !is_request &&
        (json_span_get(message, "result").start || json_span_get(message, "error").start);
    struct flight *flight = is_response && !from_client ? flight_find(proxy, id) : NULL;
    struct error sentence;

    error_format(&sentence, 0, "A message from the %s was refused: %s.",
                 from_client ? "client" : "server", cause);
    if (is_response)
        rpc_send_error(from_client ? &proxy->server : &proxy->client, id, RPC_INTERNAL_ERROR,
                       sentence.text);
    else if (id.start || (from_client && (!is_request || code == RPC_PARSE_ERROR)))
        rpc_send_error(sender, id, code, sentence.text);
    if (flight)
        flight_end(proxy, flight, "error", sentence.text);
    proxy->judge->note_fault(proxy->judge->userdata, sentence.text);
}
