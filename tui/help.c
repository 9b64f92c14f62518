/* The bindings as the user sees them: in the footer, and all together under `?`. */
#include "keys.h"

#define HINTS_MAX 64
#define CLAIM_LAST 9
#define KEYS_WIDTH 21
#define HELP_WIDTH (KEYS_WIDTH + 37)

static int hint_width(const struct binding *binding)
{
    return (int)(strlen(key_label(binding->keys[0]).text) + strlen(binding->hint)) + 3;
}

/* What does not fit is left out, the weakest claims first. */
void footer_draw(struct dashboard *dashboard)
{
    struct pen pen = pen_at(&dashboard->canvas, dashboard->layout.footer, 0);
    const struct binding *offered[HINTS_MAX];
    bool shown[HINTS_MAX] = {0};
    size_t count = 0;
    int room = pen.end - pen.x + 1;

    for (const struct binding_group *group = binding_groups; group->title; group++)
        for (const struct binding *binding = group->bindings; binding->keys[0]; binding++)
            if (binding->hint && count < HINTS_MAX &&
                (!binding->offered || binding->offered(dashboard)))
                offered[count++] = binding;
    for (int claim = 1; claim <= CLAIM_LAST; claim++) {
        for (size_t i = 0; i < count; i++) {
            if (offered[i]->claim != claim || hint_width(offered[i]) > room)
                continue;
            shown[i] = true;
            room -= hint_width(offered[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        int key = offered[i]->keys[0];

        if (!shown[i])
            continue;
        view_add_hit(dashboard, (struct rect){pen.x, pen.y, hint_width(offered[i]), 1}, TARGET_KEY,
                     (uint64_t)key, 0);
        pen_printf(&pen, STYLE_ACCENT | STYLE_BOLD, " %s", key_label(key).text);
        pen_printf(&pen, STYLE_PLAIN, " %s", offered[i]->hint);
        pen_cut(&pen, 1);
    }
}

/* Draws a binding with those that it speaks for, and returns the next. */
static const struct binding *draw_entry(struct pen pen, const struct binding *first)
{
    struct pen keys = pen_cut(&pen, MIN(KEYS_WIDTH, (pen.end - pen.x) / 2));
    const struct binding *binding = first;

    do {
        if (binding > first && binding->keys[0] == first->keys[0])
            continue;
        pen_cut(&keys, 1);
        for (size_t i = 0; i < BINDING_KEYS && binding->keys[i]; i++)
            pen_printf(&keys, i == 0 ? STYLE_ACCENT | STYLE_BOLD : STYLE_FAINT, "%s ",
                       key_label(binding->keys[i]).text);
    } while ((++binding)->keys[0] && !binding->help);
    pen_put(&pen, STYLE_PLAIN, first->help);
    return binding;
}

/* Draws every so many groups from the first on, and returns how many lines they take. */
static int draw_groups(struct canvas *canvas, struct rect rect, int first, int every, int scroll)
{
    int line = 0;

    for (int i = 0; binding_groups[i].title; i++) {
        if (i % every != first)
            continue;
        line += line > 0;

        struct pen pen = pen_at(canvas, rect, line++ - scroll);

        pen_put(&pen, STYLE_BOLD, binding_groups[i].title);
        for (const struct binding *binding = binding_groups[i].bindings; binding->keys[0];)
            binding = draw_entry(pen_at(canvas, rect, line++ - scroll), binding);
    }
    return line;
}

void help_draw(struct dashboard *dashboard)
{
    struct canvas *canvas = &dashboard->canvas;
    struct dialog *dialog = &dashboard->dialog;
    int columns = canvas->width >= 2 * HELP_WIDTH + 4 ? 2 : 1;
    int lines = 0;

    for (int column = 0; column < columns; column++)
        lines = MAX(lines, draw_groups(canvas, (struct rect){0}, column, columns, 0));

    struct rect inside =
        draw_box(canvas, columns * HELP_WIDTH, lines, STYLE_ACCENT, dialog->title,
                 lines + 2 > canvas->height ? "Down for more, Esc closes" : "Esc closes");

    dialog->scroll = MAX(MIN(dialog->scroll, lines - inside.height), 0);
    for (int column = 0; column < columns; column++)
        draw_groups(canvas, rect_cut_left(&inside, HELP_WIDTH), column, columns, dialog->scroll);
}
