#include "record/verify.h"

#include <sodium.h>

#include "record/chain.h"
#include "record/schema.h"
#include "util/text.h"

#define PROBLEMS_LISTED 20
#define COLUMNS_MAX 16

/* A table's rows in order, from the first that no link has yet taken. */
struct cursor {
    sqlite3_stmt *rows;
    bool has_row;
};

struct verifier {
    sqlite3 *db;
    struct verification *result;
    struct chain chain;
    struct cursor cursors[TABLE_COUNT];
    struct error *error;
    /* Of the link at hand. */
    struct buffer absent; /* a byte for each of its rows */
    uint64_t faults;
};

static const char *const nouns[TABLE_COUNT] = {"path",   "process",         "event",
                                               "sample", "piece of output", "process of sample"};

void verification_add(struct verification *verification, const char *table, uint64_t row,
                      const char *format, ...)
{
    cleanup_buffer struct buffer message = {0};
    va_list arguments;

    if (!verification->problems)
        verification->problems = json_array();
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    if (json_array_size(verification->problems) == PROBLEMS_LISTED ||
        json_array_append_new(verification->problems,
                              json_pack("{ss? so so}", "table", table, "row", json_quantity(row),
                                        "message", json_text(buffer_text(&message)))) < 0)
        verification->unlisted++;
}

void verification_free(struct verification *verification)
{
    json_decref(verification->problems);
}

/* Nobody knows a path or a process by its row, but each belongs to events. */
static void add_first_use(struct verifier *verifier, enum table table, int64_t row, char *text,
                          size_t size)
{
    struct error ignored;
    char sql[96];
    uint64_t seq;

    text_format(sql, sizeof(sql), "SELECT seq FROM event_rows WHERE %s = %jd ORDER BY seq",
                table == TABLE_STRINGS ? "path" : "actor", (intmax_t)row);
    if (database_number(verifier->db, sql, &seq, &ignored) == 0 && seq > 0)
        text_append(text, size, "; it is first used by event %ju", (uintmax_t)seq);
}

static void report_rows(struct verifier *verifier, enum table table, int64_t first, int64_t last,
                        const char *what)
{
    char text[160];

    verifier->faults++;
    if (first < last)
        text_format(text, sizeof(text), "rows %jd to %jd of %s were %s", (intmax_t)first,
                    (intmax_t)last, table_name(table), what);
    else if (table <= TABLE_ACTORS)
        text_format(text, sizeof(text), "the %s in row %jd of %s was %s", nouns[table],
                    (intmax_t)first, table_name(table), what);
    else
        text_format(text, sizeof(text), "%s%s %jd was %s", table == TABLE_PROCESSES ? "a " : "",
                    nouns[table], (intmax_t)first, what);
    if (first == last && table <= TABLE_ACTORS &&
        json_array_size(verifier->result->problems) < PROBLEMS_LISTED)
        add_first_use(verifier, table, first, text, sizeof(text));
    verification_add(verifier->result, table_name(table), (uint64_t)first, "%s", text);
}

static int advance(struct verifier *verifier, enum table table)
{
    struct cursor *cursor = &verifier->cursors[table];
    int r = database_step(cursor->rows, verifier->error);

    cursor->has_row = r > 0;
    return MIN(r, 0);
}

/* The number of the cursor's row or, for a process, of its sample. */
static int64_t current(const struct verifier *verifier, enum table table)
{
    const struct cursor *cursor = &verifier->cursors[table];

    return cursor->has_row ? sqlite3_column_int64(cursor->rows, 0) : INT64_MAX;
}

/* Reports the rows up to this number, which no link covers. */
static int skip_added(struct verifier *verifier, enum table table, int64_t through)
{
    int64_t first = current(verifier, table), last = first;
    bool any = false;
    int r = 0;

    while (r == 0 && verifier->cursors[table].has_row && current(verifier, table) <= through) {
        any = true;
        last = current(verifier, table);
        r = advance(verifier, table);
    }
    if (any)
        report_rows(verifier, table, first, last, "added");
    return r;
}

static int take_row(struct verifier *verifier, enum table table)
{
    sqlite3_stmt *row = verifier->cursors[table].rows;
    struct value values[COLUMNS_MAX];
    size_t count = 0;

    for (int column = table < NUMBERED_TABLES; column < sqlite3_column_count(row); column++)
        values[count++] = value_of_column(row, column);
    chain_add(&verifier->chain, table, values, count);
    return advance(verifier, table);
}

