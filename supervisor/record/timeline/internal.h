/* What the parts of a timeline share. */
#pragma once

#include "halter/timeline.h"
#include "record/database.h"
#include "util/clock.h"

/* Events for each query of a sweep: about 5 ms at worst, if each has JSON to parse. */
#define CHUNK_EVENTS 1024

enum query {
    QUERY_HOLD,
    QUERY_RELEASE,
    QUERY_LAST_EVENT,
    QUERY_EVENT_TIME,
    QUERY_EVENT_BEFORE,
    QUERY_NOTABLE_BEFORE,
    QUERY_LAST_SAMPLE,
    QUERY_SAMPLE_TIME,
    QUERY_SAMPLES,
    QUERY_COMPLETE,
    QUERY_PROCESSES,
    /* The rest give events. */
    QUERY_FORWARD,
    QUERY_BACKWARD,
    QUERY_ACTIONS,
    QUERY_ACTIONS_BACKWARD,
    QUERY_LIVES,
    QUERY_CHANGES,
    QUERY_CONNECTS,
    QUERY_COUNT,
};

/* The columns of QUERY_SAMPLES. */
enum {
    SAMPLE_ID,
    SAMPLE_TIME,
    SAMPLE_CPU,
    SAMPLE_CPU_RATE,
    SAMPLE_RSS,
    SAMPLE_MEMORY,
    SAMPLE_PROCESSES,
    SAMPLE_THREADS,
    SAMPLE_DETAIL,
};

#define cleanup_rows CLEANUP(rows_end)

/* Selects the rows whose key is after `low`, up to `high`. NULL, like no rows, if it cannot. */
sqlite3_stmt *rows_begin(struct timeline *timeline, enum query query, uint64_t low, uint64_t high);
bool rows_next(struct timeline *timeline, sqlite3_stmt *rows);
void rows_end(sqlite3_stmt **rows);

/* A key or a time, brought into range. */
uint64_t row_number(sqlite3_stmt *row, int column);
json_t *row_json(sqlite3_stmt *row, int column);
/* Without its detail, which costs more than all the rest. The path lasts as long as the row. */
struct stored_event row_event(sqlite3_stmt *row);
json_t *row_detail(sqlite3_stmt *row);

/* The latest sample at or before this time, or 0. */
uint64_t timeline_sample_at(struct timeline *timeline, uint64_t time_usec);
/* A seq at or below this one, with no event of the query between the two. */
uint64_t timeline_skip_back(struct timeline *timeline, enum query query, uint64_t seq);
/* The same, upwards, for any event. */
uint64_t timeline_skip_on(struct timeline *timeline, uint64_t seq);
/* Over how many events one query can look for an action without a noticeable delay. */
uint64_t timeline_reach(const struct timeline *timeline);
void timeline_note_no_memory(struct timeline *timeline);

enum mark mark_of_action(const char *action);
/* Whether it only reads a library, a locale or the like. */
bool event_is_noise(const struct stored_event *event);

struct sweeper {
    enum query newer, older;
    /* Starts afresh, at this seq. */
    void (*restart)(void *state, uint64_t seq);
    /* These give -ENOSPC to stop a sweep into the past, and -ENOMEM. */
    int (*take)(void *state, sqlite3_stmt *row, bool older);
    int (*settle)(void *state, bool older); /* after each chunk; optional */
};

/* Brings the sweep's newer end to `seq`, and then its older end to the start. */
bool sweep_work(struct sweep *sweep, const struct sweeper *sweeper, void *state,
                struct timeline *timeline, uint64_t seq, uint64_t deadline_usec);
/* Has the sweep start again if the filter is another. */
void sweep_set_filter(struct sweep *sweep, char kept[FILTER_SIZE], const char *filter);

/* Whether the key is there. Either way, *at is its place. */
bool shelf_find(const struct shelf *shelf, const void *key,
                int (*compare)(const void *key, const void *item), size_t *at);
/* Returns a new item of zeros, or NULL. */
void *shelf_insert(struct shelf *shelf, size_t at, size_t size);
/* Frees the items that `drops` picks, which must first free whatever they own. */
void shelf_drop(struct shelf *shelf, bool (*drops)(void *item, uint64_t bound), uint64_t bound);
/* The rank of the item in this place from the top; 0 if there are fewer. */
uint64_t shelf_rank_at(const struct shelf *shelf, uint64_t (*rank)(const void *item), size_t place);

/* A process as its exec and exit events show it. */
struct life {
    struct actor actor;
    struct moment exec, exit; /* the seq is 0 if there was none */
    bool denied;
    bool spent; /* about to be dropped */
    /* Read from those events once the process is to be shown. */
    char *command;
    bool exit_read;
    uint64_t exit_code, signal, cpu_usec, peak_rss_bytes;
};

bool lives_work(struct census *census, struct timeline *timeline, uint64_t seq,
                uint64_t deadline_usec);
uint64_t life_exit_seq(const void *life);
bool life_is_read(const struct life *life);
void life_read(struct life *life, struct timeline *timeline);
void lives_free(struct shelf *lives);

/* Puts residents that are in the order of their pids into that of the tree. `latest_first` is for
 * siblings that have ended. */
int lineage_arrange(struct resident *residents, size_t count, bool latest_first);
