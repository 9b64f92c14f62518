/* The ring buffers that the kernel-side programs write to, one for each job. */
#pragma once

#include <stdatomic.h>

#include "halter/trace_abi.h"
#include "util/error.h"

struct ring {
    int fd;
    uint32_t slot;
};

struct rings {
    int map_fd;
    uint32_t next_slot;
    struct ring spare;
    atomic_int slots[TRACE_JOBS_MAX]; /* an enum slot_state, or a negative errno */
};

void rings_init(struct rings *rings, int map_fd);

/* Hands out an empty ring that the programs can already find. The caller owns its descriptor. */
int rings_take(struct rings *rings, struct ring *ring, struct error *error);
/* Makes the next ring ahead of time. */
void rings_prepare(struct rings *rings);
void rings_release(struct rings *rings, uint32_t slot);
