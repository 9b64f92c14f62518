/* From a batch to rows, each of which goes into the hash chain too. */
#include "record/insert.h"

#include "record/batch.h"
#include "record/group.h"
#include "record/novelty.h"
#include "util/text.h"

#define ACTOR_SLOTS 1024
#define SIZE_CHECK_BYTES (64 * KIB)
#define EVENT_COLUMNS 8

static const char *const inserts[TABLE_COUNT] = {
    [TABLE_STRINGS] = "INSERT INTO strings VALUES(NULL,?)",
    [TABLE_ACTORS] = "INSERT INTO actors VALUES(NULL,?,?,?,?)",
    [TABLE_EVENTS] = "INSERT INTO event_rows VALUES(NULL,?,?,?,?,?,?,?,?)",
    [TABLE_SAMPLES] = "INSERT INTO sample_rows VALUES(NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
    [TABLE_OUTPUT] = "INSERT INTO output VALUES(NULL,?,?)",
    [TABLE_PROCESSES] = "INSERT INTO process_rows VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
};

struct inserter {
    sqlite3 *db;
    sqlite3_stmt *statements[TABLE_COUNT];
    struct row_group strings, events; /* these rows are in the chain already */
    struct recall texts;
    /* By pid. An actor that is pushed out just gets a second row. */
    struct {
        struct actor actor;
        int64_t row;
    } actors[ACTOR_SLOTS];
    int64_t sample_row;
    struct buffer encoded;
    struct chain chain;
    uint64_t max_bytes;
    uint64_t unchecked_bytes;
    bool full;
    struct inserted done; /* as of the last commit */
    struct overflow overflow;
    struct error *error;
};

struct inserter *inserter_new(sqlite3 *db, uint64_t max_bytes)
{
    struct inserter *inserter = calloc(1, sizeof(*inserter));

    if (inserter) {
        inserter->db = db;
        inserter->max_bytes = max_bytes;
        inserter->strings.db = inserter->events.db = db;
        inserter->strings.insert = inserts[TABLE_STRINGS];
        inserter->strings.columns = 1;
        inserter->events.insert = inserts[TABLE_EVENTS];
        inserter->events.columns = EVENT_COLUMNS;
        inserter->texts.neighbour = sqlite3_db_filename(db, "main");
    }
    return inserter;
}

void inserter_free(struct inserter *inserter)
{
    if (!inserter)
        return;
    for (size_t table = 0; table < TABLE_COUNT; table++)
        statement_free(&inserter->statements[table]);
    row_group_free(&inserter->strings);
    row_group_free(&inserter->events);
    recall_clear(&inserter->texts);
    buffer_free(&inserter->encoded);
    chain_free(&inserter->chain);
    free(inserter);
}

static int flush_groups(struct inserter *inserter)
{
    int r = row_group_flush(&inserter->strings, inserter->error);

    return r < 0 ? r : row_group_flush(&inserter->events, inserter->error);
}

/* These return the new row, or a negative errno. */
static int64_t insert(struct inserter *inserter, enum table table, const struct value *values,
                      size_t count)
{
    sqlite3_stmt **statement = &inserter->statements[table];
    int r =
        *statement ? 0 : database_prepare(inserter->db, inserts[table], statement, inserter->error);

    if (r < 0 || inserter->encoded.failed)
        return r < 0 ? r : error_memory(inserter->error);
    if (values_insert(*statement, values, count, NULL) < 0)
        return database_failure(inserter->db, inserter->error);
    chain_add(&inserter->chain, table, values, count);
    return sqlite3_last_insert_rowid(inserter->db);
}

static struct value encoded_text(struct inserter *inserter, const char *bytes)
{
    buffer_clear(&inserter->encoded);
    text_encode(&inserter->encoded, bytes, strlen(bytes));
    return value_bytes(SQLITE_TEXT, buffer_text(&inserter->encoded), inserter->encoded.length);
}

static struct value detail_text(const char *text, size_t length)
{
    return value_bytes(SQLITE_TEXT, length > 0 ? text : NULL, length);
}

static struct value unless_zero(int64_t number)
{
    return value_number(number ? (uint64_t)number : UNMEASURED);
}

/* `text` must last until the next flush_groups. */
static int64_t insert_string(struct inserter *inserter, const char *text)
{
    struct value value = encoded_text(inserter, text);
    /* Encoding only ever lengthens a text. One that it has changed cannot wait in the buffer. */
    bool is_plain = value.length == strlen(text);

    if (inserter->encoded.failed)
        return error_memory(inserter->error);
    if (is_plain)
        value.bytes = text;
    chain_add(&inserter->chain, TABLE_STRINGS, &value, 1);

    int r = row_group_add(&inserter->strings, &value, inserter->error);

    if (r == 0 && !is_plain)
        r = row_group_flush(&inserter->strings, inserter->error);
    return r < 0 ? r : (int64_t)inserter->chain.last_rows[TABLE_STRINGS];
}

