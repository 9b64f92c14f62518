/*
 * The client's messages. The server gets the very bytes that were judged, and only those that no
 * parser would read in another way.
 */
#include "tool/mcp/internal.h"
#include "util/text.h"
#include "util/url.h"

#define CALL_METHOD "tools/call"

static bool is_batch(const struct passage *passage)
{
    return json_is_array(passage->value);
}

static json_t *current(const struct passage *passage)
{
    return is_batch(passage) ? json_array_get(passage->value, passage->position) : passage->value;
}

static struct buffer *next_item(struct buffer *list)
{
    buffer_add(list, ",", list->length > 0);
    return list;
}

static void pass(struct passage *passage)
{
    if (is_batch(passage))
        json_span_append(next_item(&passage->passed), passage->message);
}

static void refuse(struct mcp *proxy, enum rpc_code code, const char *cause)
{
    struct passage *passage = &proxy->passage;
    struct json_span id = json_span_get(passage->message, "id");
    struct error sentence;

    passage->refuses = true;
    if (!is_batch(passage) || !id.start || !json_object_get(current(passage), "method")) {
        rpc_refuse(proxy, &proxy->client, passage->message, code, cause);
        return;
    }
    error_format(&sentence, 0, "A message from the client was refused: %s.", cause);
    rpc_add_error(next_item(&passage->answers), id, code, sentence.text);
    proxy->judge->note_fault(proxy->judge->userdata, sentence.text);
}

/* So that no server takes "Tools/Call " for what we did not. */
static bool resembles_call(const char *method)
{
    struct json_span bare = json_span_trim(method, strlen(method));

    return json_keys_alike(CALL_METHOD, bare.start, bare.length);
}

static int check_envelope(const json_t *message, struct error *error)
{
    const json_t *method = json_object_get(message, "method");
    const char *name = json_string_value(method);

    if (!json_is_object(message))
        return error_set(error, -EINVAL, "it is not an object");
    if (method && (!name || strlen(name) < json_string_length(method)))
        return error_set(error, -EINVAL, "its method is not a plain text");
    if (name && !text_equal(name, CALL_METHOD) && resembles_call(name))
        return error_set(error, -EINVAL, "its method could be taken for " CALL_METHOD);
    return json_check_keys(message, (const char *[]){"id", "method", "params", NULL}, error);
}

/* A server may start a relative path from any of the client's roots. */
static void note_roots(struct mcp *proxy, const json_t *response)
{
    const json_t *roots = json_object_get(json_object_get(response, "result"), "roots");

    for (size_t i = 0; i < json_array_size(roots); i++) {
        cleanup_buffer struct buffer path = {0};

        if (url_file_path(json_get_text(json_array_get(roots, i), "uri"), &path))
            tool_call_add_folder(&proxy->folders, buffer_text(&path));
    }
}

static void note_cancellation(struct mcp *proxy)
{
    struct json_span params = json_span_get(proxy->passage.message, "params");
    struct flight *flight = flight_find(proxy, json_span_get(params, "requestId"));

    if (flight)
        flight_end(proxy, flight, "cancelled", NULL);
}

/* Returns the request's flight, or NULL if it is a notification or has been refused after all. */
static struct flight *let_through(struct mcp *proxy)
{
    struct passage *passage = &proxy->passage;
    struct json_span id = json_span_get(passage->message, "id");
    struct flight *flight = id.start ? flight_add(proxy, id) : NULL;

    if (id.start && !flight)
        refuse(proxy, RPC_INTERNAL_ERROR, "halter is out of memory");
    else
        pass(passage);
    return flight;
}

static void conclude_hearing(struct mcp *proxy)
{
    struct passage *passage = &proxy->passage;
    struct hearing *hearing = &passage->hearing;
    struct json_span id = json_span_get(passage->message, "id");
    struct flight *flight = hearing->allowed ? let_through(proxy) : NULL;

    if (flight)
        flight->errand = hearing->errand;
    else if (hearing->errand)
        proxy->judge->finish(proxy->judge->userdata, hearing->errand, "unanswered", NULL);
    passage->refuses |= !hearing->allowed;
    if (!hearing->allowed && id.start)
        rpc_add_refusal(next_item(&passage->answers), id, hearing->call.holder,
                        buffer_text(&hearing->refusal));
    hearing_clear(hearing);
}

