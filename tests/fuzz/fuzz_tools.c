/*
 * Lines through the MCP proxy: the server's start with '<', and the rest are the client's. The
 * whole is also read as a request to the gate, and by the scanner of JSON.
 */
#include "fuzz.h"

#include <sys/mman.h>

#include "policy/tool.h"
#include "tool/mcp/internal.h"
#include "util/file.h"

struct tribunal {
    struct rules rules;
    json_t *allowed; /* the calls, in order */
    size_t errands;
};

static struct tribunal tribunal;

static bool is_denied(const struct tool_call *call)
{
    struct tool_place place = {fuzz_place.home, call->folders.items, call->folders.count};
    struct event event = {.kind = EVENT_TOOL, .tool = {call->name, call->arguments, &place}};
    cleanup_buffer struct buffer findings = {0};
    bool denied = false;

    consume_event(&event);
    for (size_t i = 0; i < tribunal.rules.count; i++)
        denied |= tool_rule_matches(tribunal.rules.items[i], &event, &findings);
    return denied;
}

static bool hear(void *userdata, struct hearing *hearing)
{
    hearing->allowed = !is_denied(&hearing->call);
    if (hearing->allowed)
        json_array_append_new(tribunal.allowed, json_string(hearing->call.name));
    else
        buffer_add_text(&hearing->refusal, "denied");
    if (hearing->allowed && hearing->awaits_result) {
        hearing->errand = &tribunal;
        tribunal.errands++;
    }
    return true;
}

static void finish(void *userdata, void *errand, const char *status, const char *result)
{
    require(tribunal.errands > 0);
    tribunal.errands--;
}

static bool lists(void *userdata, const char *tool)
{
    return !text_equal(tool, "shell");
}

static void note_fault(void *userdata, const char *sentence)
{
    require(*sentence);
}

static void require_judged(const json_t *message)
{
    if (strcasecmp(json_get_text(message, "method"), "tools/call") != 0)
        return;
    require(json_equal(json_object_get(json_object_get(message, "params"), "name"),
                       json_array_get(tribunal.allowed, 0)));
    json_array_remove(tribunal.allowed, 0);
}

/* The server gets whole messages, and among them just the calls that were allowed. */
static void check_server_side(int fd)
{
    cleanup_buffer struct buffer text = {0};

    require(lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, &text) == 0);
    for (char *rest = text.data; rest && *rest;) {
        const char *line = take_line(&rest);
        cleanup_json json_t *value = require_json(line, strlen(line));

        require_judged(value);
        for (size_t i = 0; i < json_array_size(value); i++)
            require_judged(json_array_get(value, i));
    }
    require(json_array_size(tribunal.allowed) == 0);
}

static void converse(const char *input, size_t size)
{
    static const struct judge judge = {hear, finish, lists, .note_fault = note_fault};
    struct mcp *proxy = calloc(1, sizeof(*proxy));
    cleanup_close int server_fd = memfd_create("server", MFD_CLOEXEC);

    require(proxy);
    *proxy = (struct mcp){&judge, .client = {-1, -1}, .server = {-1, dup(server_fd)}};
    for (const char *end = input + size, *next; input < end; input = next) {
        bool from_server = *input == '<' && input + 1 < end;
        const char *newline = memchr(input, '\n', (size_t)(end - input));

        next = newline ? newline + 1 : end;

        size_t length = (size_t)(next - input) - from_server;
        cleanup_free char *text = copy_exactly(input + from_server, length);

        (from_server ? mcp_pass_down : passage_begin)(proxy, (struct line){text, length});
    }
    check_server_side(server_fd);
    while (proxy->flight_count > 0)
        flight_end(proxy, proxy->flights, "unanswered", NULL);
    require(tribunal.errands == 0);
    mcp_close(proxy, 0);
}

/* The scanner and jansson see the same members. */
static void check_scanner(const char *input, size_t size)
{
    cleanup_free char *text = copy_exactly(input, size);
    struct json_span whole = json_span_trim(text, size);
    cleanup_buffer struct buffer outline = {0};
    cleanup_json json_t *object = NULL;
    struct json_shape shape = {0};
    struct error error = {""};
    const char *key;
    json_t *value;

    json_shape_feed(&shape, text, size, &outline);
    if (!accepted(json_load_strictly(whole, &object, &error), &error))
        return;
    require(shape.depth == 0 && !shape.in_string);
    json_object_foreach (object, key, value) {
        struct json_span span = json_span_get(whole, key);
        cleanup_json json_t *scanned = require_json(span.start, span.length);

        require(json_is_number(value) ? json_is_number(scanned)
                                      : json_typeof(value) == json_typeof(scanned));
        require(!json_is_string(value) || json_equal(value, scanned));
    }
}

/* A nested job passes a call on to the outer one, which must see the same. */
static void check_gate_request(char *input, size_t size)
{
    cleanup_tool_call struct tool_call call = {0};
    cleanup_tool_call struct tool_call again = {0};
    cleanup_buffer struct buffer request = {0};
    struct error error = {""};

    if (!accepted(tool_call_parse_request(&call, &(struct buffer){input, size}, &error), &error))
        return;
    tool_call_make_request(&call, &request);
    require(tool_call_parse_request(&again, &request, &error) == 0);
    require(text_equal(call.name, again.name) && call.folders.count == again.folders.count);
    require(call.arguments ? json_equal(call.arguments, again.arguments) : !again.arguments);
    require(is_denied(&call) == is_denied(&again));
}

void fuzz(char *input, size_t size)
{
    static const char *const texts[] = {
        "deny if tool shell", "deny if tool read path = ~/.ssh/** unless path = **.pub",
        "deny if tool mail to != *@example.com", "deny if tool fetch url != https://example.com/*",
        "deny if tool * sql.query ~ '(?i)drop\\s+table'"};
    struct error error;

    while (tribunal.rules.count < ARRAY_SIZE(texts))
        require(rules_add(&tribunal.rules, texts[tribunal.rules.count], &error) == 0);
    require(rules_resolve(&tribunal.rules, &fuzz_context, &error) == 0);
    tribunal.allowed = tribunal.allowed ? tribunal.allowed : json_array();
    converse(input, size);
    check_scanner(input, size);
    check_gate_request(input, size);
}
