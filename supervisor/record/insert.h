/* The writer's thread's side of a record. */
#pragma once

#include "record/chain.h"
#include "record/writer.h"

struct inserter;

struct inserted {
    struct link head;
    struct overflow overflow;
};

struct inserter *inserter_new(sqlite3 *db, uint64_t max_bytes);
void inserter_free(struct inserter *inserter);
/*
 * Stores a batch, a summary unless it is NULL, and their links: all or nothing. It takes over a
 * transaction that is open.
 */
int inserter_commit(struct inserter *inserter, const struct buffer *batch, const char *summary,
                    bool final, struct error *error);
/* Goes on from `head` in a transaction that is open, and ends with a link for the summary alone. */
int inserter_extend(struct inserter *inserter, const struct link *head, const struct buffer *batch,
                    const char *summary, struct error *error);
const struct inserted *inserter_state(const struct inserter *inserter);
