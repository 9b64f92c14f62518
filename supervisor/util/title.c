#include "util/title.h"

#include <stdarg.h>
#include <string.h>

#include "util/buffer.h"

static char *area;
static size_t area_size;
static struct strings copy;

char **title_init(int argc, char **argv)
{
    for (int i = 0; i < argc; i++)
        if (strings_add(&copy, argv[i]) < 0)
            return NULL;
    if (argc > 0) {
        area = argv[0];
        area_size = (size_t)(argv[argc - 1] - area) + strlen(argv[argc - 1]) + 1;
    }
    return copy.items;
}

void title_set(const char *format, ...)
{
    va_list arguments;

    if (!area)
        return;
    memset(area, 0, area_size);
    va_start(arguments, format);
    vsnprintf(area, area_size, format, arguments);
    va_end(arguments);
}
