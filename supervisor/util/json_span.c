#include "util/json_span.h"

#include <ctype.h>

#include "util/json.h"
#include "util/text.h"

#define OUTLINE_MAX_BYTES 4096
/* A character takes up to two escapes of six bytes. */
#define ESCAPED_MAX_BYTES 12

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct json_span json_span_trim(const char *text, size_t length)
{
    for (; length > 0 && is_blank(*text); length--)
        text++;
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    return (struct json_span){text, length};
}

static const char *skip_string(const char *at, const char *end)
{
    for (at++; (at = memchr(at, '"', (size_t)(end - at))); at++) {
        const char *escapes = at;

        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            return at + 1;
    }
    return end;
}

static const char *skip_value(const char *at, const char *end)
{
    size_t depth = 0;

    while (at < end) {
        bool closes = *at == '}' || *at == ']';

        if (depth == 0 && (closes || *at == ',' || *at == ':' || is_blank(*at)))
            break;
        depth += *at == '{' || *at == '[';
        depth -= closes;
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return at;
}

bool json_span_next(struct json_span container, struct json_span *item)
{
    if (!json_span_opens(container, '{') && !json_span_opens(container, '['))
        return false;

    const char *at = item->start ? item->start + item->length : container.start + 1;
    const char *end = container.start + container.length;

    while (at < end && (is_blank(*at) || *at == ',' || *at == ':'))
        at++;
    *item = (struct json_span){at, (size_t)(skip_value(at, end) - at)};
    return item->length > 0;
}

static bool is_key(struct json_span span, const char *key)
{
    size_t length = strlen(key);

    if (!memchr(span.start, '\\', span.length))
        return span.length == length + 2 && memcmp(span.start + 1, key, length) == 0;

    cleanup_json json_t *text = span.length > length * ESCAPED_MAX_BYTES + 2
                                    ? NULL
                                    : json_loadb(span.start, span.length, JSON_DECODE_ANY, NULL);

    return json_is_string(text) && text_equal(json_string_value(text), key);
}

struct json_span json_span_get(struct json_span object, const char *key)
{
    struct json_span found = {0}, item = {0};

    while (json_span_opens(object, '{') && json_span_next(object, &item)) {
        bool wanted = is_key(item, key);

        if (!json_span_next(object, &item))
            break;
        found = wanted ? item : found;
    }
    return found;
}

bool json_span_text(struct json_span string, size_t most, struct buffer *out)
{
    if (!json_span_opens(string, '"') || string.length < 2)
        return false;

    size_t length = MIN(string.length - 2, most);

    /* The cut may have fallen inside a character. */
    for (size_t back = 0; back <= MIN(length, ESCAPED_MAX_BYTES); back++) {
        cleanup_buffer struct buffer quoted = {0};

        buffer_add(&quoted, string.start, 1 + length - back);
        buffer_add_text(&quoted, "\"");

        cleanup_json json_t *text =
            json_loadb(buffer_text(&quoted), quoted.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

        if (text) {
            buffer_add(out, json_string_value(text), json_string_length(text));
            return true;
        }
    }
    return false;
}

void json_span_append(struct buffer *out, struct json_span span)
{
    buffer_add(out, span.start, span.length);
}

void json_shape_feed(struct json_shape *shape, const char *text, size_t length,
                     struct buffer *outline)
{
    for (const char *c = text; c < text + length; c++) {
        size_t before = shape->depth;

        if (shape->escaped)
            shape->escaped = false;
        else if (*c == '"')
            shape->in_string = !shape->in_string;
        else if (shape->in_string)
            shape->escaped = *c == '\\';
        else if (*c == '{' || *c == '[')
            shape->depth++;
        else if (*c == '}' || *c == ']')
            shape->depth -= before > 0;
        shape->deepest = MAX(shape->deepest, shape->depth);
        shape->values += shape->depth > before || (*c == ',' && !shape->in_string);
        if (outline && MIN(before, shape->depth) <= 1 && outline->length < OUTLINE_MAX_BYTES)
            buffer_add(outline, c, 1);
    }
}

/* Returns the next letter that counts, in lower case, or 0 at the end. */
static int take_folded(const char **at, const char *end)
{
    while (*at < end && (**at == '_' || **at == '-'))
        ++*at;
    if (*at == end)
        return 0;

    /* The long s and the Kelvin sign are the two that Unicode folds into ASCII. */
    const char *long_s = text_after(*at, "\u017F"), *kelvin = text_after(*at, "\u212A");

    if (!long_s && !kelvin)
        return tolower((unsigned char)*(*at)++);
    *at = long_s ? long_s : kelvin;
    return long_s ? 's' : 'k';
}

bool json_keys_alike(const char *key, const char *name, size_t name_length)
{
    const char *key_end = key + strlen(key), *name_end = name + name_length;

    for (;;) {
        int letter = take_folded(&key, key_end);

        if (letter != take_folded(&name, name_end))
            return false;
        if (!letter)
            return true;
    }
}
