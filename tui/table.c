/* Drawing a list: its headings and its rows. */
#include "dashboard.h"

#include "util/text.h"

#define WIDTH_LEAST 4

struct table {
    struct dashboard *dashboard;
    struct list *list;
    const struct column *columns;
    int widths[COLUMNS_MAX]; /* 0 for those that are left out */
    int lines;               /* of a row */
    struct cell cell;
};

static bool is_on_line(const struct column *column, int line)
{
    return !!(column->flags & COLUMN_BELOW) == line;
}

/* The first column that can grow takes what rounding leaves, so that two lines stay aligned. */
static void fit_line(struct table *table, int line, int width)
{
    int spare = width, growth = 0, first = -1;

    for (int i = 0; table->columns[i].field; i++) {
        const struct column *column = &table->columns[i];

        if (!is_on_line(column, line) || column->needs > width)
            continue;
        table->lines = line + 1;
        table->widths[i] = column->width;
        spare -= column->width + 1;
        growth += column->growth;
        first = first < 0 && column->growth ? i : first;
    }
    if (first < 0)
        return;
    table->widths[first] += spare;
    for (int i = first + 1; table->columns[i].field; i++) {
        int part = spare * table->columns[i].growth / growth;

        if (!is_on_line(&table->columns[i], line) || !table->widths[i])
            continue;
        table->widths[i] += part;
        table->widths[first] -= part;
    }
    table->widths[first] = MAX(table->widths[first], WIDTH_LEAST);
}

static uint64_t spark_value(const struct cell *cell, size_t index)
{
    struct point point = series_point(cell->series, index);

    return cell->form == CELL_CPU_SPARK ? point.cpu_rate : point.rss_bytes;
}

/* Scaled to its own peak, for the shape; the colour says how near that is to the bound. */
static void draw_spark(struct pen pen, const struct cell *cell)
{
    size_t count = cell->series->span.count;
    size_t first = count - MIN(count, (size_t)MAX(pen.end - pen.x - 2, 0));
    uint64_t top = cell->form == CELL_CPU_SPARK ? PERCENT_FULL / 2 : 16 * MIB;

    for (size_t i = first; i < count; i++)
        if (spark_value(cell, i) != UNMEASURED)
            top = MAX(top, spark_value(cell, i));
    pen.x = MAX(pen.end - 1 - (int)(count - first), pen.x);
    for (size_t i = first; i < count; i++) {
        uint64_t value = spark_value(cell, i);
        enum style style =
            cell->bound == UNMEASURED ? STYLE_ACCENT : share_style(share_of(value, cell->bound));
        int eighths = 1 + (int)(share_of(value, top) * 6 + 0.5);

        pen_put(&pen, value == 0 || cell->style == STYLE_FAINT ? STYLE_FAINT : style,
                value == UNMEASURED ? " " : bar_glyph(pen.canvas, eighths));
    }
}

static void draw_branches(struct pen *pen, enum style style, const struct cell *cell)
{
    /* A deep tree loses its outer levels, and leaves half of the room to the text. */
    unsigned shown = MIN(cell->depth, (unsigned)MAX(pen->end - pen->x, 0) / 4);

    for (unsigned depth = cell->depth - shown + 1; depth <= cell->depth; depth++) {
        bool goes_on = cell->branches >> depth & 1;

        if (depth < cell->depth)
            pen_put(pen, style, goes_on ? glyph(pen->canvas, "│ ", "| ") : "  ");
        else
            pen_put(pen, style,
                    goes_on ? glyph(pen->canvas, "├ ", "+ ") : glyph(pen->canvas, "└ ", "` "));
    }
}

static void draw_text(struct pen pen, const struct column *column, const struct cell *cell,
                      bool lit, bool found)
{
    enum style style = (lit ? STYLE_SELECTED : cell->style) | (found ? STYLE_BOLD : 0);
    enum style faint = lit ? STYLE_SELECTED : STYLE_FAINT;
    int kept = 2 * (int)strlen(cell->suffix) < pen.end - pen.x ? (int)strlen(cell->suffix) : 0;

    if (found && !lit)
        style = STYLE_WARNING | STYLE_BOLD | STYLE_REVERSE;
    draw_branches(&pen, faint, cell);
    pen.end -= kept;
    if (column->flags & COLUMN_RIGHT)
        pen_put_right(&pen, style, buffer_text(&cell->text));
    else if (cell->is_path)
        pen_put_tail(&pen, style, buffer_text(&cell->text));
    else
        pen_put(&pen, style, buffer_text(&cell->text));
    pen.end += kept;
    if (kept)
        pen_put(&pen, faint, cell->suffix);
}

