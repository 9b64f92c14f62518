/* A line of the cache is "CHECKSUM ID STAMP STARTED BRIEF\tSUMMARY", with the numbers in
 * hexadecimal. */
#include "record/index.h"

#include <inttypes.h>

#include "record/intern.h"
#include "record/store.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/hash.h"
#include "util/text.h"

#define NUMBER "%016" PRIx64 " "
#define NUMBER_WIDTH 17
#define ID_AT NUMBER_WIDTH
#define STAMP_AT (ID_AT + JOB_ID_SIZE)
#define STARTED_AT (STAMP_AT + NUMBER_WIDTH)
#define BRIEF_AT (STARTED_AT + NUMBER_WIDTH)

struct loader {
    const struct store *store;
    struct index *index;
    struct intern_table lines; /* from an id to where its latest line starts */
    size_t line_count, hits, misses;
};

/* The path is part of it because a summary names its record, and a store can be moved. */
static int stamp_record(const struct store *store, const char *id, uint64_t *stamp)
{
    char path[PATH_MAX];
    struct stat file;

    store_record_path(store, id, path);
    if (stat(path, &file) < 0)
        return negative_errno();

    uint64_t facts[] = {hash_bytes(path, strlen(path)), file.st_ino,
                        (uint64_t)file.st_size,         (uint64_t)file.st_mtim.tv_sec,
                        (uint64_t)file.st_mtim.tv_nsec, (uint64_t)file.st_ctim.tv_sec,
                        (uint64_t)file.st_ctim.tv_nsec};

    *stamp = hash_bytes(facts, sizeof(facts));
    return 0;
}

uint64_t record_written_usec(const struct stat *file)
{
    return (uint64_t)MAX(file->st_mtim.tv_sec, 0) * USEC_PER_SEC +
           (uint64_t)file->st_mtim.tv_nsec / 1000;
}

static void add_line(struct buffer *out, const struct index_entry *entry)
{
    cleanup_buffer struct buffer line = {0};

    buffer_printf(&line, "%s " NUMBER NUMBER, entry->id, entry->stamp, entry->started_usec);
    buffer_add_text(&line, entry->brief);
    buffer_printf(out, NUMBER "%s\n", hash_bytes(line.data, line.length), buffer_text(&line));
    out->failed |= line.failed;
}

/* Root, looking into a user's store, must neither believe the cache nor take it over. */
static bool is_ours(const struct store *store)
{
    struct stat folder;

    return stat(store->path, &folder) == 0 && folder.st_uid == geteuid();
}

static int open_cache(const struct store *store, int flags)
{
    char path[PATH_MAX];
    struct stat file;

    text_format(path, sizeof(path), "%s/index", store->path);

    cleanup_close int fd =
        is_ours(store) ? open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600) : -1;

    return fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid()
               ? fd_take(&fd)
               : -1;
}

static int describe(struct index_entry *entry, const json_t *summary)
{
    static const char *const brief_keys[] = {
        "name", "command", "state", "verdict", "wall_seconds", "cpu_seconds", "peak_rss_bytes"};
    cleanup_json json_t *brief = json_object();
    struct buffer text = {0};

    for (size_t i = 0; i < ARRAY_SIZE(brief_keys); i++)
        json_object_set(brief, brief_keys[i], json_object_get(summary, brief_keys[i]));
    json_append(&text, brief);
    buffer_add_text(&text, "\t");

    size_t summary_at = text.length;

    json_append(&text, summary);
    entry->brief = entry->owned = text.data;
    entry->summary = buffer_text(&text) + summary_at;
    entry->started_usec = summary_started_usec(summary);
    /* Without a digest, "lost" is only a reader's guess. */
    entry->settled = summary_is_finished(summary) && (*json_get_text(summary, "digest") ||
                                                      !text_equal(summary_status(summary), "lost"));
    return text.failed ? -ENOMEM : 0;
}

void index_add(const struct store *store, const json_t *summary)
{
    cleanup_buffer struct buffer line = {0};
    struct index_entry entry = {0};

    text_format(entry.id, sizeof(entry.id), "%s", json_get_text(summary, "id"));
    if (*json_get_text(summary, "digest") && stamp_record(store, entry.id, &entry.stamp) == 0 &&
        describe(&entry, summary) == 0)
        add_line(&line, &entry);
    free(entry.owned);

    cleanup_close int fd =
        line.length > 0 && !line.failed ? open_cache(store, O_WRONLY | O_APPEND | O_CREAT) : -1;

    if (fd >= 0)
        fd_write_all(fd, line.data, line.length);
}

static void read_cache(struct loader *loader)
{
    cleanup_close int fd = open_cache(loader->store, O_RDONLY);
    struct buffer *cache = &loader->index->cache;

    if (fd < 0 || fd_read_at_most(fd, cache, INT32_MAX) < 0 || cache->length == 0)
        return;
    for (char *line = cache->data, *end;
         (end = memchr(line, '\n', cache->length - (size_t)(line - cache->data))); line = end + 1) {
        size_t length = (size_t)(end - line);

        *end = '\0';
        loader->line_count++;
        if (length <= BRIEF_AT ||
            strtoull(line, NULL, 16) != hash_bytes(line + ID_AT, length - ID_AT))
            continue;

        struct intern_entry *known = intern_get(&loader->lines, line + ID_AT, JOB_ID_LENGTH);

        if (known)
            known->value = (uint32_t)(line - cache->data);
    }
}

