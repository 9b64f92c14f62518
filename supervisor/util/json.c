#include "util/json.h"

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

json_t *json_bytes(const char *bytes, size_t length)
{
    cleanup_buffer struct buffer text = {0};

    if (!bytes)
        return json_null();
    text_encode(&text, bytes, length);
    return text.failed ? NULL : json_stringn_nocheck(buffer_text(&text), text.length);
}

json_t *json_text(const char *text)
{
    return json_bytes(text, text ? strlen(text) : 0);
}

json_t *json_stored(const char *text, size_t length)
{
    cleanup_buffer struct buffer bytes = {0};

    text_decode(&bytes, text, length);
    return bytes.failed ? NULL : json_bytes(buffer_text(&bytes), bytes.length);
}

json_t *json_texts(char *const *texts, size_t count)
{
    cleanup_json json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, json_text(texts[i])) < 0)
            return NULL;
    return pointer_take(&array);
}

json_t *json_quantity(uint64_t value)
{
    return value == UNMEASURED ? json_null() : json_integer((json_int_t)value);
}

json_t *json_seconds(uint64_t usec)
{
    return usec == UNMEASURED ? json_null() : json_real(usec_to_seconds(usec));
}

json_t *json_percent(uint64_t hundredths)
{
    return hundredths == UNMEASURED ? json_null() : json_real((double)hundredths / 100);
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

const char *json_to_bytes(const json_t *text, struct buffer *out)
{
    if (!json_is_string(text))
        return NULL;
    buffer_clear(out);
    text_decode(out, json_string_value(text), json_string_length(text));
    return buffer_text(out);
}

const char *json_get_bytes(const json_t *object, const char *key, struct buffer *out)
{
    return json_to_bytes(json_object_get(object, key), out);
}

static uint64_t get_scaled(const json_t *object, const char *key, double scale)
{
    const json_t *number = json_object_get(object, key);
    double value = json_number_value(number) * scale;

    return json_is_number(number) && value >= 0 && value < 9e18 ? (uint64_t)(value + 0.5)
                                                                : UNMEASURED;
}

uint64_t json_get_quantity(const json_t *object, const char *key)
{
    return get_scaled(object, key, 1);
}

uint64_t json_get_usec(const json_t *object, const char *key)
{
    return get_scaled(object, key, (double)USEC_PER_SEC);
}

uint64_t json_get_percent(const json_t *object, const char *key)
{
    return get_scaled(object, key, 100);
}

/* jansson escapes the C0 controls, but passes DEL and the C1 controls, U+0080 to U+009F. */
static int append_piece(const char *piece, size_t length, void *out)
{
    const unsigned char *bytes = (const unsigned char *)piece;
    size_t copied = 0;

    for (size_t i = 0; i < length; i++) {
        bool c1 = bytes[i] == 0xC2 && i + 1 < length && bytes[i + 1] <= 0x9F;

        if (!c1 && bytes[i] != 0x7F)
            continue;
        buffer_add(out, piece + copied, i - copied);
        i += c1;
        buffer_printf(out, "\\u%04x", bytes[i]);
        copied = i + 1;
    }
    buffer_add(out, piece + copied, length - copied);
    return 0;
}

void json_append(struct buffer *out, const json_t *value)
{
    /* Fifteen digits print 0.1 as 0.1, and still hold years to the microsecond. */
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);

    if (json_dump_callback(value, append_piece, out, flags) < 0)
        out->failed = true;
}

int json_write_line(int fd, const json_t *value)
{
    cleanup_buffer struct buffer line = {0};

    json_append(&line, value);
    buffer_add_text(&line, "\n");
    return line.failed ? -ENOMEM : fd_write_all(fd, line.data, line.length);
}
