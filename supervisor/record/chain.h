/* The hash chain over a record's rows, as the writer makes it and `verify` makes it again. */
#pragma once

#include "record/database.h"

#define HASH_BYTES 32
#define MARK_BYTES 2

/* Those before TABLE_PROCESSES number their rows from 1, and have a column in `chain`. */
enum table {
    TABLE_STRINGS,
    TABLE_ACTORS,
    TABLE_EVENTS,
    TABLE_SAMPLES,
    TABLE_OUTPUT,
    TABLE_PROCESSES, /* its rows count as part of their sample */
    TABLE_COUNT,
};

#define NUMBERED_TABLES TABLE_PROCESSES

const char *table_name(enum table table);

/* One column of one row. */
struct value {
    int type; /* SQLITE_NULL and its kin */
    uint64_t number;
    const void *bytes;
    size_t length;
};

/* UNMEASURED and a NULL pointer give NULL. */
struct value value_number(uint64_t number);
struct value value_bytes(int type, const void *bytes, size_t length);
struct value value_of_column(sqlite3_stmt *statement, int column);
/* Runs an INSERT with these values. Given those of its last run, it binds only what differs. */
int values_insert(sqlite3_stmt *statement, const struct value *values, size_t count,
                  const struct value *bound);

struct link {
    uint64_t id;
    uint64_t last_rows[NUMBERED_TABLES];
    bool final; /* the summary has the verdict */
    unsigned char summary_hash[HASH_BYTES];
    unsigned char hash[HASH_BYTES];
};

struct chain {
    struct link head;                    /* all zero at first */
    uint64_t last_rows[NUMBERED_TABLES]; /* with those added since the head */
    struct buffer rows[NUMBERED_TABLES];
    struct buffer marks[NUMBERED_TABLES]; /* of the rows, to tell which of them has changed */
    size_t row_starts[NUMBERED_TABLES];
};

/* The values leave out the number of a numbered row, which is the next. */
void chain_add(struct chain *chain, enum table table, const struct value *values, size_t count);
/* Whether so much has been added that it is time for a link. */
bool chain_is_due(const struct chain *chain);
/* Completes `next`, which has its summary already, and `marks`. */
int chain_close(struct chain *chain, struct link *next, struct buffer *marks);
/* Drops what was added, and goes on from this link. */
void chain_resume(struct chain *chain, const struct link *head);
void chain_free(struct chain *chain);

/* Stores a link for what was added and, unless it is NULL, for this new summary. */
int chain_write(struct chain *chain, sqlite3 *db, const char *summary, bool final,
                struct error *error);

#define LINK_QUERY "SELECT * FROM chain"
#define LINK_MARKS_COLUMN 9

/* From a row of LINK_QUERY. Returns false if it has values that no link has. */
bool chain_read_link(sqlite3_stmt *row, struct link *link);
/* Gives -ENOENT if the record has no link. */
int chain_read_head(sqlite3 *db, struct link *link, struct error *error);
bool link_covers_summary(const struct link *link, const void *summary, size_t length);
/* Sets the summary's `digest`, if this link ends the chain. */
void link_put_digest(const struct link *link, json_t *summary);
