/* The maps that each job has to itself, in a numbered slot: its ring, and its table of deny rules.
 */
#pragma once

#include <stdatomic.h>

#include "halter/trace_abi.h"
#include "util/error.h"

struct ring {
    int fd;
    uint32_t slot;
};

struct slot_map {
    int fd;
    atomic_int failure; /* of the latest change */
};

struct rings {
    struct slot_map rings, gates;
    uint32_t next_slot;
    struct ring spare;
    atomic_bool taken[TRACE_JOBS_MAX];
};

void rings_init(struct rings *rings, int rings_fd, int gates_fd);

/* Hands out an empty ring that the programs can already find. The caller owns its descriptor. */
int rings_take(struct rings *rings, struct ring *ring, struct error *error);
/* Makes the next ring ahead of time. */
void rings_prepare(struct rings *rings);
/* Returns the descriptor of an empty table that the programs can already find. */
int rings_add_gate(struct rings *rings, uint32_t slot, struct error *error);
void rings_release(struct rings *rings, uint32_t slot);
