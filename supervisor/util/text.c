#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>

#define RAW_BYTE_BASE 0xEF00U

const char *text_after(const char *text, const char *prefix)
{
    /* Masking asks a dozen times at each word, and nearly always in vain. */
    if (*prefix && *text != *prefix)
        return NULL;

    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);

    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

void text_lower(char *text)
{
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            *text += 'a' - 'A';
}

bool text_format(char *text, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

bool text_append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size - used;
}

int text_to_number(const char *text, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)*text))
        return -EINVAL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (*end)
        return -EINVAL;
    return errno ? -ERANGE : 0;
}

bool text_to_pid(const char *text, pid_t *pid)
{
    uint64_t number;

    if (text_to_number(text, &number) < 0 || number == 0 || number > INT32_MAX)
        return false;
    *pid = (pid_t)number;
    return true;
}

/* The highest id is the kernel's word for "leave unchanged". */
bool text_to_id(const char *text, uint32_t *id)
{
    uint64_t number;

    if (text_to_number(text, &number) < 0 || number >= UINT32_MAX)
        return false;
    *id = (uint32_t)number;
    return true;
}

int field_find(const char *text, const char *key, uint64_t *number)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';

        const char *rest = text_after(line, key);
        size_t separators = rest ? strspn(rest, " :\t") : 0;
        char *end;

        if (separators == 0)
            continue;
        *number = strtoull(rest + separators, &end, 10);
        return end == rest + separators ? -EINVAL : 0;
    }
    return -ENODATA;
}

bool word_listed(const char *list, const char *word)
{
    static const char separators[] = " ,\n";
    size_t wanted = strlen(word);

    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t length = strcspn(list, separators);

        if (length == wanted && strncmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

/* The length of the valid UTF-8 sequence that starts the text, or 0. */
static size_t utf8_read(const char *text, size_t length, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    uint32_t value = bytes[0];

    *character = value;
    if (value < 0x80)
        return 1;
    if (value < 0xC0 || value >= 0xF8)
        return 0;

    size_t size = 2U + (value >= 0xE0) + (value >= 0xF0);
    if (size > length)
        return 0;
    value &= 0xFFU >> (size + 1);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    if (value < smallest[size] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *character = value;
    return size;
}

static bool stands_for_byte(uint32_t character)
{
    return character >= RAW_BYTE_BASE + 0x80 && character <= RAW_BYTE_BASE + 0xFF;
}

static size_t ascii_span(const char *bytes, size_t length)
{
    size_t span = 0;

    while (span < length && (unsigned char)bytes[span] < 0x80)
        span++;
    return span;
}

void text_encode(struct buffer *out, const char *bytes, size_t length)
{
    size_t copied = 0;

    for (size_t i = ascii_span(bytes, length); i < length;) {
        uint32_t character;
        size_t size = utf8_read(bytes + i, length - i, &character);

        if (size > 0 && !stands_for_byte(character)) {
            i += size;
            continue;
        }

        unsigned byte = (unsigned char)bytes[i];
        char encoded[] = {(char)0xEE, (char)(0xBC | byte >> 6), (char)(0x80 | (byte & 0x3F))};

        buffer_add(out, bytes + copied, i - copied);
        buffer_add(out, encoded, sizeof(encoded));
        copied = ++i;
    }
    buffer_add(out, bytes + copied, length - copied);
}

void text_decode(struct buffer *out, const char *text, size_t length)
{
    size_t copied = 0;

    for (size_t i = 0; i < length;) {
        uint32_t character;
        size_t size = utf8_read(text + i, length - i, &character);

        if (size > 0 && stands_for_byte(character)) {
            char byte = (char)(character - RAW_BYTE_BASE);

            buffer_add(out, text + copied, i - copied);
            buffer_add(out, &byte, 1);
            copied = i + size;
        }
        i += MAX(size, 1);
    }
    buffer_add(out, text + copied, length - copied);
}

/* C1 controls, and the characters that reorder or break a line without showing. */
static bool is_invisible(uint32_t character)
{
    return (character >= 0x80 && character <= 0x9F) || character == 0x061C || character == 0x200E ||
           character == 0x200F || (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

void text_escape(struct buffer *out, const char *text, size_t length, enum escape_mode mode)
{
    size_t copied = 0;

    for (size_t i = 0; i < length;) {
        uint32_t character;
        size_t size = utf8_read(text + i, length - i, &character);
        bool layout = character == '\n' || character == '\t';
        bool is_byte =
            size == 0 || character < 0x20 || character == 0x7F || stands_for_byte(character);

        if ((layout && mode == ESCAPE_KEEP_LINES) || (!is_byte && !is_invisible(character))) {
            i += size;
            continue;
        }
        buffer_add(out, text + copied, i - copied);
        if (layout)
            buffer_add_text(out, character == '\n' ? "\\n" : "\\t");
        else if (is_byte)
            buffer_printf(out, "\\x%02x", character & 0xFF);
        else
            buffer_printf(out, "\\u%04x", character);
        i += MAX(size, 1);
        copied = i;
    }
    buffer_add(out, text + copied, length - copied);
}

bool text_is_printable(const char *text)
{
    cleanup_buffer struct buffer shown = {0};

    text_escape(&shown, text, strlen(text), ESCAPE_ALL_CONTROLS);
    return text_equal(buffer_text(&shown), text);
}

void text_escape_vprintf(struct buffer *out, const char *format, va_list arguments)
{
    cleanup_buffer struct buffer raw = {0};

    buffer_vprintf(&raw, format, arguments);
    text_escape(out, buffer_text(&raw), raw.length, ESCAPE_ALL_CONTROLS);
    out->failed |= raw.failed;
}

void text_shorten(struct buffer *text, size_t most)
{
    while (most > 0 && most < text->length && (text->data[most] & 0xC0) == 0x80)
        most--;
    buffer_truncate(text, most);
}

static bool needs_quotes(const char *word)
{
    for (const unsigned char *c = (const unsigned char *)word; *c; c++)
        if (*c < 0x80 && !isalnum(*c) && !strchr("%+,-./:=@_", *c))
            return true;
    return !*word;
}

void text_quote(struct buffer *out, const char *word)
{
    const char *quote = needs_quotes(word) ? "'" : "";

    buffer_add_text(out, quote);
    for (;;) {
        size_t length = strcspn(word, "'");

        text_escape(out, word, length, ESCAPE_ALL_CONTROLS);
        if (!word[length])
            break;
        buffer_add_text(out, "'\\''");
        word += length + 1;
    }
    buffer_add_text(out, quote);
}
