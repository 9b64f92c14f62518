#include "tracer/rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>

#include "halter/gate_table.h"
#include "halter/trace_protocol.h"

/*
 * A change to a map of maps shows at once, but the call then waits out an RCU grace period of
 * 10 ms or more. So each change gets a thread to wait in.
 */
struct change {
    struct rings *rings;
    struct slot_map *map; /* NULL to empty the slot in both maps */
    uint32_t slot;
    int fd;
};

static void *apply_change(void *argument)
{
    cleanup_free struct change *change = argument;
    struct rings *rings = change->rings;

    if (!change->map) {
        bpf_map_delete_elem(rings->rings.fd, &change->slot);
        bpf_map_delete_elem(rings->gates.fd, &change->slot);
        rings->taken[change->slot] = false;
    } else if (bpf_map_update_elem(change->map->fd, &change->slot, &change->fd, BPF_ANY) < 0) {
        change->map->failure = negative_errno();
    }
    fd_close(&change->fd);
    return NULL;
}

static int start_change(struct rings *rings, struct slot_map *map, uint32_t slot, int fd)
{
    cleanup_close int copy = map ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    struct change *change = map && copy < 0 ? NULL : malloc(sizeof(*change));
    pthread_t thread;

    if (!change)
        return negative_errno();
    if (map)
        map->failure = 0;
    *change = (struct change){rings, map, slot, fd_take(&copy)};
    if (pthread_create(&thread, NULL, apply_change, change) == 0)
        pthread_detach(thread);
    else
        apply_change(change);
    return 0;
}

/* The thread offers nothing to wait on between the change and the grace period. */
static int await_visible(const struct slot_map *map, uint32_t slot)
{
    uint32_t map_id;

    while (bpf_map_lookup_elem(map->fd, &slot, &map_id) < 0) {
        if (errno != ENOENT)
            return negative_errno();
        if (map->failure < 0)
            return map->failure;
        sched_yield();
    }
    return 0;
}

static int make_spare(struct rings *rings)
{
    for (int tries = 0; rings->taken[rings->next_slot]; tries++) {
        if (tries == TRACE_JOBS_MAX)
            return -EUSERS;
        rings->next_slot = (rings->next_slot + 1) % TRACE_JOBS_MAX;
    }

    uint32_t slot = rings->next_slot;
    cleanup_close int fd =
        bpf_map_create(BPF_MAP_TYPE_RINGBUF, "halter_ring", 0, 0, TRACE_RING_BYTES, 0);
    int r = fd < 0 ? negative_errno() : start_change(rings, &rings->rings, slot, fd);

    if (r < 0)
        return r;
    rings->taken[slot] = true;
    /* Slots go round, so that a late event of a finished job cannot land in the next one's ring. */
    rings->next_slot = (slot + 1) % TRACE_JOBS_MAX;
    rings->spare = (struct ring){fd_take(&fd), slot};
    return 0;
}

void rings_init(struct rings *rings, int rings_fd, int gates_fd)
{
    rings->rings.fd = rings_fd;
    rings->gates.fd = gates_fd;
    rings->spare.fd = -1;
}

int rings_take(struct rings *rings, struct ring *ring, struct error *error)
{
    int r = rings->spare.fd < 0 ? make_spare(rings) : 0;

    if (r == 0)
        r = await_visible(&rings->rings, rings->spare.slot);
    if (r == 0) {
        *ring = (struct ring){fd_take(&rings->spare.fd), rings->spare.slot};
        return 0;
    }
    if (rings->spare.fd >= 0)
        rings_release(rings, rings->spare.slot);
    fd_close(&rings->spare.fd);
    return error_system(error, r, "cannot make a ring buffer");
}

void rings_prepare(struct rings *rings)
{
    /* A failure comes up again, with someone to tell, when the ring is needed. */
    if (rings->spare.fd < 0)
        make_spare(rings);
}

int rings_add_gate(struct rings *rings, uint32_t slot, struct error *error)
{
    struct bpf_map_create_opts options = {.sz = sizeof(options), .map_flags = BPF_F_MMAPABLE};
    cleanup_close int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "halter_gate", sizeof(uint32_t),
                                          sizeof(struct gate_table), 1, &options);
    int r = fd < 0 ? negative_errno() : start_change(rings, &rings->gates, slot, fd);

    if (r == 0)
        r = await_visible(&rings->gates, slot);
    return r < 0 ? error_system(error, r, "cannot make a table for deny rules") : fd_take(&fd);
}

void rings_release(struct rings *rings, uint32_t slot)
{
    start_change(rings, NULL, slot, -1);
}
