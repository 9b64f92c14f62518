/* From a batch to rows. */
#include "record/batch.h"

#include "record/intern.h"
#include "util/text.h"

#define ACTOR_SLOTS 1024

enum table {
    STRINGS,
    ACTORS,
    EVENTS,
    SAMPLES,
    PROCESSES,
    OUTPUT,
    TABLES
};

static const char *const inserts[TABLES] = {
    [STRINGS] = "INSERT INTO strings VALUES(NULL, ?)",
    [ACTORS] = "INSERT INTO actors VALUES(NULL, ?, ?, ?, ?)",
    [EVENTS] = "INSERT INTO event_rows VALUES(NULL, ?, ?, ?, ?, ?, ?, ?)",
    [SAMPLES] = "INSERT INTO sample_rows VALUES(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [PROCESSES] = "INSERT INTO process_rows VALUES(?, ?, ?, ?, ?, ?, ?, ?)",
    [OUTPUT] = "INSERT INTO output VALUES(NULL, ?, ?)",
};

struct inserter {
    sqlite3 *db;
    sqlite3_stmt *statements[TABLES];
    struct intern_table strings;
    /* By pid. An actor that is pushed out just gets a second row. */
    struct {
        struct actor actor;
        int64_t row;
    } actors[ACTOR_SLOTS];
    int64_t sample_row;
    struct buffer encoded;
};

int inserter_new(struct inserter **result, sqlite3 *db, struct error *error)
{
    struct inserter *inserter = calloc(1, sizeof(*inserter));
    int r = 0;

    if (!inserter)
        return error_memory(error);
    inserter->db = db;
    for (size_t table = 0; r == 0 && table < TABLES; table++)
        r = database_prepare(db, inserts[table], &inserter->statements[table], error);
    if (r < 0)
        inserter_free(inserter);
    else
        *result = inserter;
    return r;
}

void inserter_forget(struct inserter *inserter)
{
    intern_clear(&inserter->strings);
    memset(inserter->actors, 0, sizeof(inserter->actors));
}

void inserter_free(struct inserter *inserter)
{
    if (!inserter)
        return;
    for (size_t table = 0; table < TABLES; table++)
        statement_free(&inserter->statements[table]);
    intern_clear(&inserter->strings);
    buffer_free(&inserter->encoded);
    free(inserter);
}

/* Binds the numbers from the first position on, inserts, and returns the new row or -1. */
static int64_t insert(struct inserter *inserter, enum table table, const uint64_t *numbers,
                      size_t count)
{
    sqlite3_stmt *statement = inserter->statements[table];

    for (size_t i = 0; i < count; i++)
        statement_bind_quantity(statement, (int)i + 1, numbers[i]);
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK ? sqlite3_last_insert_rowid(inserter->db) : -1;
}

static void bind_bytes(struct inserter *inserter, enum table table, int position, const char *bytes)
{
    buffer_clear(&inserter->encoded);
    text_encode(&inserter->encoded, bytes, strlen(bytes));
    sqlite3_bind_text(inserter->statements[table], position, buffer_text(&inserter->encoded),
                      (int)inserter->encoded.length, SQLITE_STATIC);
}

static int64_t string_row(struct inserter *inserter, const char *text, size_t length)
{
    int64_t row = intern_find(&inserter->strings, text, length);

    if (row)
        return row;
    bind_bytes(inserter, STRINGS, 1, text);
    row = insert(inserter, STRINGS, NULL, 0);
    if (row > 0)
        intern_add(&inserter->strings, text, length, row);
    return row;
}

static int64_t actor_row(struct inserter *inserter, const struct actor *actor)
{
    size_t slot = (size_t)actor->pid % ACTOR_SLOTS;
    const struct actor *known = &inserter->actors[slot].actor;
    uint64_t numbers[] = {(uint64_t)actor->pid, (uint64_t)actor->ppid, actor->born_usec};

    if (known->pid != actor->pid || known->ppid != actor->ppid ||
        known->born_usec != actor->born_usec || !text_equal(known->comm, actor->comm)) {
        bind_bytes(inserter, ACTORS, 4, actor->comm);
        inserter->actors[slot].actor = *actor;
        inserter->actors[slot].row = insert(inserter, ACTORS, numbers, ARRAY_SIZE(numbers));
    }
    return inserter->actors[slot].row;
}

