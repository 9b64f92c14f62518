/* A grid of characters, which goes to the terminal or, for a snapshot, into plain text. */
#pragma once

#include <wchar.h>

#include "util/buffer.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_ACCENT,
    STYLE_CHANGE,
    STYLE_NETWORK,
    STYLE_SELECTED,
    STYLE_COLOURS,
    /* These are added to one of the above. */
    STYLE_BOLD = 1 << 4,
    STYLE_REVERSE = 1 << 5,
};

struct rect {
    int x, y, width, height;
};

struct spot {
    wchar_t characters[3]; /* one, and any that combine with it; none in a wide one's second half */
    uint8_t style;
};

struct canvas {
    int width, height;
    bool unicode;
    struct spot *spots;
    size_t capacity;
    struct buffer scratch;
};

/* Writes along a line, and drops what would pass `end`. */
struct pen {
    struct canvas *canvas;
    int x, y, end;
};

/* Blanks the canvas, at this size. */
int canvas_begin(struct canvas *canvas, int width, int height);
void canvas_blank(struct canvas *canvas, struct rect rect);
/* Appends the lines, with each run of empty ones as one. */
void canvas_print(const struct canvas *canvas, struct buffer *out);
void canvas_free(struct canvas *canvas);

static inline const char *glyph(const struct canvas *canvas, const char *unicode, const char *ascii)
{
    return canvas->unicode ? unicode : ascii;
}

static inline bool rect_holds(struct rect rect, int x, int y)
{
    return x >= rect.x && x < rect.x + rect.width && y >= rect.y && y < rect.y + rect.height;
}

/* These cut a piece off the rectangle, and return it. */
struct rect rect_cut_top(struct rect *rect, int height);
struct rect rect_cut_bottom(struct rect *rect, int height);
struct rect rect_cut_left(struct rect *rect, int width);

struct pen pen_at(struct canvas *canvas, struct rect rect, int line);
/* A pen for the next so many columns, which this one then skips. */
struct pen pen_cut(struct pen *pen, int width);

/* All text is escaped on its way in, so it may come from a job. */
void pen_put(struct pen *pen, enum style style, const char *text);
void pen_printf(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3);
/* Against the end, which moves back to where the text starts. */
void pen_put_right(struct pen *pen, enum style style, const char *text);
/* If it is too long, it loses its start. */
void pen_put_tail(struct pen *pen, enum style style, const char *text);
/* Repeats one character up to the end. */
void pen_fill(struct pen *pen, enum style style, const char *character);
