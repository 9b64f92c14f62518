/* The rows of a query, for people, for spreadsheets and for programs. */
#pragma once

#include "record/query.h"
#include "review/sink.h"

enum row_format {
    ROWS_TABLE,
    ROWS_CSV,
    ROWS_JSON,
};

/* `expected` is about how many rows there are, or 0. */
int rows_write(struct query *query, enum row_format format, uint64_t expected, struct sink *sink,
               struct error *error);
/* Appends one field of CSV, which no spreadsheet takes for a formula. */
void csv_add_text(struct buffer *out, const char *text, size_t length);
