#include "record/tool_digest.h"

#include "record/mask.h"
#include "util/text.h"

#define TEXT_KEPT_BYTES 4096
#define ARGUMENTS_KEPT_BYTES (64 * KIB)
/* A credential that the cut would split is still seen whole. */
#define OVERLAP_BYTES 512
#define VALUE_COST_BYTES 8
#define KEY_HEADER "PRIVATE KEY-----"

/* A list or an object, and its copy, which is still empty. */
struct branch {
    const json_t *source;
    json_t *copy;
};

struct copier {
    struct tool_digest *digest;
    size_t room_bytes;
    struct branch *branches;
    size_t count, capacity;
};

/* `words` is NULL, or follows a list that may be a command line. Returns whether text was cut. */
static bool add_text(struct tool_digest *digest, const char *text, size_t most, struct mask *words,
                     struct buffer *out)
{
    cleanup_buffer struct buffer start = {0};

    buffer_add(&start, text, strnlen(text, most + OVERLAP_BYTES));

    const char *key = strstr(buffer_text(&start), KEY_HEADER);
    bool whole = !text[start.length];

    if (key && !digest->keeps_secrets) {
        buffer_truncate(&start, (size_t)(key - start.data) + strlen(KEY_HEADER));
        buffer_add_text(&start, MASK);
        digest->masked = true;
    }
    if (digest->keeps_secrets)
        buffer_add_text(out, buffer_text(&start));
    else if (words && whole && !key)
        mask_word(words, text, out);
    else
        mask_text(buffer_text(&start), out);
    digest->masked |= !text_equal(buffer_text(out), buffer_text(&start));
    whole &= out->length <= most;
    text_shorten(out, most);
    return !whole || start.failed || out->failed;
}

static json_t *copy_value(struct copier *copier, const json_t *value, struct mask *words)
{
    cleanup_buffer struct buffer text = {0};

    copier->room_bytes = less(copier->room_bytes, VALUE_COST_BYTES);
    if (json_is_string(value)) {
        const char *given = json_string_value(value);

        /* Readers of the record take no NUL. */
        copier->digest->truncated |= add_text(copier->digest, given, TEXT_KEPT_BYTES, words, &text);
        copier->digest->truncated |= strlen(given) < json_string_length(value);
        copier->room_bytes = less(copier->room_bytes, text.length);
        return json_text(buffer_text(&text));
    }
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref((json_t *)value);
    if (array_reserve(&copier->branches, &copier->capacity, copier->count + 1,
                      sizeof(struct branch)) < 0)
        return NULL;

    json_t *copy = json_is_array(value) ? json_array() : json_object();

    copier->branches[copier->count++] = (struct branch){value, json_incref(copy)};
    return copy;
}

/* Also {"name": "API_KEY", "value": ...}, which is how headers and variables are often listed. */
static bool is_secret(const json_t *object, const char *key, const json_t *value)
{
    if (json_is_boolean(value) || json_is_null(value))
        return false;
    return mask_is_secret_name(key) ||
           (text_equal(key, "value") && (mask_is_secret_name(json_get_text(object, "name")) ||
                                         mask_is_secret_name(json_get_text(object, "key"))));
}

/* ["Authorization", ...], which is how fetch and Python list a header. */
static bool is_secret_pair(const json_t *list)
{
    const char *name = json_string_value(json_array_get(list, 0));

    return json_array_size(list) == 2 && name && *name != '-' && !strpbrk(name, " /.") &&
           mask_is_secret_name(name);
}

static bool copy_branch(struct copier *copier, struct branch branch)
{
    struct tool_digest *digest = copier->digest;
    struct mask words = {0};
    const char *key;
    json_t *value;

    for (size_t i = 0; i < json_array_size(branch.source); i++) {
        bool secret = i == 1 && !digest->keeps_secrets && is_secret_pair(branch.source);

        digest->masked |= secret;
        value = json_array_get(branch.source, i);
        if (copier->room_bytes == 0 ||
            json_array_append_new(branch.copy, secret ? json_string(MASK)
                                                      : copy_value(copier, value, &words)) < 0)
            return false;
    }
    json_object_foreach ((json_t *)branch.source, key, value) {
        bool secret = !digest->keeps_secrets && is_secret(branch.source, key, value);

        digest->masked |= secret;
        copier->room_bytes = less(copier->room_bytes, strlen(key));
        if (copier->room_bytes == 0 ||
            json_object_set_new(branch.copy, key,
                                secret ? json_string(MASK) : copy_value(copier, value, NULL)) < 0)
            return false;
    }
    return true;
}

/* Level by level, so that a bulky argument does not push out the path or the address beside it. */
void tool_digest_arguments(struct tool_digest *digest, const json_t *arguments)
{
    struct copier copier = {digest, ARGUMENTS_KEPT_BYTES};

    digest->arguments = json_is_object(arguments) ? copy_value(&copier, arguments, NULL) : NULL;
    for (size_t i = 0; i < copier.count; i++) {
        if (!copy_branch(&copier, copier.branches[i]))
            digest->truncated = true;
        json_decref(copier.branches[i].copy);
    }
    free(copier.branches);
}

void tool_digest_apply(struct tool_digest *digest, struct event *call)
{
    call->tool.arguments = digest->arguments;
    call->truncated = digest->truncated;
    call->masked = digest->masked;
    if (!call->tool.result)
        return;
    add_text(digest, call->tool.result, TOOL_RESULT_KEPT_BYTES, NULL, &digest->result);
    call->tool.result = buffer_text(&digest->result);
}

void tool_digest_free(struct tool_digest *digest)
{
    json_decref(pointer_take(&digest->arguments));
    buffer_free(&digest->result);
}
