#include "util/error.h"

#include <stdarg.h>
#include <string.h>

#include "util/text.h"

#define KEPT_START_BYTES 300
#define KEPT_END_BYTES 700

/* A sentence that quotes a long value loses its middle, since the cause comes after the value. */
static void abridge(struct error *error, struct buffer *whole)
{
    const char *end = whole->data + whole->length - KEPT_END_BYTES;

    while (((unsigned char)*end & 0xC0) == 0x80)
        end++;
    text_shorten(whole, KEPT_START_BYTES);
    text_format(error->text, sizeof(error->text), "%s...%s", whole->data, end);
}

/* Formatted aside, since an argument may be the old sentence. `cause` may be "". */
__attribute__((format(printf, 3, 0))) static void compose(struct error *error, const char *cause,
                                                          const char *format, va_list arguments)
{
    cleanup_buffer struct buffer whole = {0};
    struct error fresh;
    va_list again;

    va_copy(again, arguments);

    bool fits = vsnprintf(fresh.text, sizeof(fresh.text), format, arguments) < (int)sizeof(fresh);

    if (!fits || (*cause && !text_append(fresh.text, sizeof(fresh.text), ": %s", cause))) {
        buffer_vprintf(&whole, format, again);
        buffer_printf(&whole, "%s%s", *cause ? ": " : "", cause);
        if (!whole.failed)
            abridge(&fresh, &whole);
    }
    va_end(again);
    *error = fresh;
}

void error_format(struct error *error, int describe, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, describe ? strerror(-describe) : "", format, arguments);
    va_end(arguments);
}

void error_prepend(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    compose(error, error->text, format, arguments);
    va_end(arguments);
}
