/* From an event as a record keeps it, back to the event that the job's supervisor had. */
#pragma once

#include "halter/record.h"

struct reviver {
    struct buffer texts[4];
};

#define cleanup_reviver CLEANUP(reviver_free)

/* The event borrows from `stored`, and from the reviver until the next call. */
int event_revive(struct reviver *reviver, const struct stored_event *stored, struct event *event);
void reviver_free(struct reviver *reviver);
