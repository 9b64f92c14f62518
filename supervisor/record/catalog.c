/* Looking across all the records of a store. */
#include <limits.h>

#include "record/database.h"
#include "record/index.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"
#include "util/tree.h"

/* Oldest first. */
static int list_live(const struct store *store, json_t **summaries, struct error *error)
{
    cleanup_index struct index index = {0};
    cleanup_json json_t *array = json_array();
    int r = index_load(&index, store, false, NULL, error);

    for (size_t i = 0; r == 0 && i < index.count; i++)
        if (json_array_append_new(array, index_summary(&index.entries[i])) < 0)
            r = error_memory(error);
    if (r == 0)
        *summaries = pointer_take(&array);
    return r;
}

static bool has_name(const struct index_entry *entry, const json_t *name, const char *quoted)
{
    cleanup_json json_t *summary = strstr(entry->summary, quoted) ? index_summary(entry) : NULL;

    return json_equal(json_object_get(summary, "name"), name);
}

/* A record that cannot be read has no name or start, yet an older job must not pass for it. */
static int open_newest(const struct store *store, const struct index *index,
                       const struct index_entry *entry, const char *name, struct record **record,
                       struct error *error)
{
    bool doubtful = entry->settled && index->latest_unreadable_usec > entry->started_usec;

    if (doubtful && text_equal(name, "last"))
        return store_open(store, index->latest_unreadable, record, error);
    if (doubtful)
        log_notice("'%s' is taken for job %s, but the record of %s is newer and cannot be read",
                   name, entry->id, index->latest_unreadable);
    return store_open(store, entry->id, record, error);
}

/* Returns 1 with the newest job of this name open, or 0 if there is none. */
static int open_by_name(const struct store *store, const char *name, struct record **record,
                        struct error *error)
{
    cleanup_index struct index index = {0};
    cleanup_json json_t *encoded = json_text(name);
    cleanup_buffer struct buffer quoted = {0};
    int r = index_load(&index, store, true, NULL, error);

    buffer_add_text(&quoted, "\"name\":");
    json_append(&quoted, encoded);
    for (size_t i = index.count; r == 0 && i-- > 0;) {
        const struct index_entry *entry = &index.entries[i];

        if (text_equal(name, "last") || has_name(entry, encoded, buffer_text(&quoted))) {
            r = open_newest(store, &index, entry, name, record, error);
            return r < 0 ? r : 1;
        }
    }
    if (r == 0 && text_equal(name, "last") && index.latest_unreadable[0]) {
        r = store_open(store, index.latest_unreadable, record, error);
        return r < 0 ? r : 1;
    }
    return r;
}

static int open_by_prefix(const struct store *store, const char *prefix, struct record **record,
                          struct error *error)
{
    cleanup_strings struct strings ids = {0};
    const char *match = NULL;
    int r = store_list(store, true, &ids, error);

    for (size_t i = 0; r == 0 && *prefix && i < ids.count; i++) {
        if (!text_after(ids.items[i], prefix))
            continue;
        if (match)
            return error_set(error, -ENOTUNIQ, "'%s' could be %s or %s; give more of the id",
                             prefix, match, ids.items[i]);
        match = ids.items[i];
    }
    if (match)
        r = store_open(store, match, record, error);
    return r < 0 ? r : match != NULL;
}

static bool find_open_record(pid_t pid, const char *id, char path[PATH_MAX])
{
    char ending[32];

    text_format(ending, sizeof(ending), "/%s" RECORD_SUFFIX, id);
    text_format(path, PATH_MAX, "/proc/%d/fd", pid);

    cleanup_closedir DIR *fds = opendir(path);
    for (struct dirent *entry; fds && (entry = readdir(fds));)
        if (link_read(dirfd(fds), entry->d_name, path) && text_ends_with(path, ending))
            return true;
    return false;
}

/* A live job of another store, such as a user's for root: its supervisor has the record open. */
static bool find_foreign(const char *id, char path[PATH_MAX])
{
    cleanup_tree struct tree host = {0};

    tree_list_host(&host);
    for (size_t i = 0; i < host.count; i++) {
        const char *supervised = job_id_of_supervisor(host.members[i].identity.comm);

        if (supervised && text_equal(supervised, id) &&
            find_open_record(host.members[i].pid, id, path))
            return true;
    }
    return false;
}

int store_resolve(const struct store *store, const char *reference, struct record **record,
                  struct error *error)
{
    char path[PATH_MAX];
    int r;

    if (strchr(reference, '/'))
        return record_open(record, reference, error);
    if (strlen(reference) == JOB_ID_LENGTH && job_id_starts(reference)) {
        r = store_open(store, reference, record, error);
        if (r != -ENOENT)
            return r;
    }
    r = open_by_name(store, reference, record, error);
    if (r == 0)
        r = open_by_prefix(store, reference, record, error);
    if (r != 0)
        return MIN(r, 0);
    if (text_equal(reference, "last"))
        return error_set(error, -ENOENT, "there are no jobs in %s yet", store->path);
    if (job_id_starts(reference) && find_foreign(reference, path))
        return record_open(record, path, error);
    if (access(reference, F_OK) == 0)
        return record_open(record, reference, error);
    return error_set(error, -ENOENT, "there is no job '%s' in %s; `halter ls --all` lists them",
                     reference, store->path);
}

int store_resolve_live(const struct store *store, const char *reference, struct record **record,
                       struct error *error)
{
    cleanup_json json_t *live = NULL;
    cleanup_json json_t *encoded = json_text(reference);
    const char *named = NULL, *match = NULL;
    int r = list_live(store, &live, error);

    for (size_t i = 0; r == 0 && *reference && i < json_array_size(live); i++) {
        const json_t *job = json_array_get(live, i);
        const char *id = json_get_text(job, "id");
        bool is_name = json_equal(json_object_get(job, "name"), encoded);

        if (text_equal(id, reference))
            return store_open(store, id, record, error);
        if (text_equal(reference, "last") || (!is_name && !text_after(id, reference)))
            continue;
        if (match)
            return error_set(error, -ENOTUNIQ, "'%s' could be the live job %s or %s; give its id",
                             reference, match, id);
        match = id;
        named = is_name ? id : NULL;
    }
    if (r < 0)
        return r;
    return named ? store_open(store, named, record, error)
                 : store_resolve(store, reference, record, error);
}
