#include "canvas.h"

#include <ncurses.h>

#include "util/cell.h"

static attr_t attributes[STYLE_COUNT] = {
    [STYLE_FAINT] = A_DIM,
    [STYLE_STRONG] = A_BOLD,
    [STYLE_HEADING] = A_REVERSE,
    [STYLE_BAD] = A_BOLD,
};

void canvas_prepare_styles(void)
{
    static const short colours[STYLE_COUNT] = {
        [STYLE_GOOD] = COLOR_GREEN, [STYLE_WARNING] = COLOR_YELLOW, [STYLE_BAD] = COLOR_RED};
    const char *no_colour = getenv("NO_COLOR");

    /* The terminal's own background stays, so a light one works as well as a dark one. */
    if ((no_colour && *no_colour) || !has_colors() || start_color() == ERR ||
        use_default_colors() == ERR)
        return;
    for (int style = STYLE_GOOD; style <= STYLE_BAD; style++) {
        init_pair((short)style, colours[style], -1);
        attributes[style] |= (attr_t)COLOR_PAIR(style);
    }
}

static void draw(struct canvas *canvas, enum style style, const struct buffer *text, int columns)
{
    if (canvas->text) {
        buffer_add(canvas->text, text->data, text->length);
    } else if (canvas->row < canvas->height) {
        attrset((int)attributes[style]);
        mvaddstr(canvas->row, canvas->column, buffer_text(text));
    }
    canvas->column += columns;
}

void canvas_cell(struct canvas *canvas, enum style style, int width, const char *text)
{
    cleanup_buffer struct buffer cell = {0};
    int columns = MIN(abs(width), canvas->width - canvas->column);

    cell_add(&cell, text, width < 0 ? -columns : columns);
    draw(canvas, style, &cell, columns);
}

void canvas_put(struct canvas *canvas, enum style style, const char *text)
{
    cleanup_buffer struct buffer cell = {0};
    int columns = cell_add_cut(&cell, text, canvas->width - canvas->column);

    draw(canvas, style, &cell, columns);
}

void canvas_end_line(struct canvas *canvas, enum style style)
{
    if (canvas->text)
        buffer_add_text(canvas->text, "\n");
    else
        canvas_cell(canvas, style, canvas->width, "");
    canvas->row++;
    canvas->column = 0;
}
