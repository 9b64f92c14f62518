/* Walking and searching a record's events. */
#include "record/database.h"
#include "util/clock.h"
#include "util/text.h"

/* Events for each read transaction. A long one would pin the writer's log. */
#define PAGE_EVENTS 65536
#define MEMO_SLOTS (1 << 20)

#define EVENT_QUERY                                                                        \
    "SELECT seq, time_usec, kind, text, errno, write, detail, pid, ppid, born_usec, comm " \
    "FROM event_rows %s LEFT JOIN strings ON strings.id = path "                           \
    "LEFT JOIN actors ON actors.id = actor WHERE seq BETWEEN ?1 AND ?2"

/* The answers to a question about rows of `strings` or `actors`, which millions of events share. */
struct memo {
    sqlite3_stmt *question;
    uint64_t *slots; /* an id and one more, shifted up, and then the answer */
};

struct search {
    sqlite3 *db;
    const struct event_filter *filter;
    unsigned kinds;                 /* the filter's, or fewer */
    uint64_t first_path, last_path; /* no id in `strings` outside these can match */
    struct memo paths, actors;
    struct buffer text;
    sqlite3_stmt *query;
    sqlite3_stmt *next;
};

static void recall(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct memo *memo = sqlite3_user_data(context);
    sqlite3_int64 id = sqlite3_value_int64(arguments[0]);
    uint64_t *slot = &memo->slots[(uint64_t)id % MEMO_SLOTS];

    if (*slot >> 1 != (uint64_t)id + 1) {
        sqlite3_bind_int64(memo->question, 1, id);

        bool answer =
            sqlite3_step(memo->question) == SQLITE_ROW && sqlite3_column_int(memo->question, 0);
        int r = sqlite3_reset(memo->question);

        if (r != SQLITE_OK) {
            sqlite3_result_error_code(context, r);
            return;
        }
        *slot = ((uint64_t)id + 1) << 1 | answer;
    }
    sqlite3_result_int(context, (int)(*slot & 1));
}

static void match_path(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct search *search = sqlite3_user_data(context);
    const char *text = (const char *)sqlite3_value_text(arguments[0]);
    bool is_path = text && *text == '/';

    buffer_clear(&search->text);
    if (is_path)
        text_decode(&search->text, text, strlen(text));
    if (search->text.failed)
        sqlite3_result_error_nomem(context);
    else
        sqlite3_result_int(context,
                           is_path && glob_match(search->filter->path, buffer_text(&search->text)));
}

static void define(sqlite3 *db, const char *name, void *userdata,
                   void (*function)(sqlite3_context *, int, sqlite3_value **))
{
    sqlite3_create_function(db, name, 1, SQLITE_UTF8 | SQLITE_DIRECTONLY, userdata, function, NULL,
                            NULL);
}

static int memo_open(struct memo *memo, sqlite3 *db, const char *name, const char *question,
                     struct error *error)
{
    memo->slots = calloc(MEMO_SLOTS, sizeof(*memo->slots));
    if (!memo->slots)
        return error_memory(error);
    define(db, name, memo, recall);
    return database_prepare(db, question, &memo->question, error);
}

static void search_free(struct search *search)
{
    statement_free(&search->query);
    statement_free(&search->next);
    statement_free(&search->paths.question);
    statement_free(&search->actors.question);
    free(search->paths.slots);
    free(search->actors.slots);
    buffer_free(&search->text);
    if (search->filter->pid)
        define(search->db, "wanted_actor", NULL, NULL);
    if (search->filter->path) {
        define(search->db, "wanted_path", NULL, NULL);
        define(search->db, "matches_path", NULL, NULL);
    }
}

