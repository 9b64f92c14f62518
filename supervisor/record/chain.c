/* docs/integrity.md defines the bytes that are hashed. */
#include "record/chain.h"

#include <endian.h>
#include <sodium.h>

#define LINK_MAX_BYTES (256 * KIB)
#define LINK_HASHED_COLUMNS 8

const char *table_name(enum table table)
{
    static const char *const names[TABLE_COUNT] = {"strings",     "actors", "event_rows",
                                                   "sample_rows", "output", "process_rows"};

    return names[table];
}

struct value value_number(uint64_t number)
{
    return (struct value){number == UNMEASURED ? SQLITE_NULL : SQLITE_INTEGER, number};
}

struct value value_bytes(int type, const void *bytes, size_t length)
{
    return (struct value){bytes ? type : SQLITE_NULL, length, bytes, bytes ? length : 0};
}

struct value value_of_column(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);

    if (type != SQLITE_TEXT && type != SQLITE_BLOB)
        return (struct value){type, (uint64_t)sqlite3_column_int64(statement, column)};

    const void *bytes = sqlite3_column_blob(statement, column);

    return value_bytes(type, bytes ? bytes : "", (size_t)sqlite3_column_bytes(statement, column));
}

int values_insert(sqlite3_stmt *statement, const struct value *values, size_t count,
                  const struct value *bound)
{
    for (int at = 1; at <= (int)count; at++, values++) {
        if (bound && !values->bytes && bound[at - 1].type == values->type &&
            bound[at - 1].number == values->number)
            continue;
        if (values->type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, at, (sqlite3_int64)values->number);
        else if (values->type == SQLITE_TEXT)
            sqlite3_bind_text(statement, at, values->bytes, (int)values->length, SQLITE_STATIC);
        else if (values->type == SQLITE_BLOB)
            sqlite3_bind_blob(statement, at, values->bytes, (int)values->length, SQLITE_STATIC);
        else
            sqlite3_bind_null(statement, at);
    }
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK ? 0 : -EIO;
}

static void encode(struct buffer *out, const struct value *values, size_t count)
{
    size_t most = count * (1 + sizeof(uint64_t));

    for (size_t i = 0; i < count; i++)
        most += values[i].length;

    char *at = buffer_reserve(out, most);

    if (!at)
        return;
    for (const struct value *value = values; count-- > 0; value++) {
        uint64_t number = htole64(value->number);

        *at++ = (char)value->type;
        if (value->type != SQLITE_NULL)
            at = mempcpy(at, &number, sizeof(number));
        if (value->length > 0)
            at = mempcpy(at, value->bytes, value->length);
    }
    out->length = (size_t)(at - out->data);
}

/* A mark only points at the row. It is the link's hash that cannot be matched by chance. */
static void mark_row(struct chain *chain, enum table table)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    const struct buffer *rows = &chain->rows[table];
    size_t start = chain->row_starts[table];
    unsigned char mark[crypto_shorthash_BYTES];

    if (rows->length == start)
        return;
    crypto_shorthash(mark, (const unsigned char *)rows->data + start, rows->length - start, key);
    buffer_add(&chain->marks[table], mark, MARK_BYTES);
    chain->row_starts[table] = rows->length;
}

void chain_add(struct chain *chain, enum table table, const struct value *values, size_t count)
{
    bool numbered = table < NUMBERED_TABLES;
    struct buffer *rows = &chain->rows[numbered ? table : TABLE_SAMPLES];

    if (numbered)
        mark_row(chain, table);
    buffer_add(rows, &(char){(char)table}, 1);
    if (numbered)
        encode(rows, &(struct value){SQLITE_INTEGER, ++chain->last_rows[table]}, 1);
    encode(rows, values, count);
}

bool chain_is_due(const struct chain *chain)
{
    size_t bytes = 0;

    for (enum table table = 0; table < NUMBERED_TABLES; table++)
        bytes += chain->rows[table].length;
    return bytes >= LINK_MAX_BYTES;
}

static void link_values(const struct link *link, struct value values[LINK_HASHED_COLUMNS])
{
    *values++ = value_number(link->id);
    for (enum table table = 0; table < NUMBERED_TABLES; table++)
        *values++ = value_number(link->last_rows[table]);
    *values++ = value_number(link->final);
    *values = value_bytes(SQLITE_BLOB, link->summary_hash, HASH_BYTES);
}

