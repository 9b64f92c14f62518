#include "canvas.h"

#include <limits.h>
#include <stdarg.h>
#include <stddef.h>

#include "util/cell.h"
#include "util/text.h"

int canvas_begin(struct canvas *canvas, int width, int height)
{
    int r = array_reserve(&canvas->spots, &canvas->capacity, (size_t)width * (size_t)height + 1,
                          sizeof(struct spot));

    canvas->width = r < 0 ? 0 : width;
    canvas->height = r < 0 ? 0 : height;
    for (int i = 0; i < canvas->width * canvas->height; i++)
        canvas->spots[i] = (struct spot){{L' '}};
    return r;
}

void canvas_free(struct canvas *canvas)
{
    free(canvas->spots);
    buffer_free(&canvas->scratch);
}

void canvas_print(const struct canvas *canvas, struct buffer *out)
{
    bool gap = false;

    for (int y = 0; y < canvas->height; y++) {
        const struct spot *line = &canvas->spots[(ptrdiff_t)y * canvas->width];
        int length = canvas->width;

        while (length > 0 && line[length - 1].characters[0] == L' ')
            length--;
        buffer_add(out, "\n", gap && length > 0);
        gap = length == 0;
        for (int x = 0; x < length; x++)
            for (size_t i = 0; i < ARRAY_SIZE(line->characters) && line[x].characters[i]; i++)
                buffer_printf(out, "%lc", (wint_t)line[x].characters[i]);
        buffer_add(out, "\n", length > 0);
    }
}

struct rect rect_cut_top(struct rect *rect, int height)
{
    struct rect piece = *rect;

    piece.height = MAX(MIN(height, rect->height), 0);
    rect->y += piece.height;
    rect->height -= piece.height;
    return piece;
}

struct rect rect_cut_bottom(struct rect *rect, int height)
{
    struct rect piece = *rect;

    *rect = rect_cut_top(&piece, piece.height - height);
    return piece;
}

struct rect rect_cut_left(struct rect *rect, int width)
{
    struct rect piece = *rect;

    piece.width = MAX(MIN(width, rect->width), 0);
    rect->x += piece.width;
    rect->width -= piece.width;
    return piece;
}

struct pen pen_at(struct canvas *canvas, struct rect rect, int line)
{
    int y = rect.y + line;
    bool inside = line >= 0 && line < rect.height && rect.x >= 0 && y >= 0 && y < canvas->height;

    return (struct pen){canvas, rect.x, y,
                        inside ? MIN(rect.x + rect.width, canvas->width) : rect.x};
}

struct pen pen_cut(struct pen *pen, int width)
{
    struct pen piece = *pen;

    pen->x = piece.end = MIN(pen->x + MAX(width, 0), pen->end);
    return piece;
}

static void place(struct pen *pen, enum style style, wchar_t character, int columns)
{
    struct spot *line = &pen->canvas->spots[(ptrdiff_t)pen->y * pen->canvas->width];
    int after = pen->x + columns;

    /* Half of a wide character cannot stay. */
    if (!line[pen->x].characters[0] && pen->x > 0)
        line[pen->x - 1] = (struct spot){{L' '}};
    if (after < pen->canvas->width && !line[after].characters[0])
        line[after] = (struct spot){{L' '}};
    line[pen->x] = (struct spot){{character}, (uint8_t)style};
    if (columns > 1)
        line[pen->x + 1] = (struct spot){{0}, (uint8_t)style};
    pen->x = after;
}

static void combine(struct spot *base, wchar_t character)
{
    size_t i = 1;

    while (i < ARRAY_SIZE(base->characters) && base->characters[i])
        i++;
    if (i < ARRAY_SIZE(base->characters))
        base->characters[i] = character;
}

/* Moves past a character of text that cell_add_cut has made, and returns its width. */
static int next_character(const char **text, wchar_t *character)
{
    if ((unsigned char)**text < 0x80) {
        *character = (unsigned char)*(*text)++;
        return 1;
    }

    size_t size = mbrtowc(character, *text, MB_LEN_MAX, &(mbstate_t){0});

    if (size > MB_LEN_MAX)
        *character = L'?';
    *text += size > MB_LEN_MAX ? 1 : size;
    return abs(wcwidth(*character));
}

static void put_safe(struct pen *pen, enum style style, const char *text)
{
    struct spot *base = NULL;
    wchar_t character;

    while (*text) {
        int columns = next_character(&text, &character);

        if (pen->x + columns > pen->end)
            break;
        if (columns > 0) {
            base = &pen->canvas->spots[pen->y * pen->canvas->width + pen->x];
            place(pen, style, character, columns);
        } else if (base) {
            combine(base, character);
        }
    }
}

static int make_safe(struct canvas *canvas, const char *text, int width)
{
    buffer_clear(&canvas->scratch);
    return cell_add_cut(&canvas->scratch, text, MAX(width, 0));
}

void pen_put(struct pen *pen, enum style style, const char *text)
{
    make_safe(pen->canvas, text, pen->end - pen->x);
    put_safe(pen, style, buffer_text(&pen->canvas->scratch));
}

void pen_printf(struct pen *pen, enum style style, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    pen_put(pen, style, text);
}

void pen_put_right(struct pen *pen, enum style style, const char *text)
{
    struct pen piece = *pen;

    pen->end = piece.x = pen->end - make_safe(pen->canvas, text, pen->end - pen->x);
    put_safe(&piece, style, buffer_text(&pen->canvas->scratch));
}

void pen_put_tail(struct pen *pen, enum style style, const char *text)
{
    int excess = make_safe(pen->canvas, text, INT_MAX / 2) - (pen->end - pen->x);
    const char *rest = buffer_text(&pen->canvas->scratch);
    wchar_t skipped;

    if (excess > 0) {
        /* Not the usual mark, with which /tmp/copy/.ssh would read as ~/.ssh. */
        put_safe(pen, style, glyph(pen->canvas, "…", "<"));
        while (excess >= 0 && *rest)
            excess -= next_character(&rest, &skipped);
    }
    put_safe(pen, style, rest);
}

void pen_fill(struct pen *pen, enum style style, const char *character)
{
    wchar_t wide;

    next_character(&character, &wide);
    while (pen->x < pen->end)
        place(pen, style, wide, 1);
}

void canvas_blank(struct canvas *canvas, struct rect rect)
{
    for (int line = 0; line < rect.height; line++) {
        struct pen pen = pen_at(canvas, rect, line);

        pen_fill(&pen, STYLE_PLAIN, " ");
    }
}
