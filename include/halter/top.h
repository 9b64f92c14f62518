/* The dashboard. It reads records, and knows nothing of cgroups or eBPF. */
#pragma once

#include "halter/record.h"

/*
 * Each runs until the user quits; without a terminal, it prints one snapshot. It takes over the
 * record.
 */

/* The store's jobs, with `chosen` open unless that is NULL. */
int top_run(const struct store *store, struct record *chosen, struct error *error);
/* One record: playing from its start or, unless `at` is NULL, paused at that time. */
int top_replay(struct record *record, const char *at, struct error *error);
