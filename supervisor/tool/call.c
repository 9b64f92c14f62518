#include "tool/call.h"

#include <limits.h>

#include "util/text.h"

#define NAME_MAX_BYTES 255

/* A server that trims a name, or stops at a NUL, would run another tool than the one judged. */
static bool is_plain(const json_t *name)
{
    const char *text = json_string_value(name);
    size_t length = json_string_length(name);

    if (length == 0 || length > NAME_MAX_BYTES || strlen(text) < length)
        return false;
    return text_is_printable(text) && *text != ' ' && text[length - 1] != ' ';
}

int tool_call_take(struct tool_call *call, json_t *holder, const char *name_key,
                   const char *arguments_key, struct error *error)
{
    const json_t *name = json_object_get(holder, name_key);
    json_t *arguments = json_object_get(holder, arguments_key);
    int r = json_check_keys(holder, (const char *[]){name_key, arguments_key, NULL}, error);

    if (r < 0)
        return r;
    if (!json_is_string(name))
        return error_set(error, -EINVAL, "it has no text for '%s'", name_key);
    if (!is_plain(name))
        return error_set(error, -EINVAL,
                         "a tool's name has 1 to %d bytes, with no control character and no space "
                         "at either end",
                         NAME_MAX_BYTES);
    if (arguments && !json_is_null(arguments) && !json_is_object(arguments))
        return error_set(error, -EINVAL, "its '%s' is not an object", arguments_key);
    call->holder = json_incref(holder);
    call->name = json_string_value(name);
    call->arguments = json_is_object(arguments) ? arguments : NULL;
    return 0;
}

int tool_call_add_folder(struct strings *folders, const char *folder)
{
    bool fit = folder && *folder == '/' && strnlen(folder, PATH_MAX) < PATH_MAX;

    return fit && folders->count < TOOL_FOLDERS_MAX && !strings_contain(folders, folder)
               ? strings_add(folders, folder)
               : 0;
}

void tool_call_free(struct tool_call *call)
{
    json_decref(call->holder);
    strings_free(&call->folders);
    *call = (struct tool_call){0};
}

void tool_call_begin_request(const struct strings *folders, struct buffer *request)
{
    for (size_t i = 0; i < folders->count; i++)
        buffer_add(request, folders->items[i], strlen(folders->items[i]) + 1);
    buffer_add(request, "", 1);
}

void tool_call_make_request(const struct tool_call *call, struct buffer *request)
{
    cleanup_json json_t *object =
        json_pack("{ss sO?}", "tool_name", call->name, "tool_input", call->arguments);
    /* Not json_append, which rounds. */
    cleanup_free char *text = json_dumps(object, JSON_COMPACT);

    tool_call_begin_request(&call->folders, request);
    buffer_add_text(request, text ? text : "");
    request->failed |= !text;
}

static int parse_request(struct tool_call *call, const struct buffer *request, struct error *error)
{
    const char *at = buffer_text(request), *end = at + request->length;
    cleanup_json json_t *object = NULL;

    for (; at < end && *at; at += strnlen(at, (size_t)(end - at - 1)) + 1)
        if (tool_call_add_folder(&call->folders, at) < 0)
            return error_memory(error);
    at += at < end;
    if ((size_t)(end - at) > STRICT_MAX_BYTES)
        return json_refuse_size(error);

    int r = json_load_strictly(json_span_trim(at, (size_t)(end - at)), &object, error);

    if (r == 0)
        r = tool_call_take(call, object, "tool_name", "tool_input", error);
    if (r < 0 || *json_get_text(object, "cwd") != '/')
        return r;
    strings_free(&call->folders);
    return tool_call_add_folder(&call->folders, json_get_text(object, "cwd")) < 0
               ? error_memory(error)
               : 0;
}

int tool_call_parse_request(struct tool_call *call, const struct buffer *request,
                            struct error *error)
{
    int r = request->failed ? error_memory(error) : parse_request(call, request, error);

    return r < 0 ? error_set(error, r,
                             "The call was refused: %s. A call is {\"tool_name\": \"...\", "
                             "\"tool_input\": {...}}.",
                             error->text)
                 : 0;
}
