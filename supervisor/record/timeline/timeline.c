/* The queries, and the look-ups that need only a few rows. Nothing in the file is trusted. */
#include "record/timeline/internal.h"

#include "util/text.h"

/* With SQLite's default, a hundred jobs could keep 200 MiB of pages. */
#define CACHE_KIB "256"
/* Format 1 has no index of actions, and this many events take about 1 ms to pass over. */
#define UNINDEXED_REACH 20000
/* Of SQLite's machine, for one statement. Reading a summary takes a few dozen. */
#define RECOUNT_STEPS 50000

struct timeline {
    struct record *record;
    sqlite3 *db;
    bool indexed, detailed;
    sqlite3_stmt *statements[QUERY_COUNT];
    struct error trouble;
};

#define RANGE(key) " WHERE " key " > ?1 AND " key " <= ?2"

/* For events, what follows the range. */
static const char *const queries[QUERY_COUNT] = {
    [QUERY_HOLD] = "BEGIN",
    [QUERY_RELEASE] = "ROLLBACK",
    [QUERY_LAST_EVENT] = "SELECT seq, time_usec FROM event_rows ORDER BY seq DESC LIMIT 1",
    [QUERY_EVENT_TIME] = "SELECT seq, time_usec FROM event_rows" RANGE("seq") " ORDER BY seq",
    [QUERY_EVENT_BEFORE] = "SELECT max(seq) FROM event_rows" RANGE("seq"),
    [QUERY_NOTABLE_BEFORE] = "SELECT max(seq) FROM event_rows INDEXED BY notable_events"
                             " WHERE kind = ?1 AND seq <= ?2 AND " NOTABLE_EVENTS,
    [QUERY_LAST_SAMPLE] = "SELECT id, time_usec FROM sample_rows ORDER BY id DESC LIMIT 1",
    [QUERY_SAMPLE_TIME] = "SELECT id, time_usec FROM sample_rows" RANGE("id") " ORDER BY id",
    [QUERY_SAMPLES] = " FROM sample_rows" RANGE("id") " ORDER BY id",
    [QUERY_COMPLETE] = "SELECT id FROM sample_rows" RANGE("id") " AND complete ORDER BY id DESC",
    [QUERY_PROCESSES] = "SELECT pid, ppid, start_ticks, threads, cpu_rate, rss_bytes, comm"
                        " FROM process_rows" RANGE("sample") " ORDER BY sample, pid",
    [QUERY_FORWARD] = "ORDER BY seq",
    [QUERY_BACKWARD] = "ORDER BY seq DESC",
    [QUERY_ACTIONS] = "AND kind = 8 ORDER BY seq",
    [QUERY_ACTIONS_BACKWARD] = "AND kind = 8 ORDER BY seq DESC",
    [QUERY_LIVES] = "AND kind IN (1, 2)",
    [QUERY_CHANGES] = "AND kind IN (3, 4, 5)",
    [QUERY_CONNECTS] = "AND kind = 6",
};

static void write_query(const struct timeline *timeline, enum query query, struct buffer *sql)
{
    bool notable = query >= QUERY_ACTIONS;

    if (query == QUERY_SAMPLES)
        buffer_printf(sql,
                      "SELECT id, time_usec, cpu_usec, cpu_rate, rss_bytes, memory_bytes,"
                      " processes, threads, %s",
                      timeline->detailed ? "detail" : "NULL");
    if (query >= QUERY_FORWARD)
        buffer_printf(sql,
                      "SELECT seq, time_usec, kind, text, errno, write, pid, ppid, born_usec, comm,"
                      " detail FROM event_rows %s LEFT JOIN strings ON strings.id = path"
                      " LEFT JOIN actors ON actors.id = actor" RANGE("seq") " %s ",
                      notable && timeline->indexed ? "INDEXED BY notable_events" : "",
                      notable ? "AND " NOTABLE_EVENTS : "");
    buffer_add_text(sql, queries[query]);
}

