#include "list.h"

#include "util/text.h"

void cell_set(struct cell *cell, enum style style, const char *text)
{
    cell->style = style;
    buffer_add_text(&cell->text, text);
}

void cell_set_figure(struct cell *cell, uint64_t value, struct unit_text (*format)(uint64_t))
{
    cell_set(cell, value == 0 || value == UNMEASURED ? STYLE_FAINT : STYLE_PLAIN,
             format(value).text);
    cell->rank = value;
}

void cell_set_meter(struct cell *cell, uint64_t used, uint64_t bound,
                    struct unit_text (*format)(uint64_t))
{
    cell->form = CELL_METER;
    cell->share = bound == UNMEASURED ? -1 : share_of(used, bound);
    cell->rank = used;
    format_use(&cell->text, used, bound, format);
}

void list_cell(const struct list *list, size_t row, int field, struct cell *cell)
{
    buffer_clear(&cell->text);
    *cell = (struct cell){.text = cell->text, .rank = UNMEASURED};
    list->panel->cell(list->dashboard, row, field, cell);
}

const struct column *list_columns(const struct list *list, int width)
{
    return width < list->panel->wide_width ? list->panel->narrow : list->panel->columns;
}

const struct column *list_sort_column(const struct list *list)
{
    for (const struct column *column = list->panel->columns; column->field; column++)
        if (column->field == list->sort)
            return column;
    return NULL;
}

const char *column_name(const struct column *column)
{
    return column->title + strspn(column->title, " ");
}

/* Figures that change by the second are left out, or rows would come and go with them. */
bool column_is_searched(const struct column *column)
{
    return !(column->flags & COLUMN_FIGURE) || text_equal(column->title, "PID");
}

static bool row_matches(const struct list *list, size_t row, const char *text, struct cell *cell)
{
    for (const struct column *column = list->panel->columns; column->field; column++) {
        if (!column_is_searched(column))
            continue;
        list_cell(list, row, column->field, cell);
        if (strcasestr(buffer_text(&cell->text), text))
            return true;
    }
    return false;
}

struct sort_key {
    size_t row;
    uint64_t rank;
    char *text;
};

static int compare_keys(const void *a, const void *b, void *reversed)
{
    const struct sort_key *first = a, *second = b;
    /* Adding one makes UNMEASURED the lowest. */
    int order = first->text && second->text ? strcasecmp(first->text, second->text)
                                            : COMPARE(second->rank + 1, first->rank + 1);

    if (order == 0)
        return COMPARE(first->row, second->row);
    return *(bool *)reversed ? -order : order;
}

static void sort_rows(struct list *list, const struct column *column, struct cell *cell)
{
    cleanup_free struct sort_key *keys = calloc(list->count + 1, sizeof(*keys));

    if (!keys)
        return;
    for (size_t i = 0; i < list->count; i++) {
        list_cell(list, list->rows[i], column->field, cell);
        keys[i] = (struct sort_key){
            list->rows[i], cell->rank,
            column->flags & COLUMN_FIGURE ? NULL : strdup(buffer_text(&cell->text))};
    }
    qsort_r(keys, list->count, sizeof(*keys), compare_keys, &list->reversed);
    for (size_t i = 0; i < list->count; i++) {
        list->rows[i] = keys[i].row;
        free(keys[i].text);
    }
}

static void find_selection(struct list *list, bool settled)
{
    size_t last = list->count - (list->count > 0);
    size_t before = list->selected;

    if (list->anchor != ANCHOR_KEY) {
        list->selected = list->anchor == ANCHOR_FIRST ? 0 : last;
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        size_t place = (before + i) % list->count;

        if (list->panel->key(list->dashboard, list->rows[place]) != list->key)
            continue;
        /* A list that is scrolled keeps the row on the same line of the screen. */
        if (list->top > 0)
            list->top = list->top + place - MIN(before, list->top + place);
        list->selected = place;
        return;
    }
    list->selected = MIN(before, last);
    if (settled)
        list_select(list, list->selected);
}

void list_arrange(struct list *list, bool settled)
{
    const struct panel *panel = list->panel;
    const struct column *sorted = list_sort_column(list);
    size_t count = panel->count(list->dashboard);
    bool filtered = *list->filter && !panel->filters_itself;
    struct cell cell = {0};

    if (array_reserve(&list->rows, &list->capacity, count, sizeof(size_t)) < 0)
        count = 0;
    list->count = 0;
    for (size_t row = 0; row < count; row++)
        if (!(panel->hides && panel->hides(list->dashboard, row)) &&
            (!filtered || row_matches(list, row, list->filter, &cell)))
            list->rows[list->count++] = row;
    if (sorted)
        sort_rows(list, sorted, &cell);
    buffer_free(&cell.text);
    find_selection(list, settled);
}

void list_select(struct list *list, size_t place)
{
    if (list->count == 0)
        return;
    list->selected = MIN(place, list->count - 1);
    list->key = list->panel->key(list->dashboard, list->rows[list->selected]);
    list->anchor = ANCHOR_KEY;
}

bool list_search(struct list *list, size_t from, bool forward)
{
    struct cell cell = {0};
    bool found = false;

    for (size_t i = 0; !found && i < list->count; i++) {
        size_t place = (forward ? from + i : from + list->count - i) % list->count;

        found = row_matches(list, list->rows[place], list->search, &cell);
        if (found)
            list_select(list, place);
    }
    buffer_free(&cell.text);
    return found;
}

void list_sort_by(struct list *list, int field)
{
    list->reversed = field == list->sort && !list->reversed;
    list->sort = field;
    list->anchor = ANCHOR_FIRST;
}

void list_sort_by_next(struct list *list)
{
    const struct column *columns = list_columns(list, list->width);
    size_t count = 0, current = SIZE_MAX;

    for (; columns[count].field; count++)
        if (columns[count].field == list->sort)
            current = count;
    /* The entry that ends the columns stands for the order of the rows themselves. */
    for (size_t i = 1; i <= count + 1; i++) {
        const struct column *next = &columns[(current + i) % (count + 1)];

        if (next->field ? next->needs <= list->width && !(next->flags & COLUMN_UNSORTED)
                        : list->panel->first_sort == FIELD_NONE) {
            list_sort_by(list, next->field);
            list->reversed = false;
            return;
        }
    }
}

void list_describe(const struct list *list, struct buffer *out)
{
    struct cell cell = {0};

    for (const struct column *column = list->panel->columns; column->field; column++) {
        list_cell(list, list->rows[list->selected], column->field, &cell);
        if (cell.text.length == 0 || text_equal(cell.text.data, "-"))
            continue;
        buffer_printf(out, "%-13s ", column_name(column));
        text_escape(out, cell.text.data, cell.text.length, ESCAPE_ALL_CONTROLS);
        buffer_printf(out, "%s\n", cell.suffix);
    }
    buffer_free(&cell.text);
}

void list_free(struct list *list)
{
    free(list->rows);
}
