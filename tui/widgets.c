#include "widgets.h"

#include <inttypes.h>

#include "util/clock.h"
#include "util/text.h"

double share_of(uint64_t used, uint64_t bound)
{
    return used == UNMEASURED || bound == UNMEASURED ? 0 : (double)used / (double)MAX(bound, 1);
}

enum style share_style(double share)
{
    if (share >= 0.9)
        return STYLE_BAD;
    return share >= 0.7 ? STYLE_WARNING : STYLE_GOOD;
}

enum style mark_style(enum mark mark)
{
    if (mark >= MARK_DENY)
        return STYLE_BAD;
    return mark >= MARK_WARN ? STYLE_WARNING : STYLE_ACCENT;
}

void format_use(struct buffer *out, uint64_t used, uint64_t bound,
                struct unit_text (*format)(uint64_t))
{
    buffer_add_text(out, format(used).text);
    if (bound != UNMEASURED)
        buffer_printf(out, "/%s", format(bound).text);
}

struct unit_text brief_size(uint64_t bytes)
{
    uint64_t unit = 1;

    while (bytes / unit >= KIB)
        unit *= KIB;
    if (bytes / unit >= 100)
        bytes = (bytes + unit / 2) / unit * unit;
    return size_format(bytes);
}

struct unit_text brief_percent(uint64_t hundredths)
{
    bool whole = hundredths >= PERCENT_FULL / 10 && hundredths < UNMEASURED - 50;

    return percent_format(whole ? (hundredths + 50) / 100 * 100 : hundredths);
}

struct unit_text brief_duration(uint64_t usec)
{
    uint64_t unit = usec >= USEC_PER_SEC ? USEC_PER_SEC / 10 : USEC_PER_MSEC;

    return usec < 10 * USEC_PER_SEC ? duration_format(usec / unit * unit) : clock_format(usec);
}

struct unit_text brief_count(uint64_t count)
{
    const char *unit = " kMGTPE";

    for (; count >= 10000 && count != UNMEASURED; count /= 1000)
        unit++;

    struct unit_text result = count_format(count);

    text_append(result.text, sizeof(result.text), "%.*s", *unit != ' ', unit);
    return result;
}

struct unit_text moment_format(uint64_t usec)
{
    struct unit_text result = {""};
    uint64_t seconds = usec / USEC_PER_SEC;

    if (seconds >= 3600)
        text_format(result.text, sizeof(result.text), "%" PRIu64 ":", seconds / 3600);
    text_append(result.text, sizeof(result.text), "%0*u:%02u.%03u", seconds >= 3600 ? 2 : 1,
                (unsigned)(seconds / 60 % 60), (unsigned)(seconds % 60),
                (unsigned)(usec / USEC_PER_MSEC % 1000));
    /* From ten hours on, the fraction gives way. */
    if (seconds / 3600 < 1000)
        result.text[MOMENT_WIDTH] = '\0';
    return result;
}

/* The bar runs on under the label, in reverse, so that it shows without colour too. */
void draw_meter(struct pen pen, double share, const char *label)
{
    const struct canvas *canvas = pen.canvas;
    enum style style = share_style(share);

    pen_put(&pen, STYLE_FAINT, "[");
    pen_put_right(&pen, STYLE_FAINT, "]");

    int width = pen.end - pen.x;
    int filled = (int)(MAX(MIN(share, 1), 0) * width + 0.5);
    int blank = MAX(width - (int)strlen(label), 0);
    struct pen bar = pen_cut(&pen, MIN(filled, blank));
    struct pen track = pen_cut(&pen, blank - filled);
    int under = MAX(filled - blank, 0);

    pen_fill(&bar, style, glyph(canvas, "█", "|"));
    /* A dot right before the label would read as its decimal point. */
    track.end--;
    pen_fill(&track, STYLE_FAINT, share < 0 ? " " : glyph(canvas, "·", " "));
    pen_printf(&pen, style | STYLE_REVERSE, "%.*s", under, label);
    pen_put(&pen, STYLE_PLAIN, label + MIN((size_t)under, strlen(label)));
}

void draw_rule(struct pen pen)
{
    pen_fill(&pen, STYLE_FAINT, glyph(pen.canvas, "─", "-"));
}

const char *bar_glyph(const struct canvas *canvas, int eighths)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {"_", ".", ".", ":", ":", "=", "#", "#"};
    int level = MIN(MAX(eighths, 1), 8) - 1;

    return glyph(canvas, blocks[level], plain[level]);
}

/* How many bytes of escaped text go on the next line. */
static size_t line_length(const char *text, int width)
{
    size_t length = 0, at_space = 0;

    for (int used = 0; text[length] && text[length] != '\n';) {
        size_t size = 1;
        wchar_t wide;

        while (((unsigned char)text[length + size] & 0xC0) == 0x80)
            size++;
        if (text[length] == ' ' && used > width / 2)
            at_space = length;
        used +=
            mbrtowc(&wide, text + length, size, &(mbstate_t){0}) == size ? abs(wcwidth(wide)) : 1;
        if (used > width && length > 0)
            return at_space ? at_space : length;
        length += size;
    }
    return length;
}

int draw_wrapped(struct canvas *canvas, struct rect rect, enum style style, const char *text,
                 int skip)
{
    cleanup_buffer struct buffer safe = {0};
    cleanup_buffer struct buffer line = {0};
    int count = 0;

    text_escape(&safe, text, strlen(text), ESCAPE_KEEP_LINES);
    for (const char *rest = buffer_text(&safe); *rest; count++) {
        size_t length = line_length(rest, rect.width);
        struct pen pen = pen_at(canvas, rect, count - skip);

        buffer_clear(&line);
        buffer_add(&line, rest, length);
        pen_put(&pen, style, buffer_text(&line));
        rest += length + (rest[length] == ' ' || rest[length] == '\n');
    }
    return count;
}

static void draw_edge(struct pen pen, enum style style, const char *left, const char *right,
                      const char *text)
{
    pen_put(&pen, style, glyph(pen.canvas, left, "+"));
    pen_put_right(&pen, style, glyph(pen.canvas, right, "+"));
    pen_printf(&pen, style | STYLE_BOLD, " %s ", text);
    pen_fill(&pen, style, glyph(pen.canvas, "─", "-"));
}

struct rect draw_box(struct canvas *canvas, int width, int height, enum style style,
                     const char *title, const char *hint)
{
    struct rect box = {.width = MIN(width + 4, canvas->width),
                       .height = MIN(height + 2, canvas->height)};

    box.x = (canvas->width - box.width) / 2;
    box.y = (canvas->height - box.height) / 2;
    canvas_blank(canvas, box);
    draw_edge(pen_at(canvas, box, 0), style, "┌", "┐", title);
    draw_edge(pen_at(canvas, box, box.height - 1), style, "└", "┘", hint);
    for (int line = 1; line < box.height - 1; line++) {
        struct pen pen = pen_at(canvas, box, line);

        pen_put(&pen, style, glyph(canvas, "│", "|"));
        pen_put_right(&pen, style, glyph(canvas, "│", "|"));
    }
    return (struct rect){box.x + 2, box.y + 1, box.width - 4, box.height - 2};
}