static bool understands(sqlite3 *db, const char *sql)
{
    cleanup_statement sqlite3_stmt *statement = NULL;

    return database_prepare(db, sql, &statement, &(struct error){0}) == 0;
}

int timeline_open(struct timeline **result, struct record *record, struct error *error)
{
    struct timeline *timeline = calloc(1, sizeof(*timeline));

    if (!timeline) {
        record_closep(&record);
        return error_memory(error);
    }
    timeline->record = record;
    timeline->db = record_database(record);
    timeline->indexed =
        understands(timeline->db, "SELECT seq FROM event_rows INDEXED BY notable_events"
                                  " WHERE kind = 8 AND " NOTABLE_EVENTS);
    timeline->detailed = understands(timeline->db, "SELECT detail FROM sample_rows");
    database_run(timeline->db, "PRAGMA cache_size = -" CACHE_KIB, &timeline->trouble);
    *result = timeline;
    return 0;
}

void timeline_close(struct timeline *timeline)
{
    if (!timeline)
        return;
    for (enum query query = 0; query < QUERY_COUNT; query++)
        statement_free(&timeline->statements[query]);
    record_closep(&timeline->record);
    free(timeline);
}

struct record *timeline_record(struct timeline *timeline)
{
    return timeline->record;
}

static int give_up(void *unused)
{
    return 1;
}

int timeline_summary(struct timeline *timeline, json_t **summary, struct error *error)
{
    sqlite3_progress_handler(timeline->db, RECOUNT_STEPS, give_up, NULL);

    int r = record_summary(timeline->record, summary, error);

    sqlite3_progress_handler(timeline->db, 0, NULL, NULL);
    return r;
}

const char *timeline_trouble(const struct timeline *timeline)
{
    return timeline->trouble.text;
}

uint64_t timeline_reach(const struct timeline *timeline)
{
    return timeline->indexed ? TIMELINE_USEC_MAX : UNINDEXED_REACH;
}

void timeline_note_no_memory(struct timeline *timeline)
{
    error_format(&timeline->trouble, 0, "out of memory");
}

void timeline_hold(struct timeline *timeline)
{
    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, QUERY_HOLD, 0, 0);

    rows_next(timeline, rows);
}

void timeline_release(struct timeline *timeline)
{
    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, QUERY_RELEASE, 0, 0);

    /* A failure may have ended the transaction already. */
    if (!sqlite3_get_autocommit(timeline->db))
        rows_next(timeline, rows);
}

sqlite3_stmt *rows_begin(struct timeline *timeline, enum query query, uint64_t low, uint64_t high)
{
    sqlite3_stmt **statement = &timeline->statements[query];
    cleanup_buffer struct buffer sql = {0};

    if (!*statement) {
        write_query(timeline, query, &sql);
        if (database_prepare(timeline->db, buffer_text(&sql), statement, &timeline->trouble) < 0)
            return NULL;
    }
    if (sqlite3_bind_parameter_count(*statement) > 0) {
        statement_bind_quantity(*statement, 1, MIN(low, INT64_MAX));
        statement_bind_quantity(*statement, 2, MIN(high, INT64_MAX));
    }
    return *statement;
}

bool rows_next(struct timeline *timeline, sqlite3_stmt *rows)
{
    int step = rows ? sqlite3_step(rows) : SQLITE_DONE;

    if (step != SQLITE_ROW && step != SQLITE_DONE)
        database_failure(timeline->db, &timeline->trouble);
    return step == SQLITE_ROW;
}

void rows_end(sqlite3_stmt **rows)
{
    sqlite3_reset(*rows);
}

uint64_t row_number(sqlite3_stmt *row, int column)
{
    sqlite3_int64 number = sqlite3_column_int64(row, column);

    return MIN((uint64_t)MAX(number, 0), TIMELINE_USEC_MAX);
}

json_t *row_json(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? json_loads(text, 0, NULL) : NULL;
}

