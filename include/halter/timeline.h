/*
 * A record as it stood at any moment. Nothing here takes time or memory in proportion to the
 * record: a look-up is a search, and whatever has to read a stretch of it does so in slices. Each
 * `_work` function stops at a monotonic deadline, and returns whether it has more to do.
 */
#pragma once

#include "halter/record.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct timeline;

/* Takes over the record, even if it fails. */
int timeline_open(struct timeline **timeline, struct record *record, struct error *error);
void timeline_close(struct timeline *timeline);
struct record *timeline_record(struct timeline *timeline);
/* As record_summary, but a long record that is lost keeps its supervisor's last counts of events.
 */
int timeline_summary(struct timeline *timeline, json_t **summary, struct error *error);
/* A query that fails finds nothing, and leaves the reason here; else this is "". */
const char *timeline_trouble(const struct timeline *timeline);
/* Whether there are events after this one. */
bool timeline_has_news(struct timeline *timeline, uint64_t seq);
/* Queries between these two share one lock. Held for long, it would pin the writer's log. */
void timeline_hold(struct timeline *timeline);
void timeline_release(struct timeline *timeline);

/* No time that is read is later than this, so that sums of a few cannot overflow. */
#define TIMELINE_USEC_MAX (UINT64_C(1) << 50)

/* Several events can share a time, so a moment also says which is the latest to have happened. */
struct moment {
    uint64_t time_usec;
    uint64_t seq;
};

/* Of the last event or sample. */
struct moment timeline_end(struct timeline *timeline);
struct moment timeline_moment(struct timeline *timeline, uint64_t time_usec);
/* The next or previous event, passing over a run of noise unless `noisy`. */
bool timeline_step(struct timeline *timeline, struct moment *moment, bool forward, bool noisy);

/* A sample. Quantities are UNMEASURED, and the id is 0, if there is none. */
struct reading {
    uint64_t id;
    uint64_t time_usec;
    uint64_t cpu_usec, cpu_rate;
    uint64_t rss_bytes, memory_bytes;
    uint64_t processes, threads;
    json_t *detail; /* NULL in format 1 */
};

/* Replaces the reading with the latest at or before this time. */
void timeline_read(struct timeline *timeline, uint64_t time_usec, struct reading *reading);
void reading_clear(struct reading *reading);

/* What halter did, in the order of gravity. */
enum mark {
    MARK_NONE,
    MARK_RELIEF, /* lift, thaw, set */
    MARK_WARN,
    MARK_THROTTLE,
    MARK_FREEZE,
    MARK_DENY,
    MARK_KILL,
};

struct past_action {
    struct moment moment;
    enum mark mark; /* MARK_NONE if there was no action */
    char name[16];
    char reason[512];
};

/* The first action after this seq, or the last at or before it. */
struct past_action timeline_find_action(struct timeline *timeline, uint64_t seq, bool forward);
/* The same, backwards, but quick enough for each frame: in format 1 it does not look far. */
struct past_action timeline_last_action(struct timeline *timeline, uint64_t seq);

/* Use over time, in equal steps. */
struct point {
    uint64_t cpu_rate, rss_bytes;     /* the peaks; UNMEASURED before the first sample */
    uint64_t cpu_limit, memory_limit; /* UNMEASURED if there was none */
    bool has_limits;                  /* samples of format 1 do not say */
    enum mark mark;                   /* the gravest */
};

struct span {
    uint64_t from_usec;
    uint64_t step_usec;
    size_t count;
};

struct series {
    bool annotated; /* with limits and marks */
    struct span span;
    struct point *points;
    size_t capacity;
    size_t filled; /* the points up to the latest sample */
    uint64_t sample_id, seq;
};

bool series_work(struct series *series, struct timeline *timeline, struct span span,
                 uint64_t deadline_usec);
/* Past the latest sample, a point repeats its figures. */
struct point series_point(const struct series *series, size_t index);
void series_free(struct series *series);

/* The events that have been taken in: those after `low`, up to `high`. It grows at both ends. */
struct sweep {
    uint64_t low, high;
    bool begun;
    bool cut; /* there was no room for all that came before */
    bool busy;
};

/* A pointer to each item, in the order of a key. */
struct shelf {
    void **items;
    size_t count;
    size_t capacity;
};

#define FILTER_SIZE 128

/* The latest events, in words. */
#define FEED_LINES 1000

struct feed_line {
    struct moment moment;
    struct actor actor;
    enum event_kind kind;
    enum mark mark;
    bool failed;
    bool refused; /* it failed for want of permission */
    bool changes; /* a file */
    char *text;
    uint64_t folded; /* the opens of libraries and locales that came next */
};

struct feed {
    struct sweep sweep;
    char filter[FILTER_SIZE];
    bool unfolded;
    struct feed_line lines[FEED_LINES]; /* a ring */
    size_t first, count;
    uint64_t folded; /* before the first line */
};

bool feed_work(struct feed *feed, struct timeline *timeline, uint64_t seq, const char *filter,
               bool unfolded, uint64_t deadline_usec);
/* The oldest is 0. */
const struct feed_line *feed_line(const struct feed *feed, size_t index);
void feed_clear(struct feed *feed);

/* Events counted by what they were about. Only so many of the latest subjects are kept. */
#define TALLY_ENTRIES 2000

enum tally_kind {
    TALLY_FILES,
    TALLY_DESTINATIONS,
    TALLY_RULES,
    TALLY_KINDS,
};

struct tally_entry {
    bool failed;      /* calls that failed are counted apart */
    bool unconfirmed; /* the result of the latest is not known */
    uint64_t count;
    /* Of the latest. */
    struct moment moment;
    struct actor actor;
    const char *verb;
    int error;
    char subject[];
};

struct tally {
    enum tally_kind kind;
    struct sweep sweep;
    char filter[FILTER_SIZE];
    struct shelf entries;
};

bool tally_work(struct tally *tally, struct timeline *timeline, uint64_t seq, const char *filter,
                uint64_t deadline_usec);
const struct tally_entry *tally_find(const struct tally *tally, const char *subject);
void tally_clear(struct tally *tally);

/* The processes that live, and the latest to have ended, from samples and events together. */
#define CENSUS_ENDED 500

struct resident {
    pid_t pid, ppid;
    uint64_t start_ticks; /* UNMEASURED if no sample has it */
    char comm[16];
    const char *command; /* NULL if it is not known */
    uint64_t threads, cpu_rate;
    uint64_t rss_bytes; /* the peak, if it has ended */
    uint64_t born_usec; /* UNMEASURED if it is not known */
    bool ended;
    uint64_t ended_usec, cpu_usec;
    uint64_t exit_code, signal;
    bool denied;

    unsigned depth;
    uint64_t branches; /* a bit for each depth at which a later sibling follows */
};

struct census {
    struct sweep sweep;
    struct shelf lives;
    uint64_t swept_usec; /* the time of the oldest event that was taken in */
    size_t lives_kept;   /* after the last pruning */
    uint64_t sample_id;
    struct process_list sampled;
    struct resident *residents; /* in the order of the tree */
    size_t count, capacity;
    size_t living, hidden;
};

struct census_request {
    struct moment moment;
    const struct reading *reading;
    bool over;      /* the job has finished by then */
    bool all_ended; /* else only those that ended lately */
};

bool census_work(struct census *census, struct timeline *timeline,
                 const struct census_request *request, uint64_t deadline_usec);
void census_clear(struct census *census);
