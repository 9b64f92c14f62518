/* The requests that are under way, and the answers that halter gives in the server's place. */
#include "tool/mcp/internal.h"
#include "util/text.h"

#define FLIGHTS_MAX 10000
#define ID_MAX_BYTES 1024
#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"

bool flight_key(struct json_span id, struct buffer *key)
{
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    bool fits = id.length > 0 && id.length <= ID_MAX_BYTES;
    cleanup_json json_t *value = fits ? json_loadb(id.start, id.length, flags, NULL) : NULL;

    if (fits && !value)
        value = json_loadb(id.start, id.length, flags | JSON_DECODE_INT_AS_REAL, NULL);
    /* A server in JavaScript answers 1.0 with 1. */
    if (json_is_real(value))
        buffer_printf(key, "%.17g", json_real_value(value));
    else if (json_is_integer(value) || json_is_string(value))
        json_append(key, value);
    return key->length > 0 && !key->failed;
}

struct flight *flight_find(struct mcp *proxy, struct json_span id)
{
    cleanup_buffer struct buffer key = {0};
    size_t count = proxy->flight_count > 0 && flight_key(id, &key) ? proxy->flight_count : 0;

    for (size_t i = 0; i < count; i++)
        if (text_equal(proxy->flights[i].key, key.data))
            return &proxy->flights[i];
    return NULL;
}

int flight_admit(struct mcp *proxy, struct json_span id, struct error *error)
{
    cleanup_buffer struct buffer key = {0};

    if (!flight_key(id, &key))
        return error_set(error, -EINVAL, "its id is not a number or a short text");
    /* The answer to one request would be taken for that to the other. */
    if (flight_find(proxy, id))
        return error_set(error, -EEXIST, "its id is that of a request which is still under way");
    if (proxy->flight_count == FLIGHTS_MAX)
        return error_set(error, -EBUSY, "%d requests are under way already", FLIGHTS_MAX);
    return 0;
}

struct flight *flight_add(struct mcp *proxy, struct json_span id)
{
    cleanup_buffer struct buffer key = {0};
    cleanup_free char *written = strndup(id.start, id.length);

    if (!written || !flight_key(id, &key) ||
        array_reserve(&proxy->flights, &proxy->flight_capacity, proxy->flight_count + 1,
                      sizeof(struct flight)) < 0)
        return NULL;
    proxy->flights[proxy->flight_count] =
        (struct flight){pointer_take(&key.data), pointer_take(&written)};
    return &proxy->flights[proxy->flight_count++];
}

void flight_end(struct mcp *proxy, struct flight *flight, const char *status, const char *result)
{
    if (flight->errand)
        proxy->judge->finish(proxy->judge->userdata, flight->errand, status, result);
    free(flight->key);
    free(flight->id);
    proxy->flight_count--;
    memmove(flight, flight + 1,
            (size_t)(proxy->flights + proxy->flight_count - flight) * sizeof(*flight));
}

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
