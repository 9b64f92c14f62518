/* What a supervisor needs of the store, beyond the reader's view in halter/record.h. */
#pragma once

#include <limits.h>

#include "halter/record.h"

void store_record_path(const struct store *store, const char *id, char path[PATH_MAX]);

/* For a record that this process does not have open, as closing it would drop SQLite's locks. */
void store_sync(const struct store *store, const char *id);

/* Picks a random id that no record in the store has. */
int store_new_id(const struct store *store, char id[JOB_ID_SIZE], struct error *error);
