/* The tables of each format of record. docs/records.md describes each column. */
#pragma once

#include "record/database.h"

int schema_create(sqlite3 *db, struct error *error);
/*
 * Refuses a file whose tables are not defined as its format has them: a table that is really a
 * view, or has a computed column, would have us run its author's SQL.
 */
int schema_check(sqlite3 *db, int format, struct error *error);
/* Whether this definition, from sqlite_schema, is one of the format's. */
bool schema_includes(int format, const char *sql);
