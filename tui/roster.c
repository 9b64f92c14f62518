#include "roster.h"

#include <sys/stat.h>

#include "record/store.h"
#include "util/clock.h"
#include "util/text.h"

#define FINISHED_STAY_USEC (300 * USEC_PER_SEC)
/* An agent may start a job for each command that it runs. */
#define FINISHED_MAX 50
/* A store of many records is listed less often, for at most this part of the time. */
#define LISTING_SHARE 100

static int add(struct roster *roster, struct record *record, struct job **job, struct error *error)
{
    int r = job_open(job, record, error);

    if (r < 0)
        return r;
    if (array_reserve(&roster->jobs, &roster->capacity, roster->count + 1, sizeof(struct job *)) <
        0) {
        job_close(*job);
        return error_memory(error);
    }
    roster->jobs[roster->count++] = *job;
    return 0;
}

int roster_pin(struct roster *roster, struct record *record, struct error *error)
{
    struct job *job;
    int r = add(roster, record, &job, error);

    if (r == 0)
        job->pinned = true;
    return r;
}

static uint64_t changed_wall_usec(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return 0;
    return timespec_usec(status.st_mtim);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int live_then_newest(const void *a, const void *b)
{
    const struct arrival *first = a, *second = b;

    return first->live != second->live ? second->live - first->live
                                       : COMPARE(first->age_usec, second->age_usec);
}

static int note_arrival(struct roster *roster, const char *id, bool live)
{
    struct arrival arrival = {.live = live};
    uint64_t now = clock_wall_usec();
    char path[PATH_MAX];

    store_record_path(roster->store, id, path);
    text_format(arrival.id, sizeof(arrival.id), "%s", id);
    arrival.age_usec = now - MIN(now, changed_wall_usec(path));
    if (!live && arrival.age_usec >= FINISHED_STAY_USEC)
        return 0;

    int r = array_reserve(&roster->arrivals, &roster->arrival_capacity, roster->arrival_count + 1,
                          sizeof(arrival));

    if (r == 0)
        roster->arrivals[roster->arrival_count++] = arrival;
    return r;
}

/* All records are looked at, since a short job may never be seen alive. */
static int list(struct roster *roster, struct error *error)
{
    cleanup_strings struct strings all = {0};
    cleanup_strings struct strings live = {0};
    struct strings before = roster->seen;
    int r = store_list(roster->store, true, &all, error);

    if (r == 0)
        r = store_list(roster->store, false, &live, error);
    if (r < 0 || all.count == 0)
        return r;
    qsort(all.items, all.count, sizeof(char *), compare_ids);
    for (size_t i = 0; i < all.count; i++)
        if ((before.count == 0 ||
             !bsearch(&all.items[i], before.items, before.count, sizeof(char *), compare_ids)) &&
            note_arrival(roster, all.items[i], strings_contain(&live, all.items[i])) < 0)
            return error_memory(error);
    roster->seen = all;
    all = before;
    if (roster->arrival_count > 0)
        qsort(roster->arrivals, roster->arrival_count, sizeof(struct arrival), live_then_newest);
    roster->arrival_count = MIN(roster->arrival_count, live.count + FINISHED_MAX);
    return 0;
}

int roster_discover(struct roster *roster, struct error *error)
{
    uint64_t start_usec = clock_now_usec(), wall_usec = clock_wall_usec();

    if (!roster->store || start_usec < roster->listing_due_usec)
        return 0;
    /* File times are coarse, so a change just before the last listing may have come after it. */
    if (wall_usec >= roster->listed_wall_usec &&
        changed_wall_usec(roster->store->path) + 2 * USEC_PER_SEC < roster->listed_wall_usec)
        return 0;

    int r = list(roster, error);

    roster->listed_wall_usec = wall_usec;
    roster->listing_due_usec =
        start_usec + MIN((clock_now_usec() - start_usec) * LISTING_SHARE, 2 * USEC_PER_SEC);
    return r;
}

/* So that the next listing takes it for new. */
static void forget(struct roster *roster, const char *id)
{
    struct strings *seen = &roster->seen;
    char **found = bsearch(&id, seen->items, seen->count, sizeof(char *), compare_ids);

    if (found) {
        free(*found);
        memmove(found, found + 1, (size_t)(&seen->items[seen->count--] - found) * sizeof(char *));
    }
    roster->listed_wall_usec = 0;
}

static void admit(struct roster *roster, const struct arrival *arrival)
{
    struct record *record;
    struct job *job;
    struct error error;

    for (size_t i = 0; i < roster->count; i++)
        if (text_equal(job_id(roster->jobs[i]), arrival->id))
            return;

    int r = store_open(roster->store, arrival->id, &record, &error);

    if (r == 0)
        r = add(roster, record, &job, &error);
    if (r == 0 && job->finished)
        job->leaves_usec =
            clock_now_usec() + FINISHED_STAY_USEC - MIN(arrival->age_usec, FINISHED_STAY_USEC);
    /* A job that is just starting has an empty record, or a locked one. */
    if (r < 0 && arrival->live && (r == -ENODATA || arrival->age_usec < 2 * USEC_PER_SEC))
        forget(roster, arrival->id);
    else if (r < 0 && r != -ENOENT && r != -ENODATA)
        roster->complaint = error;
}

void roster_expire(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        roster->jobs[i]->unread |= !roster->jobs[i]->finished;
}

/* Of the finished, the latest to start come first. */
static int compare_jobs(const void *a, const void *b)
{
    const struct job *first = *(struct job *const *)a, *second = *(struct job *const *)b;
    int order = first->started_usec != second->started_usec
                    ? COMPARE(first->started_usec, second->started_usec)
                    : COMPARE(first->key, second->key);

    if (first->finished != second->finished)
        return first->finished - second->finished;
    return first->finished ? -order : order;
}

static void dismiss(struct roster *roster, const struct job *kept, bool present)
{
    uint64_t now = clock_now_usec();
    size_t staying = 0, finished = 0;

    for (size_t i = 0; i < roster->count; i++) {
        struct job *job = roster->jobs[i];

        if (job->finished && !job->leaves_usec)
            job->leaves_usec = now + FINISHED_STAY_USEC;

        /* One that has run for long is last in the order, and must not vanish as it ends. */
        bool fresh = job->leaves_usec > now + FINISHED_STAY_USEC - 10 * USEC_PER_SEC;
        bool crowded = job->finished && ++finished > (fresh ? 4 * FINISHED_MAX : FINISHED_MAX);

        if (job != kept && !job->pinned && job->finished &&
            (crowded || (present && now >= job->leaves_usec)))
            job_close(job);
        else
            roster->jobs[staying++] = job;
    }
    roster->count = staying;
}

bool roster_work(struct roster *roster, const struct position *position, const struct job *kept,
                 uint64_t deadline_usec)
{
    bool busy = false;

    /* In turns, so that the last jobs are not starved while the position keeps moving. */
    for (size_t i = 0; i < roster->count && clock_now_usec() < deadline_usec; i++)
        job_work(roster->jobs[roster->turn++ % roster->count], position, deadline_usec);
    while (roster->arrival_count > 0 && clock_now_usec() < deadline_usec) {
        size_t before = roster->count;

        admit(roster, &roster->arrivals[--roster->arrival_count]);
        if (roster->count > before)
            job_work(roster->jobs[before], position, deadline_usec);
    }
    if (roster->count > 0)
        qsort(roster->jobs, roster->count, sizeof(struct job *), compare_jobs);
    dismiss(roster, kept, position->present);
    for (size_t i = 0; i < roster->count; i++)
        busy |= !job_is_current(roster->jobs[i], position);
    return busy || roster->arrival_count > 0;
}

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        job_close(roster->jobs[i]);
    free(roster->jobs);
    free(roster->arrivals);
    strings_free(&roster->seen);
}
