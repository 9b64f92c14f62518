/* What the dashboard knows: the jobs on show, and the details of the selected one. */
#pragma once

#include "halter/record.h"

#define FEED_LINES 256

struct job_row {
    struct record *record;
    json_t *summary;
    uint64_t leaves_usec; /* when a finished job leaves the list; 0 until it has finished */
    bool pinned;          /* the user asked for it by name, so it stays */
};

struct feed_line {
    enum event_kind kind;
    bool failed;
    struct buffer text;
};

struct model {
    const struct store *store;
    struct job_row *jobs; /* oldest first */
    size_t job_count;
    size_t job_capacity;
    size_t selected;

    struct process_list processes;
    struct feed_line feed[FEED_LINES]; /* a ring of the latest events */
    size_t feed_count;                 /* ever added */
    uint64_t feed_seq;
    struct error trouble; /* why the details could not be read; "" if they could */
};

/* Takes over the record, and selects it. */
int model_pin(struct model *model, struct record *record, struct error *error);
int model_refresh(struct model *model, struct error *error);
void model_select(struct model *model, size_t index);
void model_free(struct model *model);
