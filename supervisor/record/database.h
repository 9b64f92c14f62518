/* The record's format, and the SQLite plumbing that its reader and writer share. */
#pragma once

#include <sqlite3.h>

#include "halter/record.h"

#define RECORD_SUFFIX ".db"
#define RECORD_VERSION 2
/* All but opens for reading. From format 2 on, a query with this very term can use an index. */
#define NOTABLE_EVENTS "(kind != 3 OR write)"

#define cleanup_database CLEANUP(database_close)
#define cleanup_statement CLEANUP(statement_free)

/* The file must not exist. It gets the schema, and a transaction that the caller commits. */
int database_create(sqlite3 **db, const char *path, struct error *error);
/* Refuses a file that is not a record of a version that we know. */
int database_open(sqlite3 **db, const char *path, bool writable, struct error *error);
/* Folds the write-ahead log into the file, which can then be copied on its own. */
void database_settle(sqlite3 *db);
void database_close(sqlite3 **db);

/* The connection of an open record, for queries of this folder. */
sqlite3 *record_database(struct record *record);

int database_run(sqlite3 *db, const char *sql, struct error *error);
int database_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error);
/* Describes the connection's latest failure and returns it as a negative errno. */
int database_failure(sqlite3 *db, struct error *error);

int database_read_summary(sqlite3 *db, json_t **summary, struct error *error);
int database_write_summary(sqlite3 *db, const char *text, struct error *error);

void statement_free(sqlite3_stmt **statement);
/* UNMEASURED and NULL stand for each other. */
void statement_bind_quantity(sqlite3_stmt *statement, int position, uint64_t value);
uint64_t statement_quantity(sqlite3_stmt *statement, int column);