/* A line that a job appends meanwhile is lost, which costs the next reader one record's opening. */
static void write_cache(const struct index *index, const struct store *store)
{
    cleanup_buffer struct buffer lines = {0};
    char path[PATH_MAX], temporary[PATH_MAX];

    for (size_t i = 0; i < index->count; i++)
        if (index->entries[i].settled)
            add_line(&lines, &index->entries[i]);
    text_format(path, sizeof(path), "%s/index", store->path);
    text_format(temporary, sizeof(temporary), "%s.XXXXXX", path);

    cleanup_close int fd = !lines.failed && is_ours(store) ? mkostemp(temporary, O_CLOEXEC) : -1;

    if (fd >= 0 && fd_write_all(fd, lines.data, lines.length) == 0 && rename(temporary, path) == 0)
        return;
    /* The old one may hold the command lines of jobs that were to be forgotten. */
    if (fd >= 0) {
        unlink(temporary);
        unlink(path);
    }
}

static bool recall(struct loader *loader, struct index_entry *entry)
{
    const struct intern_entry *known = intern_find(&loader->lines, entry->id, JOB_ID_LENGTH);
    const char *line = known ? loader->index->cache.data + known->value : NULL;
    const char *tab = line ? strchr(line, '\t') : NULL;

    if (!tab || strtoull(line + STAMP_AT, NULL, 16) != entry->stamp)
        return false;
    entry->started_usec = strtoull(line + STARTED_AT, NULL, 16);
    entry->brief = line + BRIEF_AT;
    entry->summary = tab + 1;
    entry->settled = true;
    loader->hits++;
    return true;
}

static int load_entry(struct loader *loader, const char *id, bool all, struct error *error)
{
    struct index_entry *entry = &loader->index->entries[loader->index->count];
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *summary = NULL;

    *entry = (struct index_entry){0};
    memcpy(entry->id, id, JOB_ID_SIZE);
    /* Stamped first, so that a change while it is being read makes the line stale. */
    if (all && stamp_record(loader->store, id, &entry->stamp) == 0 && recall(loader, entry)) {
        loader->index->count++;
        return 0;
    }

    int r = store_open(loader->store, id, &record, error);

    if (r == 0)
        r = record_summary(record, &summary, error);
    if (r < 0 || (!all && summary_is_finished(summary)))
        return r;
    loader->index->count++;
    r = describe(entry, summary);
    loader->misses += entry->settled;
    return r < 0 ? error_memory(error) : 0;
}

static void note_unreadable(struct index *index, const struct store *store, const char *id)
{
    char path[PATH_MAX];
    struct stat file;

    index->unreadable++;
    store_record_path(store, id, path);
    if (stat(path, &file) == 0 && record_written_usec(&file) >= index->latest_unreadable_usec) {
        index->latest_unreadable_usec = record_written_usec(&file);
        memcpy(index->latest_unreadable, id, JOB_ID_SIZE);
    }
}

static int compare_starts(const void *first, const void *second)
{
    const struct index_entry *a = first, *b = second;

    if (a->started_usec == b->started_usec)
        return strcmp(a->id, b->id);
    return a->started_usec < b->started_usec ? -1 : 1;
}

int index_load(struct index *index, const struct store *store, bool all,
               void (*complain)(const struct error *error), struct error *error)
{
    cleanup_strings struct strings ids = {0};
    struct loader loader = {store, index};

    if (all)
        read_cache(&loader);

    int r = store_list(store, all, &ids, error);

    index->entries = calloc(ids.count + 1, sizeof(*index->entries));
    if (r == 0 && !index->entries)
        r = error_memory(error);
    for (size_t i = 0; r == 0 && i < ids.count; i++) {
        int loaded = load_entry(&loader, ids.items[i], all, error);

        /* A job that is just starting has no record yet, or an empty one. */
        bool unreadable = loaded < 0 && loaded != -ENODATA && loaded != -ENOENT;

        if (unreadable)
            note_unreadable(index, store, ids.items[i]);
        if (loaded == -ENOMEM)
            r = loaded;
        else if (unreadable && complain)
            complain(error);
    }
    intern_clear(&loader.lines);
    if (r < 0)
        return r;
    qsort(index->entries, index->count, sizeof(*index->entries), compare_starts);
    if (loader.misses > 0 || loader.hits < loader.line_count)
        write_cache(index, store);
    return 0;
}

void index_free(struct index *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->entries[i].owned);
    free(index->entries);
    buffer_free(&index->cache);
}

json_t *index_summary(const struct index_entry *entry)
{
    return json_loads(entry->summary, 0, NULL);
}

json_t *index_brief(const struct index_entry *entry)
{
    return json_loads(entry->brief, JSON_DISABLE_EOF_CHECK, NULL);
}
