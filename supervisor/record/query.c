#include "record/query.h"

#include <math.h>
#include <sodium.h>

#include "record/database.h"
#include "record/family.h"
#include "util/clock.h"
#include "util/text.h"

#define KEY(name) ", detail->>'" name "' AS \"" name "\""
#define MOMENT "wall_time(time_usec) AS time, time_usec / 1e6 AS elapsed_seconds"

/* They are made afresh, and are never the file's own, whose SQL could be anyone's. */
/* clang-format off */
static const char views[] =
    "CREATE TEMP VIEW events AS SELECT seq, " MOMENT ", kind_name(kind) AS kind, pid, ppid, comm,"
    " text AS path, CASE WHEN kind != 3 THEN NULL WHEN write THEN 'write' ELSE 'read' END AS access,"
    " errno_name(errno) AS errno"
    KEY("argv") KEY("cwd") KEY("exe") KEY("script") KEY("to") KEY("exchange")
    KEY("exit_code") KEY("signal") KEY("cpu_seconds") KEY("peak_rss_bytes")
    KEY("protocol") KEY("address") KEY("port") KEY("host") KEY("call")
    KEY("tool") KEY("arguments") KEY("allowed") KEY("status") KEY("duration_seconds") KEY("result")
    KEY("action") KEY("rule") KEY("reason") KEY("lost")
    KEY("truncated") KEY("masked") KEY("found")
    " FROM event_rows LEFT JOIN strings ON strings.id = path"
    " LEFT JOIN actors ON actors.id = actor;"

    "CREATE TEMP TABLE process_objects(id INTEGER PRIMARY KEY, detail TEXT);"
    "CREATE TEMP VIEW processes AS SELECT id"
    KEY("parent") KEY("pid") KEY("ppid") KEY("comm") KEY("seq") KEY("path") KEY("argv") KEY("cwd")
    KEY("exe") KEY("earlier") KEY("denied") KEY("found") KEY("started") KEY("elapsed_seconds")
    KEY("wall_seconds") KEY("cpu_seconds") KEY("peak_rss_bytes") KEY("exit_code") KEY("signal")
    " FROM process_objects;";
/* clang-format on */

#define SAMPLES_VIEW(source)                                                                     \
    "CREATE TEMP VIEW samples AS SELECT " MOMENT ", cpu_usec / 1e6 AS cpu_seconds,"              \
    " cpu_rate / 100.0 AS cpu_percent, rss_bytes, memory_bytes, held_bytes, processes, threads," \
    " files, read_bytes, written_bytes, pressure / 100.0 AS pressure_percent,"                   \
    " idle_usec / 1e6 AS idle_seconds FROM " source
#define FORMAT_1_SAMPLES                                                                       \
    "(SELECT *, NULL AS held_bytes, NULL AS files, NULL AS read_bytes, NULL AS written_bytes," \
    " NULL AS pressure, NULL AS idle_usec FROM sample_rows)"

struct query {
    sqlite3 *db;
    sqlite3_stmt *statement;
    uint64_t started_wall_usec;
    bool reads_processes;
};

static void give_text(sqlite3_context *context, sqlite3_value *argument, const char *text)
{
    if (sqlite3_value_type(argument) != SQLITE_NULL)
        sqlite3_result_text(context, text, -1, SQLITE_TRANSIENT);
}

static void give_wall_time(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    const struct query *query = sqlite3_user_data(context);
    uint64_t wall_usec = query->started_wall_usec + (uint64_t)sqlite3_value_int64(*arguments);

    give_text(context, *arguments, timestamp_format(wall_usec).text);
}

static void give_kind_name(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    give_text(context, *arguments, event_kind_name((enum event_kind)sqlite3_value_int(*arguments)));
}

static void give_errno_name(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    int code = sqlite3_value_int(*arguments);

    if (code)
        give_text(context, *arguments, code == ERRNO_UNKNOWN ? "unknown" : errno_name(code).text);
}

static int authorize(void *userdata, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    struct query *query = userdata;

    if (action == SQLITE_READ)
        query->reads_processes |= text_equal(first, "process_objects");
    if (action == SQLITE_PRAGMA)
        return strcasecmp(first, "table_info") == 0 ? SQLITE_OK : SQLITE_DENY;
    /* The first use of a function such as json_each asks for this, and changes nothing. */
    if (action == SQLITE_UPDATE && text_equal(first, "sqlite_master"))
        return SQLITE_OK;
    if (action == SQLITE_FUNCTION)
        return text_equal(second, "load_extension") || text_equal(second, "fts3_tokenizer")
                   ? SQLITE_DENY
                   : SQLITE_OK;
    return action == SQLITE_READ || action == SQLITE_SELECT || action == SQLITE_RECURSIVE
               ? SQLITE_OK
               : SQLITE_DENY;
}

