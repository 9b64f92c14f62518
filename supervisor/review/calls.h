/* A record's tool calls. Each is recorded when it ends, but was judged when it began. */
#pragma once

#include "halter/record.h"

struct call_start {
    uint64_t time_usec;
    uint64_t seq;
};

struct call_starts {
    struct call_start *items; /* by time */
    size_t count, capacity;
};

static inline bool summary_has_calls(const json_t *job)
{
    return json_integer_value(json_object_get(json_object_get(job, "events"), "tool")) > 0;
}

uint64_t call_start_usec(const struct stored_event *call);
/* The items are the caller's to free. */
int call_starts_load(struct call_starts *starts, struct record *record, struct error *error);
