/* Rows that wait to be inserted together: starting a statement costs more than a row does. */
#pragma once

#include "record/chain.h"

#define GROUP_ROWS 32
#define GROUP_COLUMNS_MAX 8

struct row_group {
    sqlite3 *db;
    const char *insert; /* of one row, with its values last */
    size_t columns;

    sqlite3_stmt *one, *all;
    size_t length; /* in values */
    struct value values[GROUP_ROWS * GROUP_COLUMNS_MAX];
    struct value bound[GROUP_ROWS * GROUP_COLUMNS_MAX]; /* to `all` */
};

/* The bytes of the values must last until the group is flushed, which a full one is at once. */
int row_group_add(struct row_group *group, const struct value *values, struct error *error);
int row_group_flush(struct row_group *group, struct error *error);
void row_group_free(struct row_group *group);
