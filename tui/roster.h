/* Which jobs are on show: the store's live ones, and for a while those that have finished. */
#pragma once

#include "job.h"

struct arrival {
    char id[JOB_ID_SIZE];
    bool live;
    uint64_t age_usec; /* since its record was last written to */
};

struct roster {
    const struct store *store; /* NULL in a replay */
    struct job **jobs;         /* the live first, and each kind by its start */
    size_t count, capacity;
    size_t turn;

    struct strings seen; /* the ids that the store had last time, sorted */
    uint64_t listed_wall_usec, listing_due_usec;
    struct arrival *arrivals; /* yet to be opened */
    size_t arrival_count, arrival_capacity;
    struct error complaint; /* about a record that could not be opened, until it is taken */
};

/* Takes over the record. Its job stays for good. */
int roster_pin(struct roster *roster, struct record *record, struct error *error);
/* Looks for new jobs. */
int roster_discover(struct roster *roster, struct error *error);
/* Has the live jobs read again. */
void roster_expire(struct roster *roster);
/* Brings the jobs to the position. `kept` does not leave. Returns whether there is more to do. */
bool roster_work(struct roster *roster, const struct position *position, const struct job *kept,
                 uint64_t deadline_usec);
void roster_free(struct roster *roster);
