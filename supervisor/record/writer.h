/* Writing a record. A thread does the SQLite work, so no call here waits for the disk. */
#pragma once

#include "halter/event.h"
#include "halter/sample.h"
#include "util/error.h"
#include "util/json.h"

struct record_writer;

/* The file exists, with this summary, when the call returns. */
int record_writer_open(struct record_writer **writer, const char *path, const json_t *summary,
                       struct error *error);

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

/* Writes the rest, and frees the writer. */
void record_writer_close(struct record_writer *writer);
