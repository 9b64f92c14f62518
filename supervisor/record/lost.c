#include "record/lost.h"

#include "record/announce.h"
#include "record/chain.h"

static void recount(json_t *summary, sqlite3 *db)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    json_t *events = json_object_get(summary, "events");
    json_t *lost = json_object_get(events, "lost");
    struct error ignored;

    if (database_prepare(db,
                         "SELECT kind, count(*), sum(json_extract(detail, '$.lost'))"
                         " FROM event_rows GROUP BY kind",
                         &statement, &ignored) < 0)
        return;
    while (sqlite3_step(statement) == SQLITE_ROW) {
        enum event_kind kind = (enum event_kind)sqlite3_column_int(statement, 0);
        json_int_t count = sqlite3_column_int64(statement, 1);
        const char *key = kind == EVENT_GAP ? "gaps" : event_kind_name(kind);

        if (kind == EVENT_ACTION)
            json_object_set_new(summary, "actions", json_integer(count));
        json_integer_set(json_object_get(events, key), count);
        /* What a full record leaves out is in the summary up to a minute before it is in a gap. */
        if (kind == EVENT_GAP && sqlite3_column_int64(statement, 2) > json_integer_value(lost))
            json_integer_set(lost, sqlite3_column_int64(statement, 2));
    }
}

void summary_make_lost(json_t *summary, sqlite3 *db)
{
    static const char *const unknown[] = {"exit_code",   "signal",    "processes",
                                          "cpu_percent", "rss_bytes", "memory_bytes"};

    json_object_set_new(summary, "state", json_string("finished"));
    json_object_set_new(summary, "verdict", json_string("lost"));
    json_object_set_new(
        summary, "reason",
        json_string(*json_get_text(summary, "adopted") ? LOST_ADOPTED_REASON : LOST_REASON));
    for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
        json_object_set_new(summary, unknown[i], json_null());
    json_object_set_new(summary, "exit_status", json_integer(LOST_EXIT_STATUS));
    recount(summary, db);
}

/* A summary that someone has changed is left for `verify` to find, and not given a link. */
static int store_verdict(sqlite3 *db, json_t *summary, struct error *error)
{
    CLEANUP(chain_free) struct chain chain = {0};
    cleanup_statement sqlite3_stmt *stored = NULL;
    cleanup_buffer struct buffer text = {0};
    struct link head;

    json_append(&text, summary);
    if (text.failed)
        return error_memory(error);
    if (database_format(db) < CHAINED_VERSION)
        return database_write_summary(db, text.data, error);

    int r = chain_read_head(db, &head, error);

    if (r == 0)
        r = database_prepare(db, "SELECT summary FROM job", &stored, error);
    if (r == 0)
        r = database_step(stored, error);
    if (r < 0)
        return r;

    struct value before = value_of_column(stored, 0);

    if (head.final || !link_covers_summary(&head, before.bytes, before.length))
        return error_set(error, -EBADMSG, "the job's description was changed");
    sqlite3_reset(stored);
    chain_resume(&chain, &head);
    r = database_run(db, "BEGIN IMMEDIATE", error);
    if (r == 0)
        r = chain_write(&chain, db, text.data, true, error);
    if (r == 0)
        r = database_run(db, "COMMIT", error);
    if (r == 0)
        link_put_digest(&chain.head, summary);
    return r;
}

int record_mark_lost(const char *path, struct error *error)
{
    cleanup_database sqlite3 *db = NULL;
    cleanup_json json_t *summary = NULL;
    int r = database_open(&db, path, true, error);

    if (r == 0)
        r = database_read_summary(db, &summary, error);
    if (r == 0 && !summary_is_finished(summary)) {
        summary_make_lost(summary, db);
        r = store_verdict(db, summary, error);
        announce_verdict(summary);
    }
    if (r == 0)
        database_settle(db);
    /* The supervisor died while making the file, before the command could start. */
    if (r == -ENODATA)
        database_discard(&db);
    return r;
}
