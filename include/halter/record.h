/* Reading records, while they are written or long after. This is all that the dashboard sees. */
#pragma once

#include <string.h>

#include "halter/event.h"
#include "halter/job_id.h"
#include "halter/sample.h"
#include "util/error.h"
#include "util/glob.h"
#include "util/json.h"

struct record;

#define cleanup_record CLEANUP(record_closep)

/* Gives -ENODATA for a file that its supervisor has not begun to fill. */
int record_open(struct record **record, const char *path, struct error *error);
void record_closep(struct record **record);
const char *record_path(const struct record *record);

/*
 * The job's result object as of now. A job that claims to run, but whose supervisor is gone,
 * reads as lost.
 */
int record_summary(struct record *record, json_t **summary, struct error *error);

static inline bool summary_is_finished(const json_t *summary)
{
    return strcmp(json_get_text(summary, "state"), "finished") == 0;
}

static inline bool summary_is_sandboxed(const json_t *summary)
{
    const char *isolation = json_get_text(json_object_get(summary, "enforced"), "isolation");

    return *isolation && strcmp(isolation, "none") != 0;
}

/* Its connects went no further than its sandbox, but for those with a `host`. */
static inline bool summary_has_own_network(const json_t *summary)
{
    return strcmp(json_get_text(summary, "net"), "none") == 0;
}

/* Then its record has what left the sandbox, even if it was not traced. */
static inline bool summary_is_proxied(const json_t *summary)
{
    return json_array_size(json_object_get(summary, "allow_net")) > 0;
}

static inline bool summary_is_traced(const json_t *summary)
{
    return strcmp(json_get_text(json_object_get(summary, "enforced"), "trace"), "none") != 0;
}

/* Whether its calls were seen only as attempts. */
static inline bool summary_lacks_results(const json_t *summary)
{
    return strcmp(json_get_text(json_object_get(summary, "enforced"), "trace"), "seccomp") == 0;
}

/* The record of a `halter gate` that had no job: it has calls, and no process. */
static inline bool summary_is_of_gate(const json_t *summary)
{
    return json_is_null(json_object_get(summary, "pid"));
}

/* On the wall clock; 0 if the record does not say. */
uint64_t summary_started_usec(const json_t *summary);
/* Appends the job's command line, quoted and escaped. */
void summary_command(const json_t *summary, struct buffer *out);
/* The verdict of a finished job, else its state. */
const char *summary_status(const json_t *summary);

/* An event as a record keeps it. */
struct stored_event {
    uint64_t seq;
    uint64_t time_usec;
    enum event_kind kind;
    struct actor actor;
    const char *path; /* raw bytes, or NULL */
    int error;
    bool unconfirmed; /* the call's result is not known */
    bool write;
    const json_t *detail; /* the kind's other keys, or NULL */
};

struct event_filter {
    uint64_t after_seq;
    unsigned kinds; /* a bit for each; 0 for all */
    pid_t pid;      /* 0 for all */
    const struct glob *path;
    bool failed;
    uint64_t since_usec;
    uint64_t until_usec; /* USEC_NEVER for no end */
    /*
     * May leave out what repeats an earlier event, calls that failed without being refused, and
     * every exit, action and gap. What it costs depends on how many different things the job did.
     */
    bool novel;
};

/* A visitor stops the walk by returning a negative errno, with `error` left to the caller. */
typedef int (*event_visitor)(void *userdata, const struct stored_event *event);

/* Moves filter->after_seq past all that it has looked at, so a second call gives what is new. */
int record_events(struct record *record, struct event_filter *filter, event_visitor visit,
                  void *userdata, struct error *error);
uint64_t record_last_seq(struct record *record);
/* Visits that one event. Gives -ENOENT if there is none. */
int record_event(struct record *record, uint64_t seq, event_visitor visit, void *userdata,
                 struct error *error);

#define RECORD_FULL_REASON \
    "the record reached --max-record, so opens, deletes, renames and connects are left out"

/* Append one event, without a newline: as JSON, and in words that are safe on a terminal. */
void event_append_json(const struct stored_event *event, uint64_t started_wall_usec,
                       struct buffer *out);
void event_append_line(const struct stored_event *event, struct buffer *out);

/* The parts of that line: what was done, a connect's destination, and a list of words. */
void event_describe(const struct stored_event *event, struct buffer *out);
void connect_describe(const json_t *detail, struct buffer *out);
void words_describe(const json_t *words, struct buffer *out);

struct process_list {
    struct process_sample *items; /* by pid */
    size_t count;
    size_t capacity;
};

typedef int (*output_visitor)(void *userdata, int stream, const char *data, size_t length);

/* The kept output after *position, which is moved along. `stream` is 1 or 2. */
int record_output(struct record *record, uint64_t *position, output_visitor visit, void *userdata,
                  struct error *error);

/* The folder that holds this user's records, as an absolute path. */
struct store {
    char path[3072];
};

int store_locate(struct store *store, struct error *error);
/* The ids of the live jobs, or of all. */
int store_list(const struct store *store, bool all, struct strings *ids, struct error *error);
int store_open(const struct store *store, const char *id, struct record **record,
               struct error *error);
/* Opens the job that an id, a prefix of one, a name, "last" or a path refers to. */
int store_resolve(const struct store *store, const char *reference, struct record **record,
                  struct error *error);
/* The same, for control: a live job comes before any finished one, and two live ones are an error.
 */
int store_resolve_live(const struct store *store, const char *reference, struct record **record,
                       struct error *error);
