#include "record/writer.h"

#include <pthread.h>
#include <sodium.h>
#include <time.h>

#include "record/batch.h"
#include "record/insert.h"
#include "util/clock.h"
#include "util/library.h"
#include "util/units.h"

/* Several seconds of the fastest job. The writer may hold as much again. */
#define BACKLOG_MAX_BYTES (64 * MIB)
#define BACKLOG_RESERVE_BYTES MIB
#define OUTPUT_BACKLOG_MAX_BYTES (4 * MIB)
#define KEPT_BUFFER_MAX_BYTES MIB
/* Between transactions, so that a busy job makes few and large ones. */
#define REST_USEC (20 * USEC_PER_MSEC)
/* A transaction costs as much as some 300 rows, so a steady stream of calls is left to gather. */
#define STREAM_EVENTS 100
#define STREAM_REST_USEC (250 * USEC_PER_MSEC)
#define STREAM_MAX_BYTES (512 * KIB)
/* Rows are only ever appended, so few pages are worth keeping. */
#define CACHE_KIB "512"
#define RETRY_USEC USEC_PER_SEC
/* A record this young and small has had no checkpoint, and the kernel has written none of it. */
#define NEW_USEC USEC_PER_SEC
#define NEW_MAX_BYTES MIB

struct load {
    struct buffer batch;
    struct buffer summary;
    bool final;    /* the summary has the verdict */
    bool pressing; /* it has more than calls on files and processes, and someone may be looking for
                      it */
    uint64_t events;
};

struct record_writer {
    pthread_t thread;
    uint64_t opened_usec;
    struct sample_history history;

    /* For whoever is attempting. */
    sqlite3 *db;
    struct inserter *inserter;
    struct load writing;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_cond_t written;
    struct load waiting;
    struct overflow overflow;
    uint64_t attempts;
    bool attempting;
    bool busy;
    bool resting;   /* it looks for work by itself afterwards */
    bool gathering; /* that rest is the long one */
    bool closing;
    int failure;
    struct error failure_error;
};

static bool load_is_empty(const struct load *load)
{
    return load->batch.length == 0 && load->summary.length == 0;
}

static int write_load(struct record_writer *writer, const struct load *load, struct error *error)
{
    return inserter_commit(writer->inserter, &load->batch,
                           load->summary.length > 0 ? load->summary.data : NULL, load->final,
                           error);
}

/* Called with the lock held, and lets go of it meanwhile. A load that fails is kept. */
static void attempt(struct record_writer *writer)
{
    struct error error;

    if (load_is_empty(&writer->writing)) {
        struct load empty = writer->writing;

        writer->writing = writer->waiting;
        writer->waiting = empty;
    }
    writer->attempting = writer->busy = true;
    pthread_mutex_unlock(&writer->lock);

    /* This only picks the fastest code for the CPU, once: the hashes are the same if it fails. */
    int ignored = sodium_init();
    int r = write_load(writer, &writer->writing, &error);

    (void)ignored;
    if (r == 0) {
        if (writer->writing.batch.capacity > KEPT_BUFFER_MAX_BYTES)
            buffer_free(&writer->writing.batch);
        buffer_clear(&writer->writing.batch);
        buffer_clear(&writer->writing.summary);
    }
    pthread_mutex_lock(&writer->lock);
    writer->gathering = r == 0 && writer->writing.events >= STREAM_EVENTS;
    writer->writing.pressing = false;
    writer->writing.events = r < 0 ? writer->writing.events : 0;
    writer->overflow = inserter_state(writer->inserter)->overflow;
    writer->busy = r < 0;
    writer->failure = r;
    if (r < 0)
        writer->failure_error = error;
    writer->attempting = false;
    writer->attempts++;
    pthread_cond_broadcast(&writer->written);
}

static bool has_work(const struct record_writer *writer)
{
    return writer->busy || !load_is_empty(&writer->waiting);
}

static bool can_wait(const struct load *load)
{
    return !load->pressing && load->summary.length == 0 && load->batch.length < STREAM_MAX_BYTES;
}

static bool is_behind(const struct record_writer *writer)
{
    return !writer->failure && writer->waiting.batch.length >= STREAM_MAX_BYTES;
}

