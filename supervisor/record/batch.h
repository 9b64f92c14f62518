/*
 * What waits to be written, packed end to end in a buffer: the supervisor's thread packs, and
 * the writer's thread inserts.
 */
#pragma once

#include "record/database.h"

enum item_type {
    ITEM_EVENT,   /* struct event_item, then the path, the file and the detail */
    ITEM_SAMPLE,  /* struct sample_item, then the detail */
    ITEM_PROCESS, /* struct process_sample, of the latest sample; with no threads, it is gone */
    ITEM_OUTPUT,  /* int, the stream; then the bytes */
};

struct item_header {
    uint32_t type;
    uint32_t size; /* of what follows */
};

struct event_item {
    uint64_t time_usec;
    struct actor actor;
    uint32_t path_size; /* with its NUL; 0 if there is none */
    uint32_t file_size; /* likewise: the file that an exec runs, or where a rename leads */
    uint16_t error;
    bool unconfirmed;
    uint8_t kind;
    bool write;
};

struct sample_item {
    struct sample sample; /* without its processes */
    bool complete;        /* every process follows, not only those that changed */
};

/* Which processes the record shows as of its latest sample. */
struct sample_history {
    struct process_list processes;
    uint64_t time_usec;
    size_t rows_since_complete;
};

/* Each adds all of its items or, for want of memory, none. */
int batch_add_event(struct buffer *batch, const struct event *event);
int batch_add_sample(struct buffer *batch, struct sample_history *history,
                     const struct sample *sample);
int batch_add_output(struct buffer *batch, int stream, const char *data, size_t length);

/* The keys of an event that have no column of their own; NULL if it has none. */
json_t *event_detail(const struct event *event);
