#include "util/error.h"

#include <stdarg.h>
#include <string.h>

#include "util/text.h"

void error_format(struct error *error, int describe, const char *format, ...)
{
    /* Formatted aside, since an argument may be the old sentence. */
    struct error fresh;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    va_end(arguments);
    if (describe)
        text_append(fresh.text, sizeof(fresh.text), ": %s", strerror(-describe));
    *error = fresh;
}

void error_prepend(struct error *error, const char *format, ...)
{
    struct error fresh;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    va_end(arguments);
    text_append(fresh.text, sizeof(fresh.text), ": %s", error->text);
    *error = fresh;
}