static int take_rows(struct verifier *verifier, enum table table, int64_t last)
{
    int64_t row = (int64_t)verifier->chain.last_rows[table] + 1;
    int r = skip_added(verifier, table, row - 1);

    for (int64_t reported = 0; r == 0 && row <= last; row++) {
        bool absent = current(verifier, table) != row;

        buffer_add(&verifier->absent, &absent, 1);
        if (absent && row > reported) {
            reported = MAX(MIN(current(verifier, table) - 1, last), row);
            report_rows(verifier, table, row, reported, "removed");
        }
        if (absent)
            chain_add(&verifier->chain, table, NULL, 0);
        else
            r = take_row(verifier, table);
        if (r == 0 && table == TABLE_SAMPLES)
            r = skip_added(verifier, TABLE_PROCESSES, row - 1);
        while (r == 0 && table == TABLE_SAMPLES && current(verifier, TABLE_PROCESSES) == row)
            r = take_row(verifier, TABLE_PROCESSES);
    }
    return r;
}

static void compare_marks(struct verifier *verifier, const struct link *link, const char *stored,
                          const char *found)
{
    size_t at = 0;

    for (enum table table = 0; table < NUMBERED_TABLES; table++)
        for (uint64_t row = verifier->chain.head.last_rows[table] + 1;
             row <= link->last_rows[table]; row++, at++)
            if (!verifier->absent.data[at] &&
                memcmp(stored + at * MARK_BYTES, found + at * MARK_BYTES, MARK_BYTES) != 0)
                report_rows(verifier, table, (int64_t)row, (int64_t)row, "changed");
}

/* The marks are in the file, so a link cannot have us look for more rows than that has room for. */
static bool follows(const struct link *link, const struct link *head, size_t marks_bytes)
{
    uint64_t rows = 0;

    for (enum table table = 0; table < NUMBERED_TABLES; table++) {
        if (link->last_rows[table] < head->last_rows[table])
            return false;
        rows += link->last_rows[table] - head->last_rows[table];
    }
    return link->id == head->id + 1 && !head->final && rows * MARK_BYTES == marks_bytes;
}

/* Returns 1 if the chain is broken, so that nothing after can be checked. */
static int check_link(struct verifier *verifier, sqlite3_stmt *row)
{
    const struct link *head = &verifier->chain.head;
    cleanup_buffer struct buffer marks = {0};
    struct link link;
    bool valid = chain_read_link(row, &link);
    struct value stored = value_of_column(row, LINK_MARKS_COLUMN);
    int r = 0;

    if (!valid || !follows(&link, head, stored.length)) {
        verification_add(verifier->result, "chain", head->id + 1,
                         "the chain is broken at link %ju, so nothing after event %ju is covered",
                         (uintmax_t)head->id + 1, (uintmax_t)head->last_rows[TABLE_EVENTS]);
        return 1;
    }
    verifier->faults = 0;
    buffer_clear(&verifier->absent);
    for (enum table table = 0; r == 0 && table < NUMBERED_TABLES; table++)
        r = take_rows(verifier, table, (int64_t)link.last_rows[table]);
    if (r < 0)
        return r;

    struct link again = link;

    if (chain_close(&verifier->chain, &again, &marks) < 0 || verifier->absent.failed)
        return error_memory(verifier->error);
    if (memcmp(again.hash, link.hash, HASH_BYTES) != 0) {
        compare_marks(verifier, &link, stored.bytes, buffer_text(&marks));
        if (verifier->faults == 0)
            verification_add(verifier->result, "chain", link.id,
                             "link %ju of the chain does not match: it, the link before, or what "
                             "was written after event %ju and up to event %ju was changed",
                             (uintmax_t)link.id, (uintmax_t)head->last_rows[TABLE_EVENTS],
                             (uintmax_t)link.last_rows[TABLE_EVENTS]);
    } else if (memcmp(stored.bytes, buffer_text(&marks), stored.length) != 0) {
        verification_add(verifier->result, "chain", link.id, "link %ju of the chain was changed",
                         (uintmax_t)link.id);
    }
    chain_resume(&verifier->chain, &link);
    return 0;
}

static int check_summary(struct verifier *verifier)
{
    const struct link *head = &verifier->chain.head;
    cleanup_statement sqlite3_stmt *query = NULL;
    int r = database_prepare(verifier->db, "SELECT summary, rowid FROM job ORDER BY rowid", &query,
                             verifier->error);

    if (r == 0)
        r = database_step(query, verifier->error);
    if (r < 0)
        return r;

    struct value text = value_of_column(query, 0);
    cleanup_json json_t *summary = text.bytes ? json_loadb(text.bytes, text.length, 0, NULL) : NULL;
    bool covered = text.type == SQLITE_TEXT && sqlite3_column_int64(query, 1) == 1 &&
                   link_covers_summary(head, text.bytes, text.length);

    if (!covered && !head->final && (head->id == 0 || summary_is_finished(summary)))
        verification_add(verifier->result, "chain", head->id + 1,
                         "the end is cut off: the chain stops after event %ju, before the verdict",
                         (uintmax_t)head->last_rows[TABLE_EVENTS]);
    else if (!covered)
        verification_add(verifier->result, "job", 1, "the job's description or verdict was %s",
                         r > 0 ? "changed" : "removed");
    if (r > 0 && (r = database_step(query, verifier->error)) > 0)
        verification_add(verifier->result, "job", statement_quantity(query, 1),
                         "a second description of the job was added");
    return MIN(r, 0);
}

