#include "record/schema.h"

#include "util/text.h"

#define EVENT_ROWS                                                                         \
    "CREATE TABLE event_rows(seq INTEGER PRIMARY KEY, time_usec INT, kind INT, actor INT," \
    " path INT, errno INT, write INT, detail TEXT"
#define SAMPLE_ROWS                                                                               \
    "CREATE TABLE sample_rows(id INTEGER PRIMARY KEY, time_usec INT, cpu_usec INT, cpu_rate INT," \
    " rss_bytes INT, memory_bytes INT, processes INT, threads INT, complete INT"
#define PROCESS_ROWS                                                                         \
    "CREATE TABLE process_rows(sample INT, pid INT, ppid INT, start_ticks INT, threads INT," \
    " cpu_rate INT, rss_bytes INT, comm TEXT"
#define PROCESS_KEY ", PRIMARY KEY(sample, pid)) WITHOUT ROWID"

/* Records hold these very texts, so not even a space can change within a format. */
static const struct definition {
    int first_format, last_format;
    const char *sql;
} definitions[] = {
    {1, 2, "CREATE TABLE job(summary TEXT NOT NULL)"},
    {1, 2, "CREATE TABLE strings(id INTEGER PRIMARY KEY, text TEXT NOT NULL)"},
    {1, 2,
     "CREATE TABLE actors(id INTEGER PRIMARY KEY, pid INT, ppid INT, born_usec INT, comm TEXT)"},
    {1, 2, "CREATE TABLE output(id INTEGER PRIMARY KEY, stream INT, data BLOB)"},
    {1, 1, EVENT_ROWS ")"},
    {1, 1, SAMPLE_ROWS ")"},
    {1, 1, PROCESS_ROWS PROCESS_KEY},
    {2, 2, EVENT_ROWS ", novel INT)"},
    {2, 2, "CREATE INDEX notable_events ON event_rows(kind, seq) WHERE " NOTABLE_EVENTS},
    {2, 2, "CREATE INDEX novel_events ON event_rows(seq) WHERE novel"},
    {2, 2,
     SAMPLE_ROWS ", detail TEXT, held_bytes INT, files INT, read_bytes INT, written_bytes INT,"
                 " pressure INT, idle_usec INT)"},
    {2, 2,
     PROCESS_ROWS ", cpu_usec INT, held_bytes INT, children INT, files INT, written_bytes INT,"
                  " idle_usec INT" PROCESS_KEY},
    {2, 2,
     "CREATE TABLE chain(id INTEGER PRIMARY KEY, strings INT, actors INT, event_rows INT,"
     " sample_rows INT, output INT, final INT, summary BLOB, hash BLOB, marks BLOB)"},
};

static bool belongs(const struct definition *definition, int format)
{
    return format >= definition->first_format && format <= definition->last_format;
}

int schema_create(sqlite3 *db, struct error *error)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(definitions); i++)
        if (belongs(&definitions[i], RECORD_VERSION))
            r = database_run(db, definitions[i].sql, error);
    return r;
}

static int find_definition(int format, const char *sql)
{
    for (size_t i = 0; sql && i < ARRAY_SIZE(definitions); i++)
        if (belongs(&definitions[i], format) && text_equal(definitions[i].sql, sql))
            return (int)i;
    return -1;
}

bool schema_includes(int format, const char *sql)
{
    return find_definition(format, sql) >= 0;
}

int schema_check(sqlite3 *db, int format, struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    bool found[ARRAY_SIZE(definitions)] = {false};
    int r = database_prepare(db, "SELECT sql FROM sqlite_schema", &query, error);

    while (r >= 0 && (r = database_step(query, error)) > 0) {
        int position = find_definition(format, (const char *)sqlite3_column_text(query, 0));

        if (position >= 0)
            found[position] = true;
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(definitions); i++) {
        const char *name = definitions[i].sql + strlen("CREATE TABLE ");

        if (belongs(&definitions[i], format) && !found[i])
            return error_set(error, -EBADMSG,
                             "%s is damaged: '%.*s' is missing, or is not as format %d defines it",
                             sqlite3_db_filename(db, "main"), (int)strcspn(name, "( "), name,
                             format);
    }
    return r;
}
