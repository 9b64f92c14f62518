/*
 * The limits of each process, on processes that are not ours. Only soft limits are lowered, since
 * a hard one could not be raised again without privilege.
 */
#pragma once

#include "util/json.h"
#include "util/tree.h"

/* Notes the value that the calls after it will set. */
int rlimits_announce(int ledger_fd, unsigned resource, uint64_t value);
/*
 * Returns 1, or 0 if its limit was no higher. That is noted too if `is_its_own`, and is otherwise
 * taken to be inherited from a process that we have lowered.
 */
int rlimits_lower(int ledger_fd, const struct tree_member *process, unsigned resource,
                  uint64_t value, bool is_its_own);
/*
 * Gives each process that still has the announced value the one that it, or its nearest ancestor,
 * had before. Returns how many it changed.
 */
size_t rlimits_restore(const json_t *ledger, const struct tree *processes, unsigned resource);