struct stored_event row_event(sqlite3_stmt *row)
{
    struct stored_event event = {
        .seq = row_number(row, 0),
        .time_usec = row_number(row, 1),
        .kind = (enum event_kind)MIN(row_number(row, 2), EVENT_KIND_COUNT),
        .path = (const char *)sqlite3_column_text(row, 3),
        .write = sqlite3_column_int(row, 5),
        .actor = {sqlite3_column_int(row, 6), sqlite3_column_int(row, 7), row_number(row, 8)},
    };

    stored_event_set_result(&event, sqlite3_column_int(row, 4));
    statement_comm(row, 9, event.actor.comm);
    return event;
}

json_t *row_detail(sqlite3_stmt *row)
{
    return row_json(row, 10);
}

/* The key and the time of the first row; the key is 0 if there is none. */
static struct moment probe(struct timeline *timeline, enum query query, uint64_t after)
{
    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, query, after, TIMELINE_USEC_MAX);

    if (!rows_next(timeline, rows))
        return (struct moment){0};
    return (struct moment){row_number(rows, 1), row_number(rows, 0)};
}

/* Times have no index, but rise with the keys. The keys may have holes. */
static uint64_t search(struct timeline *timeline, enum query last_query, enum query query,
                       uint64_t time_usec)
{
    struct moment last = probe(timeline, last_query, 0);
    uint64_t low = last.time_usec <= time_usec ? last.seq : 0, high = last.seq;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct moment found = probe(timeline, query, middle);

        if (found.seq > middle && found.time_usec <= time_usec)
            low = found.seq;
        else
            high = middle;
    }
    return low;
}

bool timeline_has_news(struct timeline *timeline, uint64_t seq)
{
    return probe(timeline, QUERY_LAST_EVENT, 0).seq > seq;
}

struct moment timeline_end(struct timeline *timeline)
{
    struct moment end = probe(timeline, QUERY_LAST_EVENT, 0);
    struct moment sample = probe(timeline, QUERY_LAST_SAMPLE, 0);

    end.time_usec = MAX(end.time_usec, sample.time_usec);
    return end;
}

struct moment timeline_moment(struct timeline *timeline, uint64_t time_usec)
{
    return (struct moment){time_usec,
                           search(timeline, QUERY_LAST_EVENT, QUERY_EVENT_TIME, time_usec)};
}

uint64_t timeline_sample_at(struct timeline *timeline, uint64_t time_usec)
{
    return search(timeline, QUERY_LAST_SAMPLE, QUERY_SAMPLE_TIME, time_usec);
}

static uint64_t first_number(struct timeline *timeline, enum query query, uint64_t a, uint64_t b)
{
    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, query, a, b);

    return rows_next(timeline, rows) ? row_number(rows, 0) : 0;
}

uint64_t timeline_skip_back(struct timeline *timeline, enum query query, uint64_t seq)
{
    static const enum event_kind kinds[QUERY_COUNT][3] = {
        [QUERY_ACTIONS] = {EVENT_ACTION},
        [QUERY_LIVES] = {EVENT_EXEC, EVENT_EXIT},
        [QUERY_CHANGES] = {EVENT_OPEN, EVENT_DELETE, EVENT_RENAME},
        [QUERY_CONNECTS] = {EVENT_CONNECT},
    };
    uint64_t latest = 0;

    if (!timeline->indexed || !kinds[query][0])
        return MIN(seq, first_number(timeline, QUERY_EVENT_BEFORE, 0, seq));
    for (size_t i = 0; i < ARRAY_SIZE(kinds[query]) && kinds[query][i]; i++)
        latest = MAX(latest, first_number(timeline, QUERY_NOTABLE_BEFORE, kinds[query][i], seq));
    return MIN(seq, latest);
}

uint64_t timeline_skip_on(struct timeline *timeline, uint64_t seq)
{
    uint64_t next = probe(timeline, QUERY_EVENT_TIME, seq).seq;

    return next > seq ? next - 1 : TIMELINE_USEC_MAX;
}

