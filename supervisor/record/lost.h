/* The record of a job whose supervisor died before it could give a verdict. */
#pragma once

#include "record/database.h"

#define LOST_EXIT_STATUS 125
#define LOST_REASON "The job's supervisor died, so the job was killed and its record ends early."
#define LOST_ADOPTED_REASON \
    "The job's supervisor died, so its processes were let go and its record ends early."

/* Finishes a summary as lost, with the counts of the events that the record really holds. */
void summary_make_lost(json_t *summary, sqlite3 *db);

/* Stores that summary, unless the job has a verdict already. */
int record_mark_lost(const char *path, struct error *error);
