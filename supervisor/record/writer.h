/* Writing a record. A thread does the SQLite work, so no call here waits for the disk. */
#pragma once

#include "halter/event.h"
#include "halter/sample.h"
#include "record/draft.h"
#include "util/error.h"
#include "util/json.h"

struct record_writer;

/* The events that were left out because the record had reached its size. */
struct overflow {
    uint64_t kinds[EVENT_KIND_COUNT];
    uint64_t total; /* the first of them has a gap in the record already */
};

/* Takes the draft, whatever happens. The file exists, with this summary, when the call returns. */
int record_writer_open(struct record_writer **writer, struct record_draft *draft,
                       const json_t *summary, uint64_t max_bytes, struct error *error);

/*
 * Returns false, and drops the event, while the writer is too far behind. Actions and gaps have
 * some room of their own beyond that.
 */
bool record_add_event(struct record_writer *writer, const struct event *event);
bool record_has_room(struct record_writer *writer);
void record_add_sample(struct record_writer *writer, const struct sample *sample);
/* From any thread. This one does wait for a writer that is behind, unless writing is failing. */
bool record_add_output(struct record_writer *writer, int stream, const char *data, size_t length);
void record_set_summary(struct record_writer *writer, const json_t *summary);

/* Has what was added so far written soon. */
void record_flush(struct record_writer *writer);
/* Waits until all that was added is written. Fails if writing does. */
int record_sync(struct record_writer *writer, struct error *error);
/* Fails while writing is failing. The writer keeps what it has, and tries again. */
int record_check(struct record_writer *writer, struct error *error);

/* How many events are in the backlog, after a record_sync that failed. */
uint64_t record_unwritten_events(struct record_writer *writer);

/* As of what has been written. */
struct overflow record_overflow(struct record_writer *writer);

/*
 * Writes the rest and, unless it is NULL, a last summary; and frees the writer. If the summary was
 * stored, and has a verdict, it gets its `digest`. Returns true if store_sync has yet to put it on
 * the disk.
 */
bool record_writer_close(struct record_writer *writer, json_t *summary);
