#include "record/extend.h"

#include "record/insert.h"

/* A reader that takes longer than this is left with the record, and another is begun. */
#define BUSY_MSEC 200

int extension_create(struct extension *extension, const char *path, json_t *summary,
                     struct error *error)
{
    int r = summary ? database_create(&extension->db, path, error) : error_memory(error);

    extension->summary = summary;
    extension->fresh_path = extension->db ? strdup(path) : NULL;
    return r;
}

static int check_seal(sqlite3 *db, const struct link *seal, const struct link *head,
                      struct error *error)
{
    cleanup_statement sqlite3_stmt *stored = NULL;
    int r = database_prepare(db, "SELECT summary FROM job", &stored, error);

    if (r == 0)
        r = database_step(stored, error);
    if (r < 0)
        return r;

    struct value text = value_of_column(stored, 0);
    CLEANUP(chain_free) struct chain chain = {0};
    cleanup_buffer struct buffer marks = {0};
    struct link again = *seal;

    chain_resume(&chain, head);
    if (chain_close(&chain, &again, &marks) < 0 || !seal->final || head->final ||
        memcmp(again.hash, seal->hash, HASH_BYTES) != 0 ||
        !link_covers_summary(seal, text.bytes, text.length))
        return error_set(error, -EBADMSG, "the record's end was changed");
    return 0;
}

int extension_open(struct extension *extension, const char *path, struct error *error)
{
    struct link seal;
    int r = database_open(&extension->db, path, true, error);
    sqlite3 *db = extension->db;

    if (r < 0)
        return r;
    sqlite3_busy_timeout(db, BUSY_MSEC);
    r = database_run(db, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE", error);
    if (r == 0)
        r = chain_read_head(db, &seal, error);
    if (r == 0)
        r = database_run(db, "DELETE FROM chain WHERE id = (SELECT max(id) FROM chain)", error);
    if (r == 0)
        r = chain_read_head(db, &extension->head, error);
    if (r == 0)
        r = check_seal(db, &seal, &extension->head, error);
    return r < 0 ? r : database_read_summary(db, &extension->summary, error);
}

int extension_commit(struct extension *extension, const struct buffer *batch, struct error *error)
{
    struct inserter *inserter = inserter_new(extension->db, UINT64_MAX);
    cleanup_buffer struct buffer summary = {0};

    json_append(&summary, extension->summary);

    int r = inserter && !summary.failed
                ? inserter_extend(inserter, &extension->head, batch, summary.data, error)
                : error_memory(error);

    inserter_free(inserter);
    if (r < 0)
        return r;
    free(pointer_take(&extension->fresh_path));
    database_settle(extension->db);
    return 0;
}

void extension_close(struct extension *extension)
{
    database_close(&extension->db);
    if (extension->fresh_path)
        unlink(extension->fresh_path);
    free(extension->fresh_path);
    json_decref(extension->summary);
}