/* A string that cannot be remembered is simply stored again next time. */
static int64_t string_row(struct inserter *inserter, struct intern_entry *known, const char *text)
{
    if (known && known->value)
        return known->value;

    int64_t row = insert_string(inserter, text);

    if (known && row > 0 && row <= UINT32_MAX)
        known->value = (uint32_t)row;
    return row;
}

static int64_t actor_row(struct inserter *inserter, const struct actor *actor)
{
    size_t slot = (size_t)actor->pid % ACTOR_SLOTS;
    const struct actor *known = &inserter->actors[slot].actor;

    if (known->pid != actor->pid || known->ppid != actor->ppid ||
        known->born_usec != actor->born_usec || !text_equal(known->comm, actor->comm)) {
        struct value values[] = {
            value_number((uint64_t)actor->pid), value_number((uint64_t)actor->ppid),
            value_number(actor->born_usec), encoded_text(inserter, actor->comm)};

        inserter->actors[slot].actor = *actor;
        inserter->actors[slot].row = insert(inserter, TABLE_ACTORS, values, ARRAY_SIZE(values));
    }
    return inserter->actors[slot].row;
}

/* `data` must last until the next flush_groups. */
static int64_t store_event(struct inserter *inserter, const char *data, size_t size)
{
    struct event_item item;

    memcpy(&item, data, sizeof(item));

    const char *path = data + sizeof(item);
    const char *file = path + item.path_size;
    struct value detail =
        detail_text(file + item.file_size, size - sizeof(item) - item.path_size - item.file_size);
    struct intern_entry *known =
        item.path_size ? recall_get(&inserter->texts, path, item.path_size - 1) : NULL;
    int64_t actor = item.actor.pid ? actor_row(inserter, &item.actor) : 0;
    int64_t string = item.path_size && actor >= 0 ? string_row(inserter, known, path) : 0;

    if (actor < 0 || string < 0 || item.kind == EVENT_FORK)
        return MIN(actor, string);

    struct value values[] = {
        value_number(item.time_usec),
        value_number(item.kind),
        unless_zero(actor),
        unless_zero(string),
        unless_zero(item.unconfirmed ? ERRNO_UNKNOWN : item.error),
        unless_zero(item.write),
        detail,
        unless_zero(event_is_novel(&inserter->texts, &item, known, file, detail))};

    chain_add(&inserter->chain, TABLE_EVENTS, values, EVENT_COLUMNS);
    return row_group_add(&inserter->events, values, inserter->error);
}

/* The first event that is left out has a gap in its place. The journal reports the rest. */
static int64_t leave_out(struct inserter *inserter, const struct event_item *item)
{
    cleanup_buffer struct buffer gap = {0};

    inserter->overflow.kinds[item->kind]++;
    if (inserter->overflow.total++ > 0)
        return 0;
    if (batch_add_event(&gap, &(struct event){.kind = EVENT_GAP,
                                              .time_usec = item->time_usec,
                                              .gap = {1, RECORD_FULL_REASON}}) < 0)
        return error_memory(inserter->error);

    int64_t r = store_event(inserter, gap.data + sizeof(struct item_header),
                            gap.length - sizeof(struct item_header));

    return r < 0 ? r : flush_groups(inserter);
}

static int64_t insert_event(struct inserter *inserter, const char *data, size_t size)
{
    struct event_item item;

    memcpy(&item, data, sizeof(item));
    return inserter->full && item.kind >= EVENT_OPEN && item.kind <= EVENT_CONNECT
               ? leave_out(inserter, &item)
               : store_event(inserter, data, size);
}

static int64_t insert_sample(struct inserter *inserter, const char *data, size_t size)
{
    struct sample_item item;

    memcpy(&item, data, sizeof(item));

    const struct sample *sample = &item.sample;
    struct value values[] = {value_number(sample->time_usec),
                             value_number(sample->cpu_usec),
                             value_number(sample->cpu_rate),
                             value_number(sample->rss_bytes),
                             value_number(sample->memory_bytes),
                             value_number(sample->process_count),
                             value_number(sample->threads),
                             value_number(item.complete),
                             detail_text(data + sizeof(item), size - sizeof(item)),
                             value_number(sample->held_bytes),
                             value_number(sample->files),
                             value_number(sample->read_bytes),
                             value_number(sample->written_bytes),
                             value_number(sample->pressure),
                             value_number(sample->idle_usec)};

    inserter->sample_row = insert(inserter, TABLE_SAMPLES, values, ARRAY_SIZE(values));
    return inserter->sample_row;
}

