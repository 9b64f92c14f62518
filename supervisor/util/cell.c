#include "util/cell.h"

#include <sys/ioctl.h>
#include <wchar.h>

#include "util/text.h"

#define COLUMNS_UNBOUNDED 1000000

int cell_add_cut(struct buffer *out, const char *text, int width)
{
    cleanup_buffer struct buffer safe = {0};
    size_t fitting = out->length; /* where the text would end to leave room for the mark */
    int used = 0, used_there = 0;

    text_escape(&safe, text, strlen(text), ESCAPE_ALL_CONTROLS);
    for (const char *c = buffer_text(&safe); *c;) {
        size_t size = 1;
        wchar_t wide;

        while (((unsigned char)c[size] & 0xC0) == 0x80)
            size++;

        int columns = mbrtowc(&wide, c, size, &(mbstate_t){0}) == size ? wcwidth(wide) : -1;

        if (used + abs(columns) > width) {
            buffer_truncate(out, fitting);
            buffer_add(out, "~", width > 0);
            return used_there + (width > 0);
        }
        buffer_add(out, columns < 0 ? "?" : c, columns < 0 ? 1 : size);
        used += abs(columns);
        c += size;
        if (used < width) {
            fitting = out->length;
            used_there = used;
        }
    }
    return used;
}

void cell_add(struct buffer *out, const char *text, int width)
{
    cleanup_buffer struct buffer cut = {0};
    int padding = abs(width) - cell_add_cut(&cut, text, abs(width));

    buffer_printf(out, "%*s%s%*s", width < 0 ? padding : 0, "", buffer_text(&cut),
                  width < 0 ? 0 : padding, "");
}

int terminal_columns(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                           : COLUMNS_UNBOUNDED;
}
