/* Writing `deny` rules into the table that the kernel applies. */
#pragma once

#include "policy/rule.h"

struct compiler {
    struct gate_table *table; /* zeroed at first; the kernel may be reading it at any time */
    size_t words;
    size_t slots;
    size_t rules;   /* how many have been looked at */
    size_t allowed; /* how many programs the table's allowlist has */
    uint32_t *exec_link;
    uint32_t *connect_link;
    /* Where a sandbox's proxy listens: first as a proxy, and then for the host's own ports. */
    const struct gate_destination *doors;
    size_t door_count;
};

/* Adds the rules that are new since the last call. They must have been resolved. */
int compiler_update(struct compiler *compiler, const struct rules *rules, struct error *error);
