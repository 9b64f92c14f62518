/*
 * A new record's file and tables, which a thread makes while the caller gets on with the start.
 * Until a writer has taken it over, a reader finds the file empty.
 */
#pragma once

#include "util/error.h"

struct record_draft;
struct sqlite3;

/* Gives NULL for lack of memory, which the other two accept. */
struct record_draft *record_draft_start(const char *path);
/* Waits for it and frees it. The connection is in a transaction; after a failure there is none. */
int record_draft_finish(struct record_draft *draft, struct sqlite3 **db, struct error *error);
void record_draft_discard(struct record_draft *draft);