/* Where events far outnumber their paths, trying each path first spares most of them a call. */
static int narrow_paths(struct search *search, uint64_t events, struct error *error)
{
    const unsigned with_other_paths = 1U << EVENT_EXEC | 1U << EVENT_RENAME | 1U << EVENT_CONNECT;
    cleanup_statement sqlite3_stmt *range = NULL;
    uint64_t paths;
    int r = database_number(search->db, "SELECT max(id) FROM strings", &paths, error);

    search->last_path = INT64_MAX;
    if (r < 0 || paths > events / 8)
        return r;
    r = database_prepare(
        search->db, "SELECT min(id), max(id) FROM strings WHERE matches_path(text)", &range, error);
    if (r == 0)
        r = database_step(range, error);
    if (r < 0)
        return r;
    search->first_path = (uint64_t)MAX(sqlite3_column_int64(range, 0), 0);
    search->last_path = (uint64_t)MAX(sqlite3_column_int64(range, 1), 0);
    if (search->last_path == 0 && !search->kinds)
        search->kinds = with_other_paths;
    return 0;
}

static void add_source(const struct search *search, struct buffer *sql)
{
    bool indexed = database_format(search->db) >= CHAINED_VERSION;
    bool novel = indexed && search->filter->novel;
    bool notable = indexed && !novel && search->kinds && !(search->kinds & 1U << EVENT_OPEN);

    buffer_printf(sql, EVENT_QUERY,
                  novel     ? "INDEXED BY novel_events"
                  : notable ? "INDEXED BY notable_events"
                            : "NOT INDEXED");
    buffer_add_text(sql, novel ? " AND novel" : notable ? " AND " NOTABLE_EVENTS : "");
    if (!search->kinds)
        return;
    buffer_add_text(sql, " AND kind IN (");
    for (unsigned kind = 0; search->kinds >> kind; kind++)
        if (search->kinds >> kind & 1)
            buffer_printf(sql, "%u%s", kind, search->kinds >> kind > 1 ? "," : ")");
}

/* Each term is on event_rows alone, so only the events that pass cost a join. */
static int search_open(struct search *search, uint64_t events, struct error *error)
{
    const struct event_filter *filter = search->filter;
    cleanup_buffer struct buffer sql = {0};
    char question[64];
    int r = 0;

    if (filter->path) {
        define(search->db, "matches_path", search, match_path);
        r = narrow_paths(search, events, error);
    }
    add_source(search, &sql);
    if (filter->failed)
        buffer_printf(&sql, " AND errno AND errno != %d", ERRNO_UNKNOWN);
    if (filter->since_usec > 0 || filter->until_usec != USEC_NEVER)
        buffer_printf(&sql, " AND time_usec BETWEEN %ju AND %ju", (uintmax_t)filter->since_usec,
                      (uintmax_t)MIN(filter->until_usec, INT64_MAX));
    if (r == 0 && filter->pid) {
        text_format(question, sizeof(question), "SELECT pid = %d FROM actors WHERE id = ?",
                    filter->pid);
        r = memo_open(&search->actors, search->db, "wanted_actor", question, error);
        buffer_add_text(&sql, " AND wanted_actor(actor)");
    }
    if (r == 0 && filter->path) {
        r = memo_open(&search->paths, search->db, "wanted_path",
                      "SELECT matches_path(text) FROM strings WHERE id = ?", error);
        buffer_printf(&sql, " AND (path BETWEEN %ju AND %ju", (uintmax_t)search->first_path,
                      (uintmax_t)search->last_path);
        buffer_add_text(&sql, " AND wanted_path(path) OR kind != 3 AND CASE kind"
                              " WHEN 1 THEN matches_path(detail->>'exe')"
                              " OR matches_path(detail->>'script')"
                              " WHEN 5 THEN matches_path(detail->>'to')"
                              " WHEN 6 THEN matches_path(detail->>'address') END)");
    }
    buffer_add_text(&sql, " ORDER BY seq");
    if (r == 0)
        r = sql.failed ? error_memory(error)
                       : database_prepare(search->db, sql.data, &search->query, error);
    return r < 0 ? r
                 : database_prepare(search->db, "SELECT min(seq) FROM event_rows WHERE seq > ?",
                                    &search->next, error);
}

