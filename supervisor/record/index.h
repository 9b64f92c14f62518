/*
 * The summaries of a store's jobs. Those of finished jobs come from a cache, the file `index`,
 * wherever it has a line for the record exactly as that is now; so nothing depends on the cache.
 */
#pragma once

#include <sys/stat.h>

#include "halter/record.h"

struct index_entry {
    char id[JOB_ID_SIZE];
    const char *summary; /* JSON on one line */
    const char *brief;   /* the same with only the keys that a listing shows, followed by a tab */
    uint64_t started_usec;
    uint64_t stamp; /* changes with the record's file */
    bool settled;   /* the summary is final, and so is worth caching */
    char *owned;
};

struct index {
    struct index_entry *entries; /* oldest first */
    size_t count;
    size_t unreadable;
    char latest_unreadable[JOB_ID_SIZE]; /* by when its file was written */
    uint64_t latest_unreadable_usec;
    struct buffer cache;
};

#define cleanup_index CLEANUP(index_free)

/* Of the live jobs, or of all. Unreadable records go to `complain`, which may be NULL. */
int index_load(struct index *index, const struct store *store, bool all,
               void (*complain)(const struct error *error), struct error *error);
void index_free(struct index *index);
/* Each is the caller's to release. The second takes a fifth of the time to parse. */
json_t *index_summary(const struct index_entry *entry);
json_t *index_brief(const struct index_entry *entry);

/* Spares the next reader from opening a record that has just been closed. */
void index_add(const struct store *store, const json_t *summary);

uint64_t record_written_usec(const struct stat *file);
