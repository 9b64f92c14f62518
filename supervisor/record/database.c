#include "record/database.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "record/schema.h"
#include "util/text.h"

/* "halt" */
#define APPLICATION_ID 0x68616C74
#define BUSY_TIMEOUT_MSEC 2000
/* A job's summary, with the most rules and the longest command line, is far smaller. */
#define VALUE_MAX_BYTES (256 << 20)

/* The record's own file goes last: a log without it would be left for ever. */
const char *const database_suffixes[DATABASE_PARTS] = {"-shm", "-wal", ""};

int database_failure(sqlite3 *db, struct error *error)
{
    const char *path = db ? sqlite3_db_filename(db, "main") : NULL;
    int code = sqlite3_errcode(db) & 0xFF;

    if (code == SQLITE_TOOBIG)
        return error_set(error, -E2BIG, "%s: a value has at most %s", path ? path : "the record",
                         size_format(VALUE_MAX_BYTES).text);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return error_set(error, -EBADMSG, "%s is damaged, or is not a record of halter's (%s)",
                         path ? path : "the file", sqlite3_errmsg(db));
    return error_set(error, code == SQLITE_FULL ? -ENOSPC : -EIO, "%s: %s",
                     path ? path : "the record", sqlite3_errmsg(db));
}

int database_run(sqlite3 *db, const char *sql, struct error *error)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : database_failure(db, error);
}

int database_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error)
{
    if (sqlite3_prepare_v2(db, sql, -1, statement, NULL) != SQLITE_OK)
        return database_failure(db, error);
    return 0;
}

int database_step(sqlite3_stmt *statement, struct error *error)
{
    int r = sqlite3_step(statement);

    if (r != SQLITE_ROW && r != SQLITE_DONE)
        return database_failure(sqlite3_db_handle(statement), error);
    return r == SQLITE_ROW;
}

int database_number(sqlite3 *db, const char *sql, uint64_t *number, struct error *error)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    int r = database_prepare(db, sql, &statement, error);

    if (r == 0)
        r = database_step(statement, error);
    *number = r > 0 ? (uint64_t)MAX(sqlite3_column_int64(statement, 0), 0) : 0;
    return MIN(r, 0);
}

int database_size(sqlite3 *db, uint64_t *bytes, struct error *error)
{
    uint64_t pages = 0, page_bytes = 0;
    int r = database_number(db, "PRAGMA page_count", &pages, error);

    if (r == 0)
        r = database_number(db, "PRAGMA page_size", &page_bytes, error);
    *bytes = pages * page_bytes;
    return r;
}

int database_format(sqlite3 *db)
{
    struct error ignored;
    uint64_t format;

    database_number(db, "PRAGMA user_version", &format, &ignored);
    return (int)format;
}

