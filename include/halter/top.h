/* The dashboard. It reads records, and knows nothing of cgroups or eBPF. */
#pragma once

#include "halter/record.h"

/*
 * Runs until the user quits; without a terminal, prints one snapshot. It takes over `chosen`,
 * the job to select first, which may be NULL.
 */
int top_run(const struct store *store, struct record *chosen, struct error *error);