static int64_t insert_process(struct inserter *inserter, const char *data, size_t size)
{
    struct process_sample process;

    memcpy(&process, data, size);

    struct value values[] = {value_number((uint64_t)inserter->sample_row),
                             value_number((uint64_t)process.pid),
                             value_number((uint64_t)process.ppid),
                             value_number(process.start_ticks),
                             value_number(process.threads),
                             value_number(process.cpu_rate),
                             value_number(process.rss_bytes),
                             encoded_text(inserter, process.comm),
                             value_number(process.cpu_usec),
                             value_number(process.held_bytes),
                             value_number(process.children),
                             value_number(process.files),
                             value_number(process.written_bytes),
                             value_number(process.idle_usec)};

    return insert(inserter, TABLE_PROCESSES, values, ARRAY_SIZE(values));
}

static int64_t insert_output(struct inserter *inserter, const char *data, size_t size)
{
    int stream;

    memcpy(&stream, data, sizeof(stream));

    struct value values[] = {
        value_number((uint64_t)stream),
        value_bytes(SQLITE_BLOB, data + sizeof(stream), size - sizeof(stream))};

    return insert(inserter, TABLE_OUTPUT, values, ARRAY_SIZE(values));
}

static int check_size(struct inserter *inserter)
{
    uint64_t bytes;
    int r = database_size(inserter->db, &bytes, inserter->error);

    inserter->unchecked_bytes = 0;
    inserter->full = r == 0 && bytes >= inserter->max_bytes;
    return r;
}

static int insert_batch(struct inserter *inserter, const struct buffer *batch)
{
    static int64_t (*const handlers[])(struct inserter *, const char *, size_t) = {
        [ITEM_EVENT] = insert_event,
        [ITEM_SAMPLE] = insert_sample,
        [ITEM_PROCESS] = insert_process,
        [ITEM_OUTPUT] = insert_output,
    };
    struct item_header header;
    int64_t r = 0;

    for (size_t at = 0; r >= 0 && at < batch->length; at += sizeof(header) + header.size) {
        memcpy(&header, batch->data + at, sizeof(header));
        inserter->unchecked_bytes += header.size;
        if (!inserter->full && inserter->unchecked_bytes >= SIZE_CHECK_BYTES)
            r = check_size(inserter);
        if (r >= 0 && header.type != ITEM_PROCESS && chain_is_due(&inserter->chain))
            r = chain_write(&inserter->chain, inserter->db, NULL, false, inserter->error);
        if (r >= 0)
            r = handlers[header.type](inserter, batch->data + at + sizeof(header), header.size);
    }
    return r < 0 ? (int)r : flush_groups(inserter);
}

int inserter_commit(struct inserter *inserter, const struct buffer *batch, const char *summary,
                    bool final, struct error *error)
{
    sqlite3 *db = inserter->db;
    int r = sqlite3_get_autocommit(db) ? database_run(db, "BEGIN IMMEDIATE", error) : 0;

    inserter->error = error;
    if (r == 0)
        r = insert_batch(inserter, batch);
    if (r == 0)
        r = chain_write(&inserter->chain, db, summary, final, error);
    if (r == 0)
        r = database_run(db, "COMMIT", error);
    if (r == 0) {
        inserter->done = (struct inserted){inserter->chain.head, inserter->overflow};
        return 0;
    }
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    recall_clear(&inserter->texts);
    memset(inserter->actors, 0, sizeof(inserter->actors));
    buffer_clear(&inserter->encoded);
    inserter->strings.length = inserter->events.length = 0;
    chain_resume(&inserter->chain, &inserter->done.head);
    inserter->overflow = inserter->done.overflow;
    inserter->full = inserter->overflow.total > 0;
    return r;
}

int inserter_extend(struct inserter *inserter, const struct link *head, const struct buffer *batch,
                    const char *summary, struct error *error)
{
    inserter->error = error;
    chain_resume(&inserter->chain, head);

    int r = insert_batch(inserter, batch);

    if (r == 0)
        r = chain_write(&inserter->chain, inserter->db, NULL, false, error);
    return r < 0 ? r : inserter_commit(inserter, &(struct buffer){0}, summary, true, error);
}

const struct inserted *inserter_state(const struct inserter *inserter)
{
    return &inserter->done;
}