static int connect_to(sqlite3 **db, const char *path, int flags, struct error *error)
{
    static bool configured;

    /* Counting its memory costs SQLite a lock for each allocation. */
    if (!configured)
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    configured = true;
    if (sqlite3_open_v2(path, db, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return error_system(error,
                            sqlite3_system_errno(*db) > 0 ? -sqlite3_system_errno(*db) : -EIO,
                            "cannot open %s", path);
    sqlite3_busy_timeout(*db, BUSY_TIMEOUT_MSEC);
    /* The file may come from anywhere. */
    sqlite3_limit(*db, SQLITE_LIMIT_LENGTH, VALUE_MAX_BYTES);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    return 0;
}

int database_create(sqlite3 **db, const char *path, struct error *error)
{
    char marks[96];
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_errno(error, "cannot create %s", path);
    close(fd);
    text_format(marks, sizeof(marks), "PRAGMA application_id = %d; PRAGMA user_version = %d",
                APPLICATION_ID, RECORD_VERSION);

    int r = connect_to(db, path, SQLITE_OPEN_READWRITE, error);
    /* An empty file has nothing to lose, so it gets into WAL mode with no journal and no sync. */
    if (r == 0)
        r = database_run(*db,
                         "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;"
                         "PRAGMA journal_mode = WAL; BEGIN",
                         error);
    if (r == 0)
        r = database_run(*db, marks, error);
    if (r == 0)
        r = schema_create(*db, error);
    if (r < 0) {
        database_close(db);
        database_remove(path, &(struct error){0});
    }
    return r;
}

void database_discard(sqlite3 **db)
{
    char path[PATH_MAX];

    text_format(path, sizeof(path), "%s", sqlite3_db_filename(*db, "main"));
    database_close(db);
    database_remove(path, &(struct error){0});
}

bool database_has_log(const char *path)
{
    cleanup_buffer struct buffer name = {0};
    struct stat status;

    buffer_printf(&name, "%s-wal", path);
    return stat(buffer_text(&name), &status) == 0 && status.st_size > 0;
}

/*
 * SQLite would call a cut file malformed, or fill its last page with zeros. The header is read
 * through SQLite's descriptor, as closing one of our own would drop the process's locks.
 */
static int check_length(sqlite3 *db, const char *path, struct error *error)
{
    struct {
        char magic[16];
        uint16_t page_bytes;
        char other[10];
        uint32_t pages;
    } header;
    sqlite3_file *file = NULL;
    sqlite3_int64 size;

    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (!file || !file->pMethods ||
        file->pMethods->xRead(file, &header, sizeof(header), 0) != SQLITE_OK ||
        memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) != 0 ||
        database_has_log(path) || file->pMethods->xFileSize(file, &size) != SQLITE_OK)
        return 0;

    sqlite3_int64 whole = (sqlite3_int64)be16toh(header.page_bytes) * be32toh(header.pages);

    if (size >= whole)
        return 0;
    return error_set(error, -EBADMSG,
                     "%s is damaged: it is cut off after %lld of its %lld bytes; copy it again",
                     path, size, whole);
}

static int check_format(sqlite3 *db, const char *path, struct error *error)
{
    uint64_t changes = 0, application = 0;
    int r = check_length(db, path, error);

    if (r == 0)
        r = database_number(db, "PRAGMA schema_version", &changes, error);
    if (r == 0 && changes == 0)
        return error_set(error, -ENODATA, "%s is empty, not a record of halter's", path);
    if (r == 0)
        r = database_number(db, "PRAGMA application_id", &application, error);
    if (r < 0)
        return r;

    int version = database_format(db);

    if (application != APPLICATION_ID || version == 0)
        return error_set(error, -EBADMSG, "%s is not a record of halter's", path);
    if (version > RECORD_VERSION)
        return error_set(
            error, -EPROTONOSUPPORT,
            "%s has record format %d, and this halter reads up to format %d; use a newer one", path,
            version, RECORD_VERSION);
    return schema_check(db, version, error);
}

/*
 * A record that had a reader when its job finished is still in WAL mode, and SQLite wants to make
 * files beside it. In a read-only folder, with no log there, the file is all that there is.
 */
static int open_as_final(sqlite3 **db, const char *path, int failure, struct error *error)
{
    cleanup_buffer struct buffer name = {0};

    if (database_has_log(path))
        return failure;
    buffer_add_text(&name, "file:");
    for (const char *c = path; *c; c++)
        buffer_printf(&name, "%%%02X", (unsigned char)*c);
    buffer_add_text(&name, "?immutable=1");
    database_close(db);

    int r = connect_to(db, buffer_text(&name), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, error);
    return r < 0 ? r : check_format(*db, path, error);
}

int database_open(sqlite3 **db, const char *path, bool writable, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a file", path);

    int r = connect_to(db, path, writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, error);
    if (r == 0)
        r = check_format(*db, path, error);

    int code = sqlite3_errcode(*db);

    return r < 0 && !writable && (code == SQLITE_CANTOPEN || code == SQLITE_READONLY)
               ? open_as_final(db, path, r, error)
               : r;
}

/*
 * Out of WAL mode a record opens in a read-only folder too. This folds in what the log still has,
 * and changes two bytes of the header. It fails harmlessly while a reader is connected.
 */
static bool leave_log(sqlite3 *db)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    struct error ignored;

    sqlite3_busy_timeout(db, 0);
    return database_run(db, "PRAGMA synchronous = OFF", &ignored) == 0 &&
           database_prepare(db, "PRAGMA journal_mode = OFF", &statement, &ignored) == 0 &&
           database_step(statement, &ignored) > 0 &&
           !sqlite3_stricmp((const char *)sqlite3_column_text(statement, 0), "off") &&
           database_step(statement, &ignored) == 0;
}

