#include "tracer/rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>

/* Some 40,000 opens, which one core takes 150 ms to make. */
#define RING_BYTES (4 * 1024 * 1024)

enum slot_state {
    SLOT_FREE,
    SLOT_TAKEN,
};

/*
 * A change to a map of maps shows at once, but the call then waits out an RCU grace period of
 * 10 ms or more. So each change gets a thread to wait in.
 */
struct change {
    struct rings *rings;
    struct ring ring; /* with no descriptor, the slot is emptied */
};

static void *apply_change(void *argument)
{
    cleanup_free struct change *change = argument;
    struct ring *ring = &change->ring;
    atomic_int *state = &change->rings->slots[ring->slot];

    if (ring->fd < 0) {
        bpf_map_delete_elem(change->rings->map_fd, &ring->slot);
        *state = SLOT_FREE;
    } else if (bpf_map_update_elem(change->rings->map_fd, &ring->slot, &ring->fd, BPF_ANY) < 0) {
        *state = negative_errno();
    }
    fd_close(&ring->fd);
    return NULL;
}

/* Takes over the ring's descriptor. */
static int start_change(struct rings *rings, struct ring ring)
{
    struct change *change = malloc(sizeof(*change));
    pthread_t thread;

    if (!change) {
        fd_close(&ring.fd);
        return -ENOMEM;
    }
    *change = (struct change){rings, ring};
    if (pthread_create(&thread, NULL, apply_change, change) == 0)
        pthread_detach(thread);
    else
        apply_change(change);
    return 0;
}

static int make_ring(struct rings *rings, struct ring *ring)
{
    for (int tries = 0; rings->slots[rings->next_slot] == SLOT_TAKEN; tries++) {
        if (tries == TRACE_JOBS_MAX)
            return -EUSERS;
        rings->next_slot = (rings->next_slot + 1) % TRACE_JOBS_MAX;
    }

    uint32_t slot = rings->next_slot;
    cleanup_close int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "halter_ring", 0, 0, RING_BYTES, 0);
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return negative_errno();
    rings->slots[slot] = SLOT_TAKEN;

    int r = start_change(rings, (struct ring){copy, slot});
    if (r < 0) {
        rings->slots[slot] = SLOT_FREE;
        return r;
    }
    /* Slots go round, so that a late event of a finished job cannot land in the next one's ring. */
    rings->next_slot = (slot + 1) % TRACE_JOBS_MAX;
    *ring = (struct ring){fd_take(&fd), slot};
    return 0;
}

/* The thread offers nothing to wait on between the change and the grace period. */
static int await_visible(struct rings *rings, uint32_t slot)
{
    uint32_t map_id;

    while (bpf_map_lookup_elem(rings->map_fd, &slot, &map_id) < 0) {
        if (errno != ENOENT)
            return negative_errno();
        if (rings->slots[slot] < 0)
            return rings->slots[slot];
        sched_yield();
    }
    return 0;
}

void rings_init(struct rings *rings, int map_fd)
{
    rings->map_fd = map_fd;
    rings->spare.fd = -1;
}

int rings_take(struct rings *rings, struct ring *ring, struct error *error)
{
    int r = rings->spare.fd < 0 ? make_ring(rings, &rings->spare) : 0;

    if (r == 0)
        r = await_visible(rings, rings->spare.slot);
    if (r < 0) {
        fd_close(&rings->spare.fd);
        return error_system(error, r, "cannot make a ring buffer");
    }
    *ring = (struct ring){fd_take(&rings->spare.fd), rings->spare.slot};
    return 0;
}

void rings_prepare(struct rings *rings)
{
    /* A failure comes up again, with someone to tell, when the ring is needed. */
    if (rings->spare.fd < 0)
        make_ring(rings, &rings->spare);
}

void rings_release(struct rings *rings, uint32_t slot)
{
    start_change(rings, (struct ring){-1, slot});
}
