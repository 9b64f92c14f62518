/* A panel says what its rows hold. A list owns their order, the selection and the scrolling. */
#pragma once

#include <limits.h>

#include "widgets.h"

struct dashboard;

enum cell_form {
    CELL_TEXT,
    CELL_METER,
    CELL_CPU_SPARK,
    CELL_RSS_SPARK,
};

struct cell {
    enum cell_form form;
    struct buffer text;
    enum style style;
    bool is_path;    /* loses its start if it is too long */
    char suffix[48]; /* faint, and kept when the text is cut */
    unsigned depth;  /* in a tree, as in struct resident */
    uint64_t branches;
    uint64_t rank;  /* what a column of figures sorts by */
    double share;   /* a meter's */
    uint64_t bound; /* a sparkline's top, if it has one */
    const struct series *series;
};

enum column_flag {
    COLUMN_FIGURE = 1 << 0, /* sorts by rank, the highest first */
    COLUMN_RIGHT = 1 << 1,
    COLUMN_BELOW = 1 << 2, /* on the row's second line */
    COLUMN_UNSORTED = 1 << 3,
    COLUMN_NUMBER = COLUMN_FIGURE | COLUMN_RIGHT,
};

#define FIELD_NONE 0
#define COLUMNS_MAX 20
/* As a column's `needs`: it is shown only among the details of a row. */
#define DETAILS_ONLY INT_MAX

struct column {
    int field;
    const char *title;
    int width;
    unsigned flags;
    int growth; /* its part of the room that is left over, or lacking */
    int needs;  /* the panel's least width for it to be shown */
};

struct panel {
    const char *title;
    const struct column *columns; /* ends with FIELD_NONE */
    const struct column *narrow;  /* optional: two lines a row, below `wide_width` */
    int wide_width;
    int first_sort; /* FIELD_NONE for the order of the rows */
    bool filters_itself;

    size_t (*count)(const struct dashboard *dashboard);
    /* What stays the same when a row moves. */
    uint64_t (*key)(const struct dashboard *dashboard, size_t row);
    void (*cell)(const struct dashboard *dashboard, size_t row, int field, struct cell *cell);
    /* What to say beside the title, and what in place of no rows. */
    void (*note)(const struct dashboard *dashboard, struct buffer *out);
    const char *(*empty)(const struct dashboard *dashboard);
    /* Optional. */
    bool (*hides)(const struct dashboard *dashboard, size_t row);
    struct moment (*moment)(const struct dashboard *dashboard, size_t row);
};

enum anchor {
    ANCHOR_FIRST,
    ANCHOR_LAST,
    ANCHOR_KEY,
};

struct list {
    const struct panel *panel;
    const struct dashboard *dashboard;
    size_t *rows; /* those that pass the filter, in order */
    size_t count, capacity;

    enum anchor anchor; /* what the selection keeps to */
    uint64_t key;
    size_t selected, top;
    size_t page; /* rows, when it was last drawn */
    int width;

    int sort;
    bool reversed;
    char filter[FILTER_SIZE];
    char search[FILTER_SIZE];
};

/* After the panel's rows have changed. Until they have `settled`, a missing row may yet come. */
void list_arrange(struct list *list, bool settled);
void list_select(struct list *list, size_t place);
/* Selects the first match from this place on, or back, wrapping around. */
bool list_search(struct list *list, size_t from, bool forward);
/* The same field again reverses the order. */
void list_sort_by(struct list *list, int field);
void list_sort_by_next(struct list *list);
/* Every field of the selected row in full, a line each. */
void list_describe(const struct list *list, struct buffer *out);
void list_free(struct list *list);

const struct column *list_columns(const struct list *list, int width);
const struct column *list_sort_column(const struct list *list);
const char *column_name(const struct column *column);
bool column_is_searched(const struct column *column);
/* Fills the cell afresh. Its text is the caller's to free. */
void list_cell(const struct list *list, size_t row, int field, struct cell *cell);

void cell_set(struct cell *cell, enum style style, const char *text);
void cell_set_figure(struct cell *cell, uint64_t value, struct unit_text (*format)(uint64_t));
void cell_set_meter(struct cell *cell, uint64_t used, uint64_t bound,
                    struct unit_text (*format)(uint64_t));