/* Visits the query's rows from one seq to another, and leaves in *seen that of the latest. */
static int visit_range(sqlite3_stmt *query, uint64_t first, uint64_t last, uint64_t *seen,
                       event_visitor visit, void *userdata, struct error *error)
{
    cleanup_buffer struct buffer path = {0};
    int r = 0;

    statement_bind_quantity(query, 1, first);
    statement_bind_quantity(query, 2, last);
    while (r >= 0 && (r = database_step(query, error)) > 0) {
        const char *detail_text = (const char *)sqlite3_column_text(query, 6);
        cleanup_json json_t *detail = detail_text ? json_loads(detail_text, 0, NULL) : NULL;
        struct stored_event event = {
            .seq = statement_quantity(query, 0),
            .time_usec = statement_quantity(query, 1),
            .kind = (enum event_kind)sqlite3_column_int(query, 2),
            .path = statement_bytes(query, 3, &path),
            .write = sqlite3_column_int(query, 5),
            .detail = detail,
            .actor = {.pid = sqlite3_column_int(query, 7),
                      .ppid = sqlite3_column_int(query, 8),
                      .born_usec = statement_quantity(query, 9)},
        };

        if (detail_text && !json_is_object(detail))
            return error_set(error, -EBADMSG, "%s is damaged: event %ju cannot be read",
                             sqlite3_db_filename(sqlite3_db_handle(query), "main"),
                             (uintmax_t)event.seq);
        stored_event_set_result(&event, sqlite3_column_int(query, 4));
        statement_comm(query, 10, event.actor.comm);
        *seen = event.seq;
        r = path.failed ? error_memory(error) : visit(userdata, &event);
    }
    sqlite3_reset(query);
    return r;
}

#define LAST_SEQ "SELECT max(seq) FROM event_rows"

uint64_t record_last_seq(struct record *record)
{
    struct error ignored;
    uint64_t seq;

    database_number(record_database(record), LAST_SEQ, &seq, &ignored);
    return seq;
}

int record_events(struct record *record, struct event_filter *filter, event_visitor visit,
                  void *userdata, struct error *error)
{
    CLEANUP(search_free) struct search search = {record_database(record), filter, filter->kinds};
    uint64_t last;
    int r = database_number(search.db, LAST_SEQ, &last, error);

    if (r == 0 && filter->after_seq < last)
        r = search_open(&search, last - filter->after_seq, error);
    while (r == 0 && filter->after_seq < last) {
        /* The numbers have no holes, unless someone has made some, of any size. */
        statement_bind_quantity(search.next, 1, filter->after_seq);
        r = database_step(search.next, error);

        uint64_t first = MAX((uint64_t)sqlite3_column_int64(search.next, 0), filter->after_seq + 1);
        uint64_t end = first > last ? last : MIN(first + PAGE_EVENTS, last);

        sqlite3_reset(search.next);
        if (r >= 0)
            r = visit_range(search.query, first, end, &filter->after_seq, visit, userdata, error);
        if (r == 0)
            filter->after_seq = end;
    }
    return r;
}

int record_event(struct record *record, uint64_t seq, event_visitor visit, void *userdata,
                 struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    char sql[sizeof(EVENT_QUERY)];
    uint64_t seen = UNMEASURED;

    text_format(sql, sizeof(sql), EVENT_QUERY, "");

    int r = database_prepare(record_database(record), sql, &query, error);

    if (r == 0)
        r = visit_range(query, seq, seq, &seen, visit, userdata, error);
    if (r == 0 && seen == UNMEASURED)
        return error_set(error, -ENOENT, "the record has no event %ju; its last is %ju",
                         (uintmax_t)seq, (uintmax_t)record_last_seq(record));
    return r;
}
