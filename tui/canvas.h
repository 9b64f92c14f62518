/* Where the view draws, a line at a time: the ncurses screen, or plain text for a snapshot. */
#pragma once

#include "util/buffer.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_HEADING,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_COUNT,
};

struct canvas {
    struct buffer *text; /* NULL to draw on the screen */
    int width, height;
    int row, column;
};

/* Once, after ncurses has started. */
void canvas_prepare_styles(void);

/* A cell of exactly this width, right-aligned if it is negative. The text is escaped. */
void canvas_cell(struct canvas *canvas, enum style style, int width, const char *text);
/* Text that takes the room it needs. */
void canvas_put(struct canvas *canvas, enum style style, const char *text);
/* Fills the rest of the line in this style, and moves to the next. */
void canvas_end_line(struct canvas *canvas, enum style style);
