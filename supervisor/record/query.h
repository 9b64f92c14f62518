/* A user's SQL over a record, with the views `events`, `processes` and `samples`. */
#pragma once

#include "halter/record.h"

struct query;

#define cleanup_query CLEANUP(query_free)

/* Refuses all but one statement that only reads. The record is good for nothing else afterwards. */
int query_open(struct query **query, struct record *record, const json_t *job, const char *sql,
               struct error *error);
void query_free(struct query **query);

/* The names of the columns, as an array. */
json_t *query_columns(const struct query *query);
/*
 * Returns 1 with the next row's values in an array, and 0 after the last. Text is valid UTF-8, and
 * a blob is in hexadecimal.
 */
int query_next(struct query *query, json_t **row, struct error *error);