/* A call with no id is judged like any other: some servers would run it. */
static void take_call(struct mcp *proxy, json_t *message)
{
    struct passage *passage = &proxy->passage;
    struct hearing *hearing = &passage->hearing;
    struct error error;

    *hearing = (struct hearing){
        .awaits_result = json_object_get(message, "id"), .resume = passage_resume, .owner = proxy};

    int r = tool_call_take(&hearing->call, json_object_get(message, "params"), "name", "arguments",
                           &error);

    if (r == 0 && strings_add_all(&hearing->call.folders, &proxy->folders) < 0)
        r = error_memory(&error);
    if (r < 0) {
        hearing_clear(hearing);
        refuse(proxy, RPC_INVALID_PARAMS, error.text);
        return;
    }
    passage->waiting = !proxy->judge->hear(proxy->judge->userdata, hearing);
    if (!passage->waiting)
        conclude_hearing(proxy);
}

static void take_message(struct mcp *proxy)
{
    struct passage *passage = &proxy->passage;
    json_t *message = current(passage);
    const char *method = json_get_text(message, "method");
    bool has_method = json_object_get(message, "method");
    struct json_span id = json_span_get(passage->message, "id");
    struct error error;

    if (check_envelope(message, &error) < 0 ||
        (has_method && id.start && flight_admit(proxy, id, &error) < 0)) {
        refuse(proxy, RPC_INVALID_REQUEST, error.text);
    } else if (proxy->epitaph) {
        passage->refuses = true;
        if (has_method && id.start)
            rpc_add_error(next_item(&passage->answers), id, RPC_SERVER_ERROR, proxy->epitaph);
    } else if (text_equal(method, CALL_METHOD)) {
        take_call(proxy, message);
    } else if (!has_method) {
        note_roots(proxy, message);
        pass(passage);
    } else {
        if (text_equal(method, "notifications/cancelled"))
            note_cancellation(proxy);

        struct flight *flight = let_through(proxy);

        if (flight)
            flight->lists_tools = text_equal(method, "tools/list");
    }
}

static void send_list(struct conduit *to, const struct buffer *items, bool bracketed)
{
    cleanup_buffer struct buffer line = {0};

    if (items->length == 0)
        return;
    buffer_printf(&line, "%s%s%s\n", bracketed ? "[" : "", items->data, bracketed ? "]" : "");
    conduit_write(to, line.data, line.failed || items->failed ? 0 : line.length);
}

static void proceed(struct mcp *proxy)
{
    struct passage *passage = &proxy->passage;
    size_t count = is_batch(passage) ? json_array_size(passage->value) : 1;

    for (; passage->position < count; passage->position++) {
        if (is_batch(passage))
            json_span_next(passage->whole, &passage->message);
        else
            passage->message = passage->whole;
        take_message(proxy);
        if (passage->waiting)
            return;
    }
    if (passage->refuses)
        send_list(&proxy->server, &passage->passed, true);
    else
        conduit_write(&proxy->server, passage->line.text, passage->line.length);
    send_list(&proxy->client, &passage->answers, is_batch(passage));
    passage_clear(passage);
}

void passage_begin(struct mcp *proxy, struct line line)
{
    struct passage *passage = &proxy->passage;
    struct json_span whole = json_span_trim(line.text, line.length);
    struct error error;

    if (whole.length == 0 && !line.oversize)
        return;

    int r = line.oversize ? json_refuse_size(&error)
                          : json_load_strictly(whole, &passage->value, &error);

    /* To JSON it is a space. Python's SDK ends the line there, and would find other messages. */
    if (r == 0 && memchr(whole.start, '\r', whole.length))
        r = error_set(&error, -EINVAL, "it has a carriage return inside it");
    if (r < 0) {
        rpc_refuse(proxy, &proxy->client, whole,
                   r == -EBADMSG ? RPC_PARSE_ERROR : RPC_INVALID_REQUEST, error.text);
        passage_clear(passage);
        return;
    }
    passage->line = line;
    passage->whole = whole;
    proceed(proxy);
}

void passage_resume(void *userdata)
{
    struct mcp *proxy = userdata;

    proxy->passage.waiting = false;
    conclude_hearing(proxy);
    proxy->passage.position++;
    proceed(proxy);
    mcp_pump(proxy);
}

void passage_clear(struct passage *passage)
{
    json_decref(passage->value);
    hearing_clear(&passage->hearing);
    buffer_free(&passage->passed);
    buffer_free(&passage->answers);
    *passage = (struct passage){0};
}