void database_settle(sqlite3 *db)
{
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MSEC / 10);
    sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    leave_log(db);
}

/*
 * The log is synced before it is folded in so that a power cut spares what was safe before. While
 * nothing is, that only gives it blocks on the disk, which then have to be freed: 1 ms in all.
 */
bool database_settle_new(sqlite3 *db)
{
    if (leave_log(db))
        return true;
    sqlite3_exec(db, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL);
    database_settle(db);
    return false;
}

int database_remove(const char *path, struct error *error)
{
    char file[PATH_MAX];

    for (size_t part = 0; part < DATABASE_PARTS; part++)
        if (text_format(file, sizeof(file), "%s%s", path, database_suffixes[part]) &&
            unlink(file) < 0 && errno != ENOENT)
            return error_errno(error, "cannot remove %s", file);
    return 0;
}

void database_close(sqlite3 **db)
{
    /* Even a call that does nothing would load the library, and that may be what has failed. */
    if (*db)
        sqlite3_close_v2(pointer_take(db));
}

int database_read_summary(sqlite3 *db, json_t **summary, struct error *error)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    int r = database_prepare(db, "SELECT summary FROM job", &statement, error);

    if (r == 0)
        r = database_step(statement, error);
    if (r < 0)
        return r;

    const char *text = (const char *)sqlite3_column_text(statement, 0);
    cleanup_json json_t *parsed = text ? json_loads(text, 0, NULL) : NULL;

    if (!json_is_object(parsed))
        return error_set(error, -EBADMSG, "%s is damaged: it does not describe its job",
                         sqlite3_db_filename(db, "main"));
    *summary = pointer_take(&parsed);
    return 0;
}

int database_write_summary(sqlite3 *db, const char *text, struct error *error)
{
    cleanup_statement sqlite3_stmt *statement = NULL;
    int r =
        database_prepare(db, "REPLACE INTO job(rowid, summary) VALUES(1, ?)", &statement, error);

    if (r < 0)
        return r;
    sqlite3_bind_text(statement, 1, text, -1, SQLITE_STATIC);
    return sqlite3_step(statement) == SQLITE_DONE ? 0 : database_failure(db, error);
}

void statement_free(sqlite3_stmt **statement)
{
    if (*statement)
        sqlite3_finalize(pointer_take(statement));
}

void statement_bind_quantity(sqlite3_stmt *statement, int position, uint64_t value)
{
    if (value == UNMEASURED)
        sqlite3_bind_null(statement, position);
    else
        sqlite3_bind_int64(statement, position, (sqlite3_int64)value);
}

uint64_t statement_quantity(sqlite3_stmt *statement, int column)
{
    if (column >= sqlite3_column_count(statement) ||
        sqlite3_column_type(statement, column) == SQLITE_NULL)
        return UNMEASURED;
    return (uint64_t)sqlite3_column_int64(statement, column);
}

const char *statement_bytes(sqlite3_stmt *statement, int column, struct buffer *out)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);

    if (!text)
        return NULL;
    buffer_clear(out);
    text_decode(out, text, strlen(text));
    return buffer_text(out);
}

void statement_comm(sqlite3_stmt *statement, int column, char comm[16])
{
    cleanup_buffer struct buffer bytes = {0};
    const char *text = statement_bytes(statement, column, &bytes);

    memcpy(comm, actor_make(0, 0, text ? text : "").comm, 16);
}
