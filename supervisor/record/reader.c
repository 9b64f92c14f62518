/* Reading one record. Nothing in the file is trusted. */
#include "record/chain.h"
#include "record/live.h"
#include "record/lost.h"

struct record {
    sqlite3 *db;
};

sqlite3 *record_database(struct record *record)
{
    return record->db;
}

int record_open(struct record **result, const char *path, struct error *error)
{
    cleanup_record struct record *record = calloc(1, sizeof(*record));
    int r = record ? database_open(&record->db, path, false, error) : error_memory(error);

    if (r == 0)
        *result = pointer_take(&record);
    return r;
}

void record_closep(struct record **record)
{
    if (!*record)
        return;
    database_close(&(*record)->db);
    free(pointer_take(record));
}

const char *record_path(const struct record *record)
{
    return sqlite3_db_filename(record->db, "main");
}

int record_summary(struct record *record, json_t **summary, struct error *error)
{
    const char *path = record_path(record);
    /* Asked first: a supervisor writes its verdict before it lets go. */
    bool alive = live_is_held(path);
    int r = database_read_summary(record->db, summary, error);
    struct error ignored;
    struct link last;

    if (r < 0)
        return r;
    /* The digest covers the summary, so it cannot be stored in it. */
    if (summary_is_finished(*summary) && chain_read_head(record->db, &last, &ignored) == 0)
        link_put_digest(&last, *summary);
    if (!alive && !summary_is_finished(*summary))
        summary_make_lost(*summary, record->db);
    json_object_set_new(*summary, "record", json_text(path));
    return 0;
}

int record_output(struct record *record, uint64_t *position, output_visitor visit, void *userdata,
                  struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    int r = database_prepare(
        record->db, "SELECT id, stream, data FROM output WHERE id > ? ORDER BY id", &query, error);

    if (r < 0)
        return r;
    statement_bind_quantity(query, 1, *position);
    while ((r = sqlite3_step(query)) == SQLITE_ROW) {
        const char *data = sqlite3_column_blob(query, 2);

        *position = statement_quantity(query, 0);
        r = visit(userdata, sqlite3_column_int(query, 1), data ? data : "",
                  (size_t)sqlite3_column_bytes(query, 2));
        if (r < 0)
            return r;
    }
    return r == SQLITE_DONE ? 0 : database_failure(record->db, error);
}
