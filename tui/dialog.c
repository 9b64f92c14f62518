/* What takes the keys for a while: a question, a line to type, or text to read. */
#include "dashboard.h"

#include <ncurses.h>

#include "util/text.h"

#define BOX_WIDTH 72
#define TEXT_WIDTH 110
#define SCROLL_PAGE 10

void dialog_close(struct dialog *dialog)
{
    buffer_free(&dialog->body);
    strings_free(&dialog->words);
    *dialog = (struct dialog){0};
}

struct dialog *dialog_open(struct dashboard *dashboard, enum dialog_kind kind, const char *title)
{
    dialog_close(&dashboard->dialog);
    dashboard->dialog.kind = kind;
    dashboard->dialog.title = title;
    /* What was sent before the question is no answer to it: a paste of "proxy" has x and y. */
    if (kind == DIALOG_CONFIRM)
        terminal_discard_input();
    return &dashboard->dialog;
}

static void conclude(struct dashboard *dashboard)
{
    struct dialog *dialog = &dashboard->dialog;

    if (!dialog->accept || dialog->accept(dashboard, &dialog->complaint) == 0)
        dialog_close(dialog);
}

/* Returns whether the key was one that edits. */
static bool edit(char *input, size_t size, int key)
{
    size_t length = strlen(input);

    if (key == KEY_BACKSPACE) {
        while (length > 0 && ((unsigned char)input[--length] & 0xC0) == 0x80)
            continue;
    } else if (key == KEY_CONTROL('w')) {
        while (length > 0 && input[length - 1] == ' ')
            length--;
        while (length > 0 && input[length - 1] != ' ')
            length--;
    } else if (key == KEY_CONTROL('u') || key == KEY_ESCAPE) {
        length = 0;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < size) {
        input[length++] = (char)key;
    } else {
        return false;
    }
    input[length] = '\0';
    return true;
}

static void take_typing(struct dashboard *dashboard, int key)
{
    struct dialog *dialog = &dashboard->dialog;

    if (edit(dialog->input, dialog->change ? FILTER_SIZE : sizeof(dialog->input), key)) {
        dialog->complaint.text[0] = '\0';
        if (dialog->change)
            dialog->change(dashboard);
    }
    if (key == '\n')
        conclude(dashboard);
    else if (key == KEY_ESCAPE)
        dialog_close(dialog);
}

static void take_reading(struct dialog *dialog, int key)
{
    if (key == KEY_DOWN || key == 'j' || key == KEY_WHEEL_DOWN)
        dialog->scroll++;
    else if (key == KEY_UP || key == 'k' || key == KEY_WHEEL_UP)
        dialog->scroll--;
    else if (key == KEY_NPAGE || key == ' ')
        dialog->scroll += SCROLL_PAGE;
    else if (key == KEY_PPAGE)
        dialog->scroll -= SCROLL_PAGE;
    else
        dialog_close(dialog);
}

void dialog_take(struct dashboard *dashboard, int key)
{
    struct dialog *dialog = &dashboard->dialog;

    if (dialog->kind == DIALOG_FORM || dialog->kind == DIALOG_LINE)
        take_typing(dashboard, key);
    else if (dialog->kind != DIALOG_CONFIRM)
        take_reading(dialog, key);
    /* A question that is too small to read cannot have been answered. */
    else if ((key == 'y' || key == 'Y') && !dashboard->layout.too_small)
        conclude(dashboard);
    else
        dialog_close(dialog);
}

static void draw_input(struct pen *pen, const struct dialog *dialog)
{
    pen->end--;
    pen_put_tail(pen, STYLE_PLAIN, dialog->input);
    pen->end++;
    pen_put(pen, STYLE_REVERSE, " ");
}

static void draw_line(struct dashboard *dashboard)
{
    const struct dialog *dialog = &dashboard->dialog;
    struct pen pen = pen_at(&dashboard->canvas, dashboard->layout.footer, 0);

    pen_printf(&pen, STYLE_ACCENT | STYLE_BOLD, " %s: ", dialog->title);
    draw_input(&pen, dialog);
    if (*dialog->complaint.text)
        pen_printf(&pen, STYLE_BAD, "  %s", dialog->complaint.text);
    else
        pen_printf(&pen, STYLE_FAINT, "  %s", buffer_text(&dialog->body));
}

static void draw_answers(struct dashboard *dashboard, struct pen pen)
{
    view_add_hit(dashboard, (struct rect){pen.x, pen.y, 7, 1}, TARGET_KEY, 'y', 0);
    pen_put(&pen, STYLE_BAD | STYLE_BOLD | STYLE_REVERSE, " y Yes ");
    pen_cut(&pen, 2);
    pen_put(&pen, STYLE_REVERSE, " n No ");
}

void dialog_draw(struct dashboard *dashboard)
{
    static const char *const hints[] = {[DIALOG_TEXT] = "Esc closes",
                                        [DIALOG_CONFIRM] = "Any other key cancels",
                                        [DIALOG_FORM] = "Enter applies, Esc cancels"};
    struct canvas *canvas = &dashboard->canvas;
    struct dialog *dialog = &dashboard->dialog;

    /* Nothing behind a dialog answers the mouse. */
    dashboard->hit_count = 0;
    if (dialog->kind == DIALOG_HELP)
        return help_draw(dashboard);
    if (dialog->kind == DIALOG_LINE)
        return draw_line(dashboard);

    const char *body = buffer_text(&dialog->body), *complaint = dialog->complaint.text;
    bool asks = dialog->kind != DIALOG_TEXT;
    struct rect probe = {.width = MIN(asks ? BOX_WIDTH : TEXT_WIDTH, canvas->width - 4)};
    int lines = draw_wrapped(canvas, probe, STYLE_PLAIN, body, 0);
    int complaint_lines = draw_wrapped(canvas, probe, STYLE_BAD, complaint, 0);
    struct rect inside = draw_box(canvas, probe.width, lines + 2 * asks + complaint_lines,
                                  dialog->kind == DIALOG_CONFIRM ? STYLE_BAD : STYLE_ACCENT,
                                  dialog->title, hints[dialog->kind]);

    draw_wrapped(canvas, rect_cut_bottom(&inside, MIN(complaint_lines, inside.height / 2)),
                 STYLE_BAD, complaint, 0);

    struct pen answer = pen_at(canvas, rect_cut_bottom(&inside, asks), 0);

    dialog->scroll = MAX(MIN(dialog->scroll, lines - inside.height), 0);
    draw_wrapped(canvas, inside, STYLE_PLAIN, body, dialog->scroll);
    if (dialog->kind == DIALOG_CONFIRM) {
        draw_answers(dashboard, answer);
    } else if (asks) {
        pen_put(&answer, STYLE_ACCENT | STYLE_BOLD, "> ");
        draw_input(&answer, dialog);
    }
}
