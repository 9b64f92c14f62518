/*
 * What the gates of one name that have no job share from call to call: the windows of their rules,
 * and which record is theirs. It is the file gate/HASH.json of the store, and one gate has it at a
 * time.
 */
#pragma once

#include <limits.h>

#include "halter/record.h"
#include "policy/engine.h"

struct tally {
    int lock_fd;
    char path[PATH_MAX];
    json_t *state;
    uint64_t now_usec; /* on a clock of its own, which no step of the wall clock moves */
};

/* Waits for the lock. `tally` needs only its `lock_fd` set, to -1. */
int tally_open(struct tally *tally, const struct store *store, const char *name,
               struct error *error);
int tally_fill_windows(const struct tally *tally, struct engine *engine, const struct rules *rules);
int tally_save(struct tally *tally, struct engine *engine, const struct rules *rules,
               struct error *error);
void tally_close(struct tally *tally);
