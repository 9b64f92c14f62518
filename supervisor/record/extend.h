/*
 * A record that no supervisor holds, and that grows all the same. It is finished between any two
 * additions: its last link covers only the summary, and gives way to the next rows.
 */
#pragma once

#include "record/chain.h"

struct extension {
    sqlite3 *db;
    struct link head;
    json_t *summary;  /* for the caller to bring up to date */
    char *fresh_path; /* while it is a file with nothing in it */
};

/* Takes over the summary, which has a verdict. */
int extension_create(struct extension *extension, const char *path, json_t *summary,
                     struct error *error);
/* Refuses a record whose end has been changed, which a new link would hide. */
int extension_open(struct extension *extension, const char *path, struct error *error);
int extension_commit(struct extension *extension, const struct buffer *batch, struct error *error);
void extension_close(struct extension *extension);