/* The selection's bar ends at the first drawing, whose colours it would spoil. */
static void draw_line(struct table *table, struct pen pen, size_t row, int line, bool lit)
{
    const char *search = table->list->search;
    struct cell *cell = &table->cell;

    for (int i = 0; table->columns[i].field; i++) {
        const struct column *column = &table->columns[i];

        if (!table->widths[i] || !is_on_line(column, line))
            continue;
        list_cell(table->list, row, column->field, cell);
        lit &= cell->form == CELL_TEXT;

        struct pen place = pen_cut(&pen, table->widths[i] + 1), ground = place;

        if (lit)
            pen_fill(&ground, STYLE_SELECTED, " ");
        place.end = MIN(place.end, place.x + table->widths[i]);
        if (cell->form == CELL_METER)
            draw_meter(place, cell->share, buffer_text(&cell->text));
        else if (cell->form != CELL_TEXT)
            draw_spark(place, cell);
        else
            draw_text(place, column, cell, lit,
                      *search && column_is_searched(column) &&
                          strcasestr(buffer_text(&cell->text), search));
    }
}

static void draw_headings(struct table *table, struct pen pen, enum panel_id id)
{
    const struct list *list = table->list;

    pen_cut(&pen, 1);
    for (int i = 0; table->columns[i].field; i++) {
        const struct column *column = &table->columns[i];

        if (!table->widths[i] || !is_on_line(column, 0))
            continue;

        struct pen place = pen_cut(&pen, table->widths[i]);
        enum style style = STYLE_BOLD | (column->field == list->sort ? STYLE_ACCENT : STYLE_FAINT);

        if (!(column->flags & COLUMN_UNSORTED))
            view_add_hit(table->dashboard, (struct rect){place.x, pen.y, table->widths[i], 1},
                         TARGET_HEADING, id, (uint64_t)column->field);
        (column->flags & COLUMN_RIGHT ? pen_put_right : pen_put)(&place, style, column->title);
        pen_cut(&pen, 1);
    }
}

static void scroll_to_selection(struct list *list, size_t page)
{
    list->page = MAX(page, 1);
    list->top = MIN(list->top, list->selected);
    if (list->selected >= list->top + list->page)
        list->top = list->selected + 1 - list->page;
    list->top = MIN(list->top, list->count - MIN(list->count, list->page));
}

void table_draw(struct dashboard *dashboard, enum panel_id id, struct rect rect)
{
    struct canvas *canvas = &dashboard->canvas;
    struct list *list = &dashboard->lists[id];
    struct table table = {dashboard, list, list_columns(list, rect.width), .lines = 1};
    bool focused = id == dashboard_focus(dashboard);

    list->width = rect.width;
    if (list->count == 0) {
        draw_wrapped(canvas, (struct rect){rect.x + 1, rect.y, rect.width - 2, rect.height},
                     id == PANEL_JOBS ? STYLE_PLAIN : STYLE_FAINT,
                     *list->filter ? "Nothing matches the filter." : list->panel->empty(dashboard),
                     0);
        return;
    }
    fit_line(&table, 0, rect.width);
    fit_line(&table, 1, rect.width);
    draw_headings(&table, pen_at(canvas, rect_cut_top(&rect, 1), 0), id);
    scroll_to_selection(list, (size_t)(rect.height / table.lines));
    for (size_t place = list->top; place < MIN(list->count, list->top + list->page); place++) {
        struct rect area = rect_cut_top(&rect, table.lines);
        bool lit = focused && place == list->selected;

        view_add_hit(dashboard, area, TARGET_ROW, id, place);
        for (int line = 0; line < table.lines; line++) {
            struct pen pen = pen_at(canvas, area, line);

            pen_put(&pen, lit ? STYLE_SELECTED : STYLE_PLAIN, lit && line == 0 ? ">" : " ");
            draw_line(&table, pen, list->rows[place], line, lit);
        }
    }
    buffer_free(&table.cell.text);
}