static int make_views(struct query *query, struct error *error)
{
    static const char *modules[] = {"json_each", "json_tree", NULL};
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
    sqlite3 *db = query->db;

    sqlite3_drop_modules(db, modules);
    sqlite3_create_function(db, "wall_time", 1, flags, query, give_wall_time, NULL, NULL);
    sqlite3_create_function(db, "kind_name", 1, flags, NULL, give_kind_name, NULL, NULL);
    sqlite3_create_function(db, "errno_name", 1, flags, NULL, give_errno_name, NULL, NULL);
    /* Else a mistyped "column" would be taken for a string, and give rows of itself. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);

    int r = database_run(db, views, error);

    return r < 0 ? r
                 : database_run(db,
                                database_format(db) == 1 ? SAMPLES_VIEW(FORMAT_1_SAMPLES)
                                                         : SAMPLES_VIEW("sample_rows"),
                                error);
}

static int fill_processes(struct record *record, const json_t *job, struct error *error)
{
    cleanup_family struct family family = {0};
    cleanup_statement sqlite3_stmt *insert = NULL;
    int r = family_load(&family, record, job, error);

    if (r == 0)
        r = database_prepare(record_database(record),
                             "INSERT INTO temp.process_objects VALUES(NULL, ?)", &insert, error);
    if (r == 0)
        r = database_run(record_database(record), "BEGIN", error);
    for (uint32_t member = 1; r == 0 && member < family.count; member++) {
        cleanup_json json_t *process = NULL;
        cleanup_buffer struct buffer text = {0};

        r = family_describe(&family, member, USEC_NEVER, &process, error);
        if (r < 0)
            break;
        json_append(&text, process);
        sqlite3_bind_text(insert, 1, text.data, -1, SQLITE_STATIC);
        r = text.failed ? error_memory(error) : database_step(insert, error);
        sqlite3_reset(insert);
    }
    return r < 0 ? r : database_run(record_database(record), "COMMIT", error);
}

static int refuse_writing(struct error *error)
{
    return error_set(error, -EPERM, "a query can only read, as SELECT does");
}

static int explain_failure(sqlite3 *db, struct error *error)
{
    const char *message = sqlite3_errmsg(db);
    int code = sqlite3_errcode(db);

    if (code == SQLITE_AUTH || text_after(message, "cannot modify"))
        return refuse_writing(error);
    if (code != SQLITE_ERROR)
        return database_failure(db, error);
    return error_set(
        error, -EINVAL, "the query failed: %s%s", message,
        text_after(message, "no such table") ? "; the views are events, processes and samples"
        : text_after(message, "no such column")
            ? "; 'PRAGMA table_info(events)' lists a view's, and text goes in 'single quotes'"
            : "");
}

static int prepare(struct query *query, const char *sql, struct error *error)
{
    cleanup_statement sqlite3_stmt *second = NULL;
    const char *rest;

    statement_free(&query->statement);
    sqlite3_set_authorizer(query->db, authorize, query);
    if (sqlite3_prepare_v2(query->db, sql, -1, &query->statement, &rest) != SQLITE_OK)
        return explain_failure(query->db, error);
    if (!query->statement)
        return error_set(error, -EINVAL, "the query is empty; try 'SELECT * FROM events LIMIT 9'");
    if (sqlite3_prepare_v2(query->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        return error_set(error, -EINVAL, "a query is one statement, and this has more after ';'");
    return sqlite3_stmt_readonly(query->statement) ? 0 : refuse_writing(error);
}

int query_open(struct query **result, struct record *record, const json_t *job, const char *sql,
               struct error *error)
{
    cleanup_query struct query *query = calloc(1, sizeof(*query));

    if (!query)
        return error_memory(error);
    *query =
        (struct query){record_database(record), .started_wall_usec = summary_started_usec(job)};

    int r = make_views(query, error);

    if (r == 0)
        r = prepare(query, sql, error);
    if (r == 0 && query->reads_processes) {
        sqlite3_set_authorizer(query->db, NULL, NULL);
        r = fill_processes(record, job, error);
        if (r == 0)
            r = prepare(query, sql, error);
    }
    if (r == 0)
        *result = pointer_take(&query);
    return r;
}

void query_free(struct query **query)
{
    if (!*query)
        return;
    statement_free(&(*query)->statement);
    sqlite3_set_authorizer((*query)->db, NULL, NULL);
    free(pointer_take(query));
}

json_t *query_columns(const struct query *query)
{
    json_t *names = json_array();

    for (int i = 0; i < sqlite3_column_count(query->statement); i++)
        json_array_append_new(names, json_text(sqlite3_column_name(query->statement, i)));
    return names;
}

static json_t *column_json(sqlite3_stmt *row, int column)
{
    int type = sqlite3_column_type(row, column);

    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(row, column));
    if (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(row, column)))
        return json_real(sqlite3_column_double(row, column));
    if (type == SQLITE_NULL)
        return json_null();

    const void *bytes = sqlite3_column_blob(row, column);
    size_t length = (size_t)sqlite3_column_bytes(row, column);

    if (type != SQLITE_BLOB)
        return json_stored(bytes ? bytes : "", length);

    cleanup_free char *hex = malloc(2 * length + 1);

    return hex ? json_string(sodium_bin2hex(hex, 2 * length + 1, bytes, length)) : NULL;
}

int query_next(struct query *query, json_t **result, struct error *error)
{
    int r = sqlite3_step(query->statement);

    if (r != SQLITE_ROW)
        return r == SQLITE_DONE ? 0 : explain_failure(query->db, error);

    cleanup_json json_t *row = json_array();

    for (int i = 0; i < sqlite3_column_count(query->statement); i++)
        if (json_array_append_new(row, column_json(query->statement, i)) < 0)
            return error_memory(error);
    *result = pointer_take(&row);
    return 1;
}
