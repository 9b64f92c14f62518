/*
 * A record from anywhere. Random bytes would not get past SQLite, so an input is a list of changes
 * to a real record. Its first line has the record's format and a command to run on it. Then come:
 *
 *   TABLE ROW COLUMN VALUE       a number or a text; NULL if there is none. The row is made if need
 * be. TABLE ROW COLUMN.KEY VALUE   JSON, for a member of the JSON in that column TABLE ROW deletes
 * the row
 *   @OFFSET BYTES                writes over the file; with no bytes, cuts it off there
 *
 * ROW is a glob.
 */
#include "fuzz.h"

#include <sqlite3.h>

#include "cli/cli.h"
#include "halter/timeline.h"
#include "util/clock.h"
#include "util/file.h"

#define OFFSET_MAX (128 * KIB)

enum output {
    TEXT,
    JSON,
    JSON_LINES,
    RAW,
};

/* "@" is the record. */
static const struct review {
    const char *name;
    enum output output;
    char *words[12];
} reviews[] = {
    {"show", TEXT, {"show", "@"}},
    {"show-json", JSON, {"show", "@", "--json"}},
    {"tree", TEXT, {"tree", "@"}},
    {"events", TEXT, {"events", "@"}},
    {"logs", RAW, {"logs", "@"}},
    {"verify", JSON, {"verify", "@", "--json"}},
    {"diff", TEXT, {"diff", "@", RECORDS "/format-2.db"}},
    {"learn", TEXT, {"learn", "@"}},
    {"simulate",
     TEXT,
     {"simulate", "@", "--policy=agent", "--rule=kill process if cpu > 1% for 1s",
      "--rule=deny if tool * path = /etc/*", "--memory=1M", "--allow-exec=sh"}},
    {"jsonl", JSON_LINES, {"export", "@"}},
    {"processes", JSON_LINES, {"export", "@", "--view=processes"}},
    {"samples", JSON_LINES, {"export", "@", "--view=samples"}},
    {"csv", RAW, {"export", "@", "--format=csv"}},
    {"perfetto", JSON, {"export", "@", "--format=perfetto"}},
    {"html", TEXT, {"export", "@", "--format=html"}},
};

static void run_sql(sqlite3 *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *sql = sqlite3_vmprintf(format, arguments);

    va_end(arguments);
    sqlite3_exec(db, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
}

/* Every name is quoted, so no input can make a statement of its own. */
static void change_row(sqlite3 *db, char *line)
{
    const char *table = strsep(&line, " "), *row = strsep(&line, " ");
    char *key = strsep(&line, " ");
    const char *column = strsep(&key, ".");
    const char *id = text_equal(table, "process_rows") ? "sample" : "rowid";

    if (!column)
        run_sql(db, "DELETE FROM \"%w\" WHERE %s GLOB %Q", table, id, row);
    else if (key)
        run_sql(db,
                "UPDATE \"%w\" SET \"%w\" = json_set(ifnull(\"%w\", '{}'), '$.%q', json(%Q))"
                " WHERE %s GLOB %Q",
                table, column, column, key, line, id, row);
    else
        run_sql(db,
                "INSERT OR IGNORE INTO \"%w\"(%s) VALUES(max(1, CAST(%Q AS INT)));"
                "UPDATE \"%w\" SET \"%w\" = %Q WHERE %s GLOB %Q",
                table, id, row, table, column, line, id, row);
}

static void change_bytes(int fd, char *line)
{
    off_t offset = (off_t)(strtoull(strsep(&line, " "), NULL, 10) % OFFSET_MAX);

    require(line ? pwrite(fd, line, strlen(line), offset) >= 0 : ftruncate(fd, offset) == 0);
}

static void make_record(const char *path, const char *original, char *changes)
{
    cleanup_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cleanup_buffer struct buffer bytes = {0};
    cleanup_strings struct strings damage = {0};
    sqlite3 *db = NULL;

    require(file_read_all(AT_FDCWD, original, &bytes) == 0);
    require(fd_write_all(fd, bytes.data, bytes.length) == 0);
    require(sqlite3_open(path, &db) == SQLITE_OK);
    run_sql(db, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN");
    while (changes) {
        char *line = take_line(&changes);

        if (*line == '@')
            strings_add(&damage, line + 1);
        else
            change_row(db, line);
    }
    run_sql(db, "COMMIT");
    sqlite3_close(db);
    for (size_t i = 0; i < damage.count; i++)
        change_bytes(fd, damage.items[i]);
}

/* Whatever a record holds, it comes out as text, or as the JSON that was asked for. */
static void run_review(const struct review *review, char *path)
{
    cleanup_buffer struct buffer out = {0};
    char *words[ARRAY_SIZE(review->words)];

    memcpy(words, review->words, sizeof(words));
    words[1] = path;
    capture_begin();

    int status = cli_main(words);

    capture_end(&out);
    if (review->output != RAW)
        require_harmless(&out);
    if (review->output == JSON && status == 0)
        json_decref(require_json(out.data, out.length));
    for (char *rest = out.data; review->output == JSON_LINES && rest && *rest;) {
        const char *line = take_line(&rest);

        json_decref(require_json(line, strlen(line)));
    }
}

static void look_at(struct timeline *timeline, struct moment moment)
{
    static struct feed feed;
    CLEANUP(reading_clear) struct reading reading = {0};
    CLEANUP(census_clear) struct census census = {0};
    struct census_request request = {moment, &reading, .all_ended = true};

    timeline_read(timeline, moment.time_usec, &reading);
    timeline_last_action(timeline, moment.seq);
    while (census_work(&census, timeline, &request, USEC_NEVER))
        continue;
    while (feed_work(&feed, timeline, moment.seq, "", false, USEC_NEVER))
        continue;
    feed_clear(&feed);
    for (enum tally_kind kind = 0; kind < TALLY_KINDS; kind++) {
        CLEANUP(tally_clear) struct tally tally = {kind};

        while (tally_work(&tally, timeline, moment.seq, "", USEC_NEVER))
            continue;
    }
}

/* What the dashboard reads. */
static void replay(const char *path)
{
    CLEANUP(series_free) struct series series = {.annotated = true};
    cleanup_json json_t *summary = NULL;
    struct timeline *timeline;
    struct record *record;
    struct error error = {""};

    if (!accepted(record_open(&record, path, &error), &error) ||
        !accepted(timeline_open(&timeline, record, &error), &error))
        return;
    accepted(timeline_summary(timeline, &summary, &error), &error);

    struct moment end = timeline_end(timeline);
    struct moment middle = timeline_moment(timeline, end.time_usec / 2);

    require(end.time_usec <= TIMELINE_USEC_MAX);
    while (series_work(&series, timeline, (struct span){0, end.time_usec / 8 + 1, 8}, USEC_NEVER))
        continue;
    timeline_step(timeline, &middle, true, false);
    look_at(timeline, middle);
    look_at(timeline, end);
    timeline_close(timeline);
}

void fuzz(char *input, size_t size)
{
    const char *first = take_line(&input);
    const char *name = strchrnul(first, ' ');
    char path[PATH_MAX];

    text_format(path, sizeof(path), "%s/record.db", fuzz_folder());
    make_record(path, *first == '1' ? RECORDS "/format-1.db" : RECORDS "/format-2.db", input);
    for (size_t i = 0; *name && i < ARRAY_SIZE(reviews); i++)
        if (text_equal(name + 1, reviews[i].name))
            run_review(&reviews[i], path);
    if (text_equal(name, " replay"))
        replay(path);
}