int chain_close(struct chain *chain, struct link *next, struct buffer *marks)
{
    cleanup_buffer struct buffer own = {0};
    struct value values[LINK_HASHED_COLUMNS];
    crypto_generichash_state state;
    bool failed = false;

    next->id = chain->head.id + 1;
    memcpy(next->last_rows, chain->last_rows, sizeof(next->last_rows));
    link_values(next, values);
    encode(&own, values, ARRAY_SIZE(values));
    crypto_generichash_init(&state, NULL, 0, HASH_BYTES);
    crypto_generichash_update(&state, chain->head.hash, HASH_BYTES);
    for (enum table table = 0; table < NUMBERED_TABLES; table++) {
        const struct buffer *rows = &chain->rows[table];

        mark_row(chain, table);
        buffer_add(marks, chain->marks[table].data, chain->marks[table].length);
        crypto_generichash_update(&state, (const unsigned char *)rows->data, rows->length);
        failed |= rows->failed || chain->marks[table].failed;
    }
    crypto_generichash_update(&state, (const unsigned char *)own.data, own.length);
    crypto_generichash_final(&state, next->hash, HASH_BYTES);
    return failed || own.failed || marks->failed ? -ENOMEM : 0;
}

void chain_resume(struct chain *chain, const struct link *head)
{
    chain->head = *head;
    for (enum table table = 0; table < NUMBERED_TABLES; table++) {
        chain->last_rows[table] = head->last_rows[table];
        chain->row_starts[table] = 0;
        buffer_clear(&chain->rows[table]);
        buffer_clear(&chain->marks[table]);
    }
}

void chain_free(struct chain *chain)
{
    for (enum table table = 0; table < NUMBERED_TABLES; table++) {
        buffer_free(&chain->rows[table]);
        buffer_free(&chain->marks[table]);
    }
}

int chain_write(struct chain *chain, sqlite3 *db, const char *summary, bool final,
                struct error *error)
{
    cleanup_statement sqlite3_stmt *insert = NULL;
    cleanup_buffer struct buffer marks = {0};
    struct value values[LINK_HASHED_COLUMNS + 2];
    struct link next = chain->head;
    int r = summary ? database_write_summary(db, summary, error) : 0;

    if (summary) {
        crypto_generichash(next.summary_hash, HASH_BYTES, (const unsigned char *)summary,
                           strlen(summary), NULL, 0);
        next.final = final;
    }
    if (r == 0)
        r = database_prepare(db, "REPLACE INTO chain VALUES(?,?,?,?,?,?,?,?,?,?)", &insert, error);
    if (r < 0)
        return r;
    if (chain_close(chain, &next, &marks) < 0)
        return error_memory(error);
    link_values(&next, values);
    values[LINK_HASHED_COLUMNS] = value_bytes(SQLITE_BLOB, next.hash, HASH_BYTES);
    values[LINK_MARKS_COLUMN] = value_bytes(SQLITE_BLOB, buffer_text(&marks), marks.length);
    if (values_insert(insert, values, ARRAY_SIZE(values), NULL) < 0)
        return database_failure(db, error);
    chain_resume(chain, &next);
    return 0;
}

static bool read_count(sqlite3_stmt *row, int column, uint64_t *count)
{
    struct value value = value_of_column(row, column);

    *count = value.number;
    return value.type == SQLITE_INTEGER && value.number <= UINT64_C(1) << 56;
}

static bool read_hash(sqlite3_stmt *row, int column, unsigned char hash[HASH_BYTES])
{
    struct value value = value_of_column(row, column);

    if (value.type != SQLITE_BLOB || value.length != HASH_BYTES)
        return false;
    memcpy(hash, value.bytes, HASH_BYTES);
    return true;
}

bool chain_read_link(sqlite3_stmt *row, struct link *link)
{
    int column = 0;
    uint64_t final = 0;
    bool valid = read_count(row, column++, &link->id);

    for (enum table table = 0; table < NUMBERED_TABLES; table++)
        valid &= read_count(row, column++, &link->last_rows[table]);
    valid &= read_count(row, column++, &final) && final <= 1;
    link->final = final;
    return valid && read_hash(row, column, link->summary_hash) &&
           read_hash(row, column + 1, link->hash) &&
           sqlite3_column_type(row, LINK_MARKS_COLUMN) == SQLITE_BLOB;
}

int chain_read_head(sqlite3 *db, struct link *link, struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    int r = database_prepare(db, LINK_QUERY " ORDER BY id DESC LIMIT 1", &query, error);

    if (r < 0)
        return r;
    if (sqlite3_step(query) != SQLITE_ROW || !chain_read_link(query, link))
        return error_set(error, -ENOENT, "the record's hash chain has no end");
    return 0;
}

bool link_covers_summary(const struct link *link, const void *summary, size_t length)
{
    unsigned char hash[HASH_BYTES];

    crypto_generichash(hash, HASH_BYTES, summary, length, NULL, 0);
    return memcmp(hash, link->summary_hash, HASH_BYTES) == 0;
}

void link_put_digest(const struct link *link, json_t *summary)
{
    char hex[2 * HASH_BYTES + 1];

    sodium_bin2hex(hex, sizeof(hex), link->hash, HASH_BYTES);
    json_object_set_new(summary, "digest", link->final ? json_string(hex) : json_null());
}