bool timeline_step(struct timeline *timeline, struct moment *moment, bool forward, bool noisy)
{
    cleanup_rows sqlite3_stmt *rows =
        forward ? rows_begin(timeline, QUERY_FORWARD, moment->seq, TIMELINE_USEC_MAX)
                : rows_begin(timeline, QUERY_BACKWARD, 0, moment->seq - (moment->seq > 0));
    size_t passed = 0;

    while (passed < (size_t)8 * CHUNK_EVENTS && rows_next(timeline, rows)) {
        struct stored_event event = row_event(rows);

        *moment = (struct moment){event.time_usec, event.seq};
        passed++;
        if (noisy || !event_is_noise(&event))
            break;
    }
    return passed > 0;
}

void reading_clear(struct reading *reading)
{
    json_decref(reading->detail);
    *reading = (struct reading){.cpu_usec = UNMEASURED,
                                .cpu_rate = UNMEASURED,
                                .rss_bytes = UNMEASURED,
                                .memory_bytes = UNMEASURED,
                                .processes = UNMEASURED,
                                .threads = UNMEASURED};
}

void timeline_read(struct timeline *timeline, uint64_t time_usec, struct reading *reading)
{
    uint64_t id = timeline_sample_at(timeline, time_usec);

    if (id > 0 && id == reading->id)
        return;

    cleanup_rows sqlite3_stmt *row = rows_begin(timeline, QUERY_SAMPLES, id - (id > 0), id);

    reading_clear(reading);
    if (rows_next(timeline, row))
        *reading = (struct reading){.id = id,
                                    .time_usec = row_number(row, SAMPLE_TIME),
                                    .cpu_usec = statement_quantity(row, SAMPLE_CPU),
                                    .cpu_rate = statement_quantity(row, SAMPLE_CPU_RATE),
                                    .rss_bytes = statement_quantity(row, SAMPLE_RSS),
                                    .memory_bytes = statement_quantity(row, SAMPLE_MEMORY),
                                    .processes = statement_quantity(row, SAMPLE_PROCESSES),
                                    .threads = statement_quantity(row, SAMPLE_THREADS),
                                    .detail = row_json(row, SAMPLE_DETAIL)};
}

enum mark mark_of_action(const char *action)
{
    static const char *const names[] = {[MARK_WARN] = "warn",
                                        [MARK_THROTTLE] = "throttle",
                                        [MARK_FREEZE] = "freeze",
                                        [MARK_DENY] = "deny",
                                        [MARK_KILL] = "kill"};

    for (enum mark mark = MARK_WARN; mark <= MARK_KILL; mark++)
        if (text_equal(action, names[mark]))
            return mark;
    return MARK_RELIEF;
}

static struct past_action first_action(struct timeline *timeline, enum query query, uint64_t low,
                                       uint64_t high)
{
    cleanup_rows sqlite3_stmt *row = rows_begin(timeline, query, low, high);
    struct past_action action = {0};

    if (!rows_next(timeline, row))
        return action;

    cleanup_json json_t *detail = row_detail(row);

    action.moment = (struct moment){row_number(row, 1), row_number(row, 0)};
    text_format(action.name, sizeof(action.name), "%s", json_get_text(detail, "action"));
    text_format(action.reason, sizeof(action.reason), "%s", json_get_text(detail, "reason"));
    action.mark = mark_of_action(action.name);
    return action;
}

struct past_action timeline_find_action(struct timeline *timeline, uint64_t seq, bool forward)
{
    return forward ? first_action(timeline, QUERY_ACTIONS, seq, TIMELINE_USEC_MAX)
                   : first_action(timeline, QUERY_ACTIONS_BACKWARD, 0, seq);
}

struct past_action timeline_last_action(struct timeline *timeline, uint64_t seq)
{
    return first_action(timeline, QUERY_ACTIONS_BACKWARD, seq - MIN(seq, timeline_reach(timeline)),
                        seq);
}