static void rest(struct record_writer *writer)
{
    uint64_t start = clock_now_usec();

    writer->resting = true;
    for (int r = 0; r == 0 && !writer->closing && !is_behind(writer);) {
        writer->gathering &= can_wait(&writer->waiting);

        uint64_t length = writer->gathering ? STREAM_REST_USEC : REST_USEC;
        uint64_t end = start + (writer->failure ? RETRY_USEC : length);
        struct timespec deadline = {(time_t)(end / USEC_PER_SEC),
                                    (long)(end % USEC_PER_SEC * 1000)};

        r = pthread_cond_clockwait(&writer->wake, &writer->lock, CLOCK_MONOTONIC, &deadline);
    }
    writer->resting = writer->gathering = false;
}

static void *write_until_closed(void *argument)
{
    struct record_writer *writer = argument;

    pthread_mutex_lock(&writer->lock);
    while (!writer->closing) {
        if (writer->attempting || !has_work(writer)) {
            pthread_cond_wait(&writer->wake, &writer->lock);
        } else {
            attempt(writer);
            rest(writer);
        }
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static void writer_free(struct record_writer *writer)
{
    inserter_free(writer->inserter);
    database_close(&writer->db);
    buffer_free(&writer->writing.batch);
    buffer_free(&writer->writing.summary);
    buffer_free(&writer->waiting.batch);
    buffer_free(&writer->waiting.summary);
    free(writer->history.processes.items);
    free(writer);
}

static int begin(struct record_writer *writer, const json_t *summary, uint64_t max_bytes,
                 struct error *error)
{
    cleanup_buffer struct buffer text = {0};

    json_append(&text, summary);
    writer->inserter = inserter_new(writer->db, max_bytes);
    if (text.failed || !writer->inserter)
        return error_memory(error);

    int r = inserter_commit(writer->inserter, &(struct buffer){0}, text.data, false, error);

    if (r == 0)
        r = database_run(writer->db, "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -" CACHE_KIB,
                         error);
    if (r < 0)
        return r;
    r = -pthread_create(&writer->thread, NULL, write_until_closed, writer);
    return r < 0 ? error_system(error, r, "cannot start the thread that writes the record") : 0;
}

int record_writer_open(struct record_writer **result, struct record_draft *draft,
                       const json_t *summary, uint64_t max_bytes, struct error *error)
{
    struct record_writer *writer = malloc(sizeof(*writer));

    if (!writer) {
        record_draft_discard(draft);
        return error_memory(error);
    }
    *writer = (struct record_writer){.opened_usec = clock_now_usec(),
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .wake = PTHREAD_COND_INITIALIZER,
                                     .written = PTHREAD_COND_INITIALIZER};

    int r = library_load("libsodium", error);

    if (r < 0)
        record_draft_discard(draft);
    else
        r = record_draft_finish(draft, &writer->db, error);
    if (r == 0)
        r = begin(writer, summary, max_bytes, error);
    if (r < 0) {
        inserter_free(pointer_take(&writer->inserter));
        if (writer->db)
            database_discard(&writer->db);
        writer_free(writer);
        return r;
    }
    *result = writer;
    return 0;
}

bool record_add_event(struct record_writer *writer, const struct event *event)
{
    bool privileged = event->kind == EVENT_ACTION || event->kind == EVENT_GAP;
    struct buffer *batch = &writer->waiting.batch;

    pthread_mutex_lock(&writer->lock);

    bool added = batch->length < BACKLOG_MAX_BYTES + (privileged ? BACKLOG_RESERVE_BYTES : 0) &&
                 batch_add_event(batch, event) == 0;

    writer->waiting.events += added && event->kind != EVENT_FORK;
    writer->waiting.pressing |= event->kind >= EVENT_CONNECT;
    pthread_mutex_unlock(&writer->lock);
    return added;
}

bool record_has_room(struct record_writer *writer)
{
    pthread_mutex_lock(&writer->lock);

    bool room = writer->waiting.batch.length < BACKLOG_MAX_BYTES;

    pthread_mutex_unlock(&writer->lock);
    return room;
}

void record_add_sample(struct record_writer *writer, const struct sample *sample)
{
    pthread_mutex_lock(&writer->lock);
    if (writer->waiting.batch.length < BACKLOG_MAX_BYTES + BACKLOG_RESERVE_BYTES / 2)
        batch_add_sample(&writer->waiting.batch, &writer->history, sample);
    pthread_mutex_unlock(&writer->lock);
}

/*
 * Called with the lock held. Returns after an attempt, which the caller makes unless one is under
 * way: waking the thread and being woken by it would take longer than a small transaction.
 */
static void hurry(struct record_writer *writer)
{
    uint64_t attempts = writer->attempts;

    if (!writer->attempting)
        attempt(writer);
    while (writer->attempts == attempts)
        pthread_cond_wait(&writer->written, &writer->lock);
    if (has_work(writer))
        pthread_cond_signal(&writer->wake);
}

/* Called with the lock held. */
static void drain(struct record_writer *writer)
{
    while (has_work(writer)) {
        hurry(writer);
        if (writer->failure)
            break;
    }
}

bool record_add_output(struct record_writer *writer, int stream, const char *data, size_t length)
{
    struct buffer *batch = &writer->waiting.batch;

    pthread_mutex_lock(&writer->lock);
    if (batch->length >= OUTPUT_BACKLOG_MAX_BYTES && !writer->failure)
        hurry(writer);

    bool added = (batch->length < BACKLOG_MAX_BYTES || !writer->failure) &&
                 batch_add_output(batch, stream, data, length) == 0;

    writer->waiting.pressing = true;
    pthread_cond_signal(&writer->wake);
    pthread_mutex_unlock(&writer->lock);
    return added;
}

void record_set_summary(struct record_writer *writer, const json_t *summary)
{
    struct buffer text = {0};

    json_append(&text, summary);
    pthread_mutex_lock(&writer->lock);
    buffer_free(text.failed ? &text : &writer->waiting.summary);
    if (text.length > 0) {
        writer->waiting.summary = text;
        writer->waiting.final = summary_is_finished(summary);
    }
    pthread_mutex_unlock(&writer->lock);
}

void record_flush(struct record_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    if (has_work(writer) &&
        (!writer->resting || (writer->gathering && !can_wait(&writer->waiting))))
        pthread_cond_signal(&writer->wake);
    pthread_mutex_unlock(&writer->lock);
}

int record_check(struct record_writer *writer, struct error *error)
{
    pthread_mutex_lock(&writer->lock);

    int r = writer->failure;

    if (r < 0)
        *error = writer->failure_error;
    pthread_mutex_unlock(&writer->lock);
    return r;
}

int record_sync(struct record_writer *writer, struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    drain(writer);
    pthread_mutex_unlock(&writer->lock);
    return record_check(writer, error);
}

uint64_t record_unwritten_events(struct record_writer *writer)
{
    pthread_mutex_lock(&writer->lock);

    uint64_t events = writer->writing.events + writer->waiting.events;

    pthread_mutex_unlock(&writer->lock);
    return events;
}

struct overflow record_overflow(struct record_writer *writer)
{
    pthread_mutex_lock(&writer->lock);

    struct overflow overflow = writer->overflow;

    pthread_mutex_unlock(&writer->lock);
    return overflow;
}

static bool settle(struct record_writer *writer)
{
    struct error ignored;
    uint64_t bytes;

    if (clock_now_usec() - writer->opened_usec < NEW_USEC &&
        database_size(writer->db, &bytes, &ignored) == 0 && bytes < NEW_MAX_BYTES)
        return database_settle_new(writer->db);
    database_settle(writer->db);
    return false;
}

bool record_writer_close(struct record_writer *writer, json_t *summary)
{
    struct error ignored;

    if (!writer)
        return false;
    if (summary)
        record_set_summary(writer, summary);
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_signal(&writer->wake);
    drain(writer);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);

    struct load *last = writer->waiting.summary.length > 0 ? &writer->waiting : &writer->writing;

    /* With no room for the events, there may still be room for the verdict. */
    if (writer->failure && last->summary.length > 0) {
        buffer_clear(&last->batch);
        write_load(writer, last, &ignored);
    }
    if (summary)
        link_put_digest(&inserter_state(writer->inserter)->head, summary);

    bool unsynced = settle(writer);

    writer_free(writer);
    return unsynced;
}