static int check_chain(struct verifier *verifier)
{
    cleanup_statement sqlite3_stmt *links = NULL;
    int r = database_prepare(verifier->db, LINK_QUERY " ORDER BY id", &links, verifier->error);

    for (enum table table = 0; r == 0 && table < TABLE_COUNT; table++) {
        char sql[64];

        text_format(sql, sizeof(sql), "SELECT * FROM %s ORDER BY 1%s", table_name(table),
                    table == TABLE_PROCESSES ? ", 2" : "");
        r = database_prepare(verifier->db, sql, &verifier->cursors[table].rows, verifier->error);
        if (r == 0)
            r = advance(verifier, table);
    }
    while (r == 0 && (r = database_step(links, verifier->error)) > 0)
        r = check_link(verifier, links);
    if (r == 0)
        r = check_summary(verifier);
    for (enum table table = 0; r == 0 && table < TABLE_COUNT; table++)
        r = skip_added(verifier, table, INT64_MAX);
    return MIN(r, 0);
}

/* The rows can be intact, and an index still hide some of them from a search. */
static int check_structure(struct verifier *verifier)
{
    cleanup_statement sqlite3_stmt *objects = NULL;
    cleanup_statement sqlite3_stmt *faults = NULL;
    int format = database_format(verifier->db);
    bool foreign = false;
    int r = database_prepare(verifier->db, "SELECT sql, type, name FROM sqlite_schema", &objects,
                             verifier->error);

    while (r >= 0 && (r = database_step(objects, verifier->error)) > 0) {
        if (schema_includes(format, (const char *)sqlite3_column_text(objects, 0)))
            continue;
        verification_add(verifier->result, "sqlite_schema", UNMEASURED, "the %s '%s' was added",
                         sqlite3_column_text(objects, 1), sqlite3_column_text(objects, 2));
        foreign = true;
    }
    /* The check would evaluate the expressions of a stranger's tables and indexes. */
    if (r < 0 || foreign)
        return r;
    r = database_prepare(verifier->db, "PRAGMA integrity_check(3)", &faults, verifier->error);
    while (r >= 0 && (r = database_step(faults, verifier->error)) > 0) {
        const char *fault = (const char *)sqlite3_column_text(faults, 0);

        if (fault && !text_equal(fault, "ok"))
            verification_add(verifier->result, NULL, UNMEASURED, "the file is damaged: %s", fault);
    }
    return r;
}

int record_verify(struct record *record, struct verification *verification, struct error *error)
{
    struct verifier verifier = {record_database(record), verification, .error = error};
    const struct link *head = &verifier.chain.head;
    int format = database_format(verifier.db);

    if (format < CHAINED_VERSION) {
        verification_add(verification, NULL, UNMEASURED,
                         "the record has format %d, which has no hash chain, so a change to it "
                         "would not show",
                         format);
        return 0;
    }
    if (sodium_init() < 0)
        return error_set(error, -EIO, "cannot start libsodium");

    /* One transaction, so that a live job's record holds still. */
    int r = database_run(verifier.db, "BEGIN", error);

    if (r == 0)
        r = check_chain(&verifier);
    if (r == 0)
        r = check_structure(&verifier);
    if (r == -EBADMSG)
        verification_add(verification, NULL, UNMEASURED, "%s, at or after event %ju", error->text,
                         (uintmax_t)verifier.chain.last_rows[TABLE_EVENTS]);
    verification->chained = true;
    verification->sealed = head->final;
    verification->events = head->last_rows[TABLE_EVENTS];
    verification->samples = head->last_rows[TABLE_SAMPLES];
    sodium_bin2hex(verification->digest, sizeof(verification->digest), head->hash, HASH_BYTES);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        statement_free(&verifier.cursors[table].rows);
    sqlite3_exec(verifier.db, "ROLLBACK", NULL, NULL, NULL);
    chain_free(&verifier.chain);
    buffer_free(&verifier.absent);
    return r == -EBADMSG ? 0 : r;
}
