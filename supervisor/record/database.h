/* The record's format, and the SQLite plumbing that its reader and writer share. */
#pragma once

#include <sqlite3.h>

#include "halter/record.h"

#define RECORD_SUFFIX ".db"
#define RECORD_VERSION 2
/* All but opens for reading. From format 2 on, a query with this very term can use an index. */
#define NOTABLE_EVENTS "(kind != 3 OR write)"

/* In the errno column, where NULL is success: a call whose result is not known. */
#define ERRNO_UNKNOWN 65535

static inline void stored_event_set_result(struct stored_event *event, int column)
{
    event->unconfirmed = column == ERRNO_UNKNOWN;
    event->error = event->unconfirmed ? 0 : column;
}

#define CHAINED_VERSION 2

/* A process's idle time so long after its row, if it has had no newer one. */
static inline uint64_t idle_after(uint64_t idle_usec, uint64_t elapsed_usec)
{
    return idle_usec == 0 || idle_usec == UNMEASURED ? idle_usec : idle_usec + elapsed_usec;
}

#define cleanup_database CLEANUP(database_close)
#define cleanup_statement CLEANUP(statement_free)

/* The file must not exist. It gets the schema, and a transaction that the caller commits. */
int database_create(sqlite3 **db, const char *path, struct error *error);
/* Refuses a file that is not a record of a version that we know. */
int database_open(sqlite3 **db, const char *path, bool writable, struct error *error);
/* Folds the write-ahead log into the file, which can then be copied on its own. */
void database_settle(sqlite3 *db);
/* The same, where nothing can be on the disk yet. Returns true if it leaves the file to be synced.
 */
bool database_settle_new(sqlite3 *db);
/* Whether some of the database is in its write-ahead log. */
bool database_has_log(const char *path);
/* Closes a new file, and removes it. */
void database_discard(sqlite3 **db);
/* The files of a database are its path with each of these. */
#define DATABASE_PARTS 3
extern const char *const database_suffixes[DATABASE_PARTS];
int database_remove(const char *path, struct error *error);
void database_close(sqlite3 **db);

/* The connection of an open record, for queries of this folder. */
sqlite3 *record_database(struct record *record);

int database_run(sqlite3 *db, const char *sql, struct error *error);
int database_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error);
/* Returns 1 for a row, and 0 after the last. */
int database_step(sqlite3_stmt *statement, struct error *error);
/* The first column of the first row; 0 if there is none, or it is negative. */
int database_number(sqlite3 *db, const char *sql, uint64_t *number, struct error *error);
int database_size(sqlite3 *db, uint64_t *bytes, struct error *error);
/* 0 if it cannot be read. */
int database_format(sqlite3 *db);
/* Describes the connection's latest failure and returns it as a negative errno. */
int database_failure(sqlite3 *db, struct error *error);

int database_read_summary(sqlite3 *db, json_t **summary, struct error *error);
int database_write_summary(sqlite3 *db, const char *text, struct error *error);

void statement_free(sqlite3_stmt **statement);
/* UNMEASURED stands for NULL, and for a column that an older format does not have. */
void statement_bind_quantity(sqlite3_stmt *statement, int position, uint64_t value);
uint64_t statement_quantity(sqlite3_stmt *statement, int column);
/* The bytes that a column's text stands for, in `out`; or NULL. */
const char *statement_bytes(sqlite3_stmt *statement, int column, struct buffer *out);
void statement_comm(sqlite3_stmt *statement, int column, char comm[16]);
