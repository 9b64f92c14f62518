/* A whole frame. */
#include "dashboard.h"

#include "util/clock.h"
#include "util/text.h"

#define NOTICE_LINES 4

void view_add_hit(struct dashboard *dashboard, struct rect rect, enum target target, uint64_t a,
                  uint64_t b)
{
    if (array_reserve(&dashboard->hits, &dashboard->hit_capacity, dashboard->hit_count + 1,
                      sizeof(struct hit)) == 0)
        dashboard->hits[dashboard->hit_count++] = (struct hit){rect, target, a, b};
}

static void draw_tab(struct dashboard *dashboard, struct pen *pen, enum panel_id id)
{
    const char *title = dashboard->lists[id].panel->title;
    bool focused = id == dashboard_focus(dashboard);
    bool named = focused || !dashboard->layout.tabbed || dashboard->canvas.width >= 76;
    int start = pen->x;

    if (dashboard->screen != SCREEN_JOB) {
        pen_printf(pen, STYLE_BOLD, " %s", title);
        if (id < JOB_PANELS)
            pen_printf(pen, STYLE_BOLD, " of %.24s", job_name(dashboard->job));
    } else {
        pen_printf(pen, focused ? STYLE_SELECTED : STYLE_ACCENT, " %d", id + 1);
        pen_printf(pen, STYLE_BOLD | (focused ? STYLE_SELECTED : 0), "%s%s", named ? " " : "",
                   named ? title : "");
    }
    pen_put(pen, focused && dashboard->screen == SCREEN_JOB ? STYLE_SELECTED : STYLE_PLAIN, " ");
    view_add_hit(dashboard, (struct rect){start, pen->y, pen->x - start, 1}, TARGET_PANEL, id, 0);
}

/* What narrows or orders the rows comes first: without it they would mislead. */
static void draw_panel_title(struct dashboard *dashboard, struct pen pen, enum panel_id id)
{
    const struct list *list = &dashboard->lists[id];
    const struct column *sorted = list_sort_column(list);
    cleanup_buffer struct buffer note = {0};

    for (enum panel_id tab = 0; tab < PANEL_COUNT; tab++)
        if (tab == id || (dashboard->layout.tabbed && tab < JOB_PANELS))
            draw_tab(dashboard, &pen, tab);
    if (id >= PANEL_EVENTS && id <= PANEL_NETWORK && job_has_gaps(dashboard->job))
        pen_put(&pen, STYLE_WARNING | STYLE_BOLD, " incomplete ");
    if (*list->filter)
        pen_printf(&pen, STYLE_WARNING | STYLE_BOLD, " filter: %s ", list->filter);
    if (sorted && (list->sort != list->panel->first_sort || list->reversed))
        pen_printf(&pen, STYLE_ACCENT, " by %s%s ", column_name(sorted),
                   list->reversed ? ", reversed" : "");
    if (list->count > list->page) {
        buffer_printf(&note, " %zu/%zu", list->selected + 1, list->count);
        if (id != PANEL_EVENTS && pen.end - pen.x > 30)
            pen_put_right(&pen, STYLE_FAINT, buffer_text(&note));
        buffer_clear(&note);
    }
    list->panel->note(dashboard, &note);
    if (pen.end - pen.x > 8)
        pen_printf(&pen, STYLE_FAINT, " %s", buffer_text(&note));
    pen_cut(&pen, 1);
    draw_rule(pen);
}

static void draw_scrubber(struct dashboard *dashboard)
{
    struct canvas *canvas = &dashboard->canvas;
    struct pen pen = pen_at(canvas, dashboard->layout.scrubber, 0);
    struct extent extent = playhead_extent(dashboard);
    uint64_t length_usec = extent.to_usec - extent.from_usec;
    uint64_t at_usec = playhead_wall_usec(dashboard) - extent.from_usec;
    struct unit_text end = moment_format(length_usec);

    pen_printf(&pen, STYLE_BOLD, " %*s ", (int)strlen(end.text), moment_format(at_usec).text);
    pen_put_right(&pen, STYLE_FAINT, " ");
    pen_put_right(&pen, STYLE_FAINT, end.text);
    pen_put_right(&pen, STYLE_FAINT, " ");
    view_add_hit(dashboard, (struct rect){pen.x, pen.y, pen.end - pen.x, 1}, TARGET_TIME,
                 extent.from_usec, extent.to_usec);

    struct pen past = pen_cut(&pen, (int)(share_of(at_usec, length_usec) * (pen.end - pen.x - 1)));

    pen_fill(&past, STYLE_ACCENT, glyph(canvas, "━", "="));
    pen_put(&pen, STYLE_ACCENT | STYLE_BOLD, glyph(canvas, "●", "O"));
    draw_rule(pen);
}

/* Over the last rows, so that nothing moves when it comes and goes. */
static void draw_notice(struct dashboard *dashboard)
{
    struct canvas *canvas = &dashboard->canvas;
    const struct notice *notice = &dashboard->notice;
    struct rect area = {1, 0, canvas->width - 2, 0};

    area.height = MIN(draw_wrapped(canvas, area, notice->style, notice->text, 0), NOTICE_LINES);
    area.y = dashboard->layout.footer.y - dashboard->layout.scrubber.height - area.height;
    for (int line = 0; line < area.height; line++) {
        struct pen pen = pen_at(canvas, (struct rect){0, area.y, canvas->width, area.height}, line);

        pen_fill(&pen, notice->style | STYLE_REVERSE, " ");
    }
    draw_wrapped(canvas, area, notice->style | STYLE_REVERSE, notice->text, 0);
}

int view_draw(struct dashboard *dashboard, int width, int height)
{
    struct canvas *canvas = &dashboard->canvas;
    const struct layout *layout = &dashboard->layout;
    int r = canvas_begin(canvas, width, height);
    char needs[64];

    dashboard->hit_count = 0;
    if (r < 0 || layout->too_small) {
        text_format(needs, sizeof(needs), "Needs %dx%d, has %dx%d", WIDTH_MIN, HEIGHT_MIN, width,
                    height);
        draw_wrapped(canvas, (struct rect){0, 0, width, height}, STYLE_PLAIN, needs, 0);
        return r;
    }
    banner_draw(dashboard);
    if (layout->charts.height > 0)
        charts_draw(dashboard);
    for (enum panel_id id = 0; id < PANEL_COUNT; id++) {
        struct rect rect = layout->panels[id], title = rect_cut_top(&rect, 1);

        if (title.height == 0)
            continue;
        view_add_hit(dashboard, rect, TARGET_PANEL, id, 0);
        table_draw(dashboard, id, rect);
        draw_panel_title(dashboard, pen_at(canvas, title, 0), id);
    }
    if (layout->scrubber.height > 0)
        draw_scrubber(dashboard);
    if (*dashboard->notice.text)
        draw_notice(dashboard);
    if (dashboard->dialog.kind == DIALOG_NONE)
        footer_draw(dashboard);
    else
        dialog_draw(dashboard);
    return 0;
}
