#include "record/prune.h"

#include "record/database.h"
#include "record/index.h"
#include "record/live.h"
#include "record/store.h"
#include "util/clock.h"
#include "util/process.h"
#include "util/text.h"

struct holding {
    char id[JOB_ID_SIZE];
    uint64_t bytes;
    uint64_t written_usec;
};

static void part_path(const struct store *store, const char *id, size_t part, char path[PATH_MAX])
{
    store_record_path(store, id, path);
    text_append(path, PATH_MAX, "%s", database_suffixes[part]);
}

static int compare_ages(const void *first, const void *second)
{
    const struct holding *a = first, *b = second;

    return (a->written_usec > b->written_usec) - (a->written_usec < b->written_usec);
}

static int list_holdings(const struct store *store, struct holding **holdings,
                         struct store_usage *usage, struct error *error)
{
    cleanup_strings struct strings ids = {0};
    int r = store_list(store, true, &ids, error);

    *usage = (struct store_usage){ids.count};
    *holdings = calloc(ids.count + 1, sizeof(**holdings));
    if (r < 0 || !*holdings)
        return r < 0 ? r : error_memory(error);
    for (size_t i = 0; i < ids.count; i++) {
        struct holding *holding = &(*holdings)[i];

        memcpy(holding->id, ids.items[i], JOB_ID_SIZE);
        for (size_t part = 0; part < DATABASE_PARTS; part++) {
            char path[PATH_MAX];
            struct stat file;

            part_path(store, holding->id, part, path);
            if (lstat(path, &file) < 0)
                continue;
            holding->bytes += (uint64_t)file.st_size;
            /* A mere reader touches the other two. */
            if (!*database_suffixes[part])
                holding->written_usec = record_written_usec(&file);
        }
        usage->bytes += holding->bytes;
    }
    qsort(*holdings, ids.count, sizeof(**holdings), compare_ages);
    return 0;
}

int store_measure(const struct store *store, struct store_usage *usage, struct error *error)
{
    cleanup_free struct holding *holdings = NULL;

    return list_holdings(store, &holdings, usage, error);
}

/* A marker can be removed, by hand or by a cleaner of old files, while its job runs. */
static bool is_supervised(const json_t *summary, const char *id)
{
    struct process_identity supervisor;
    uint64_t pid = json_get_quantity(summary, "supervisor_pid");
    const char *supervised = pid <= INT32_MAX && process_identify((pid_t)pid, &supervisor) == 0 &&
                                     supervisor.state != 'Z'
                                 ? job_id_of_supervisor(supervisor.comm)
                                 : NULL;

    return supervised && text_equal(supervised, id);
}

/* A job has its marker before it has a record, so one that is not live now never will be. */
static bool may_go(const struct store *store, const char *id, const struct retention *retention)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *summary = NULL;
    char path[PATH_MAX];
    struct error error;

    store_record_path(store, id, path);
    if (live_is_held(path))
        return false;

    int r = record_open(&record, path, &error);

    if (r == 0)
        r = record_summary(record, &summary, &error);
    if (r < 0 && r != -ENOENT) {
        error_prepend(&error, "not removed");
        retention->complain(&error);
    }
    return r == 0 && (*json_get_text(summary, "digest") || !is_supervised(summary, id));
}

static int remove_record(const struct store *store, const char *id, struct error *error)
{
    char path[PATH_MAX];

    store_record_path(store, id, path);
    return database_remove(path, error);
}

int store_prune(const struct store *store, const struct retention *retention,
                struct store_usage *left, struct error *error)
{
    cleanup_free struct holding *holdings = NULL;
    cleanup_index struct index index = {0};
    uint64_t now = clock_wall_usec();
    int r = list_holdings(store, &holdings, left, error);

    for (size_t i = 0, count = left->records; r == 0 && i < count; i++) {
        const struct holding *holding = &holdings[i];
        bool old = now - MIN(holding->written_usec, now) > retention->max_age_usec;

        if ((!old && left->bytes <= retention->max_bytes) || !may_go(store, holding->id, retention))
            continue;
        r = retention->dry_run ? 0 : remove_record(store, holding->id, error);
        if (r < 0)
            break;
        left->records--;
        left->bytes -= holding->bytes;
        retention->report(retention->userdata, holding->id, holding->bytes, old);
    }
    /* Loading the index drops the summaries of the jobs that are gone. */
    return r < 0 || retention->dry_run ? r : index_load(&index, store, true, NULL, error);
}
