/* Reading one record. Nothing in the file is trusted. */
#include "record/database.h"
#include "record/live.h"
#include "record/lost.h"
#include "util/clock.h"
#include "util/text.h"

/* Rows for each read transaction. A long one, stuck on a slow pipe, would pin the writer's log. */
#define PAGE_ROWS 20000

struct record {
    sqlite3 *db;
    struct buffer path;
    struct buffer comm;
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
    buffer_free(&(*record)->path);
    buffer_free(&(*record)->comm);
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

    if (r < 0)
        return r;
    if (!alive && !summary_is_finished(*summary))
        summary_make_lost(*summary, record->db);
    json_object_set_new(*summary, "record", json_text(path));
    return 0;
}

/* The column's raw bytes, or NULL. */
static const char *column_bytes(sqlite3_stmt *statement, int column, struct buffer *out)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);

    if (!text)
        return NULL;
    buffer_clear(out);
    text_decode(out, text, strlen(text));
    return buffer_text(out);
}

static void column_comm(struct record *record, sqlite3_stmt *statement, int column, char comm[16])
{
    const char *text = column_bytes(statement, column, &record->comm);

    text_format(comm, 16, "%s", text ? text : "");
}

static bool matches_path(const struct glob *glob, const struct stored_event *event)
{
    static const char *const other_paths[] = {"to", "exe", "script", "address"};
    cleanup_buffer struct buffer raw = {0};

    if (event->path && glob_match(glob, event->path))
        return true;
    for (size_t i = 0; event->detail && i < ARRAY_SIZE(other_paths); i++) {
        const char *path = json_get_text(event->detail, other_paths[i]);

        buffer_clear(&raw);
        text_decode(&raw, path, strlen(path));
        if (*path == '/' && glob_match(glob, buffer_text(&raw)))
            return true;
    }
    return false;
}

static int visit_row(struct record *record, sqlite3_stmt *row, const struct event_filter *filter,
                     event_visitor visit, void *userdata)
{
    const char *detail_text = (const char *)sqlite3_column_text(row, 6);
    cleanup_json json_t *detail = detail_text ? json_loads(detail_text, 0, NULL) : NULL;
    struct stored_event event = {
        .seq = statement_quantity(row, 0),
        .time_usec = statement_quantity(row, 1),
        .kind = (enum event_kind)sqlite3_column_int(row, 2),
        .path = column_bytes(row, 3, &record->path),
        .error = sqlite3_column_int(row, 4),
        .write = sqlite3_column_int(row, 5),
        .detail = detail,
        .actor = {.pid = sqlite3_column_int(row, 7),
                  .ppid = sqlite3_column_int(row, 8),
                  .born_usec = statement_quantity(row, 9)},
    };

    if (filter->path && !matches_path(filter->path, &event))
        return 0;
    column_comm(record, row, 10, event.actor.comm);
    return visit(userdata, &event);
}

static int read_number(struct record *record, const char *sql, uint64_t *number,
                       struct error *error)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    int r = database_prepare(record->db, sql, &statement, error);

    *number = 0;
    if (r < 0)
        return r;
    r = sqlite3_step(statement);
    if (r == SQLITE_ROW && sqlite3_column_int64(statement, 0) > 0)
        *number = (uint64_t)sqlite3_column_int64(statement, 0);
    return r == SQLITE_ROW || r == SQLITE_DONE ? 0 : database_failure(record->db, error);
}

#define LAST_SEQ "SELECT max(seq) FROM event_rows"

uint64_t record_last_seq(struct record *record)
{
    struct error ignored;
    uint64_t seq;

    read_number(record, LAST_SEQ, &seq, &ignored);
    return seq;
}

int record_events(struct record *record, struct event_filter *filter, event_visitor visit,
                  void *userdata, struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    uint64_t last = 0;
    int r = read_number(record, LAST_SEQ, &last, error);

    if (r == 0)
        r = database_prepare(
            record->db,
            "SELECT seq, time_usec, kind, text, errno, write, detail, pid, ppid, born_usec, comm"
            " FROM event_rows LEFT JOIN strings ON strings.id = path"
            " LEFT JOIN actors ON actors.id = actor"
            " WHERE seq > ?1 AND seq <= ?2 AND (?3 = 0 OR ?3 >> kind & 1) AND (?4 = 0 OR pid = ?4)"
            " AND (?5 = 0 OR errno) AND time_usec BETWEEN ?6 AND ?7 ORDER BY seq LIMIT ?8",
            &query, error);
    while (r == 0 && filter->after_seq < last) {
        uint64_t values[] = {filter->after_seq,
                             last,
                             filter->kinds,
                             (uint64_t)filter->pid,
                             filter->failed,
                             filter->since_usec,
                             MIN(filter->until_usec, INT64_MAX),
                             PAGE_ROWS};
        size_t rows = 0;
        int step;

        for (size_t i = 0; i < ARRAY_SIZE(values); i++)
            statement_bind_quantity(query, (int)i + 1, values[i]);
        for (; r == 0 && (step = sqlite3_step(query)) == SQLITE_ROW; rows++) {
            filter->after_seq = statement_quantity(query, 0);
            r = visit_row(record, query, filter, visit, userdata);
        }
        if (r == 0 && step != SQLITE_DONE)
            return database_failure(record->db, error);
        if (r == 0 && rows < PAGE_ROWS)
            filter->after_seq = last;
        sqlite3_reset(query);
    }
    return r;
}

int record_processes(struct record *record, struct process_list *list, struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    /* With max(), SQLite takes the other columns from the row that has the maximum. */
    int r = database_prepare(
        record->db,
        "SELECT pid, ppid, start_ticks, threads, cpu_rate, rss_bytes, comm, max(sample)"
        " FROM process_rows"
        " WHERE sample >= (SELECT id FROM sample_rows WHERE complete ORDER BY id DESC LIMIT 1)"
        " GROUP BY +pid HAVING threads > 0 ORDER BY +pid",
        &query, error);

    list->count = 0;
    if (r < 0)
        return r;
    while ((r = sqlite3_step(query)) == SQLITE_ROW) {
        if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(*list->items)) < 0)
            return error_memory(error);

        struct process_sample *process = &list->items[list->count++];

        *process = (struct process_sample){.pid = sqlite3_column_int(query, 0),
                                           .ppid = sqlite3_column_int(query, 1),
                                           .start_ticks = statement_quantity(query, 2),
                                           .threads = statement_quantity(query, 3),
                                           .cpu_usec = UNMEASURED,
                                           .cpu_rate = statement_quantity(query, 4),
                                           .rss_bytes = statement_quantity(query, 5),
                                           .held_bytes = UNMEASURED};
        column_comm(record, query, 6, process->comm);
    }
    return r == SQLITE_DONE ? 0 : database_failure(record->db, error);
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