static uint64_t unless_zero(int64_t value)
{
    return value ? (uint64_t)value : UNMEASURED;
}

static int64_t insert_event(struct inserter *inserter, const char *data, size_t size)
{
    struct event_item item;

    memcpy(&item, data, sizeof(item));

    const char *path = data + sizeof(item);
    size_t detail_length = size - sizeof(item) - item.path_size;
    int64_t actor = item.actor.pid ? actor_row(inserter, &item.actor) : 0;
    int64_t string = item.path_size ? string_row(inserter, path, item.path_size - 1) : 0;
    uint64_t numbers[] = {item.time_usec,          item.kind,
                          unless_zero(actor),      unless_zero(string),
                          unless_zero(item.error), unless_zero(item.write)};

    if (actor < 0 || string < 0)
        return -1;
    if (item.kind == EVENT_FORK)
        return 0;
    sqlite3_bind_text(inserter->statements[EVENTS], ARRAY_SIZE(numbers) + 1,
                      detail_length ? path + item.path_size : NULL, (int)detail_length,
                      SQLITE_STATIC);
    return insert(inserter, EVENTS, numbers, ARRAY_SIZE(numbers));
}

static int64_t insert_sample(struct inserter *inserter, const char *data, size_t size)
{
    struct sample_item item;

    memcpy(&item, data, sizeof(item));

    const struct sample *sample = &item.sample;
    uint64_t numbers[] = {sample->time_usec, sample->cpu_usec,     sample->cpu_rate,
                          sample->rss_bytes, sample->memory_bytes, sample->process_count,
                          sample->threads,   item.complete};

    sqlite3_bind_text(inserter->statements[SAMPLES], ARRAY_SIZE(numbers) + 1,
                      size > sizeof(item) ? data + sizeof(item) : NULL, (int)(size - sizeof(item)),
                      SQLITE_STATIC);
    inserter->sample_row = insert(inserter, SAMPLES, numbers, ARRAY_SIZE(numbers));
    return inserter->sample_row;
}

static int64_t insert_process(struct inserter *inserter, const char *data, size_t size)
{
    struct process_sample process;

    memcpy(&process, data, size);

    uint64_t numbers[] = {(uint64_t)inserter->sample_row,
                          (uint64_t)process.pid,
                          (uint64_t)process.ppid,
                          process.start_ticks,
                          process.threads,
                          process.cpu_rate,
                          process.rss_bytes};

    bind_bytes(inserter, PROCESSES, ARRAY_SIZE(numbers) + 1, process.comm);
    return insert(inserter, PROCESSES, numbers, ARRAY_SIZE(numbers));
}

static int64_t insert_output(struct inserter *inserter, const char *data, size_t size)
{
    int stream;

    memcpy(&stream, data, sizeof(stream));
    sqlite3_bind_blob(inserter->statements[OUTPUT], 2, data + sizeof(stream),
                      (int)(size - sizeof(stream)), SQLITE_STATIC);
    return insert(inserter, OUTPUT, &(uint64_t){(uint64_t)stream}, 1);
}

int inserter_run(struct inserter *inserter, const struct buffer *batch, struct error *error)
{
    static int64_t (*const handlers[])(struct inserter *, const char *, size_t) = {
        [ITEM_EVENT] = insert_event,
        [ITEM_SAMPLE] = insert_sample,
        [ITEM_PROCESS] = insert_process,
        [ITEM_OUTPUT] = insert_output,
    };
    struct item_header header;

    for (size_t at = 0; at < batch->length; at += sizeof(header) + header.size) {
        memcpy(&header, batch->data + at, sizeof(header));
        if (handlers[header.type](inserter, batch->data + at + sizeof(header), header.size) < 0)
            return database_failure(inserter->db, error);
    }
    return 0;
}
