#include "trace/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>

#include "halter/trace_protocol.h"
#include "util/base.h"

#define RECORD_ALIGNMENT 8UL
/* Mapping the whole and unmapping it take 0.65 ms, which a short job is spared. */
#define FIRST_BYTES (64UL << 10)
/* With the data mapped twice, a record that wraps round can be read in one piece. */
#define WHOLE_BYTES (2UL * TRACE_RING_BYTES)
/* Room is given back in steps: each costs the job a cache miss at its next event. */
#define STEP_BYTES (32UL << 10)

static size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

static void unmap_data(struct ring_reader *ring)
{
    if (ring->produced)
        munmap((void *)ring->produced, page_bytes() + ring->mapped_bytes);
}

static int map_data(struct ring_reader *ring, size_t bytes)
{
    void *map =
        mmap(NULL, page_bytes() + bytes, PROT_READ, MAP_SHARED, ring->fd, (off_t)page_bytes());

    if (map == MAP_FAILED)
        return negative_errno();
    unmap_data(ring);
    ring->produced = map;
    ring->mapped_bytes = bytes;
    return 0;
}

int ring_reader_open(struct ring_reader *ring, int fd)
{
    void *map = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (map == MAP_FAILED)
        return negative_errno();
    *ring = (struct ring_reader){.fd = fd, .consumed = map, .position = *(unsigned long *)map};
    return map_data(ring, FIRST_BYTES);
}

/* Returns whether to go on. */
static bool take_record(struct ring_reader *ring, ring_record_handler *handle, void *userdata)
{
    const char *start =
        (const char *)ring->produced + page_bytes() + ring->position % TRACE_RING_BYTES;
    uint32_t word = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);
    size_t size = word & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;

    if (word & BPF_RINGBUF_BUSY_BIT)
        return false;

    bool more =
        word & BPF_RINGBUF_DISCARD_BIT || handle(userdata, start + BPF_RINGBUF_HDR_SZ, size);

    ring->position += (BPF_RINGBUF_HDR_SZ + size + RECORD_ALIGNMENT - 1) & ~(RECORD_ALIGNMENT - 1);
    return more;
}

/* Returns whether to go on. */
static bool take_step(struct ring_reader *ring, unsigned long end, ring_record_handler *handle,
                      void *userdata)
{
    unsigned long start = ring->position;
    bool more = true;

    while (more && ring->position != end && ring->position - start < STEP_BYTES)
        more = take_record(ring, handle, userdata);
    /* The kernel wakes a reader whose position is that of a new record, so stay short of it. */
    if (ring->position != start)
        __atomic_store_n(ring->consumed, ring->position - RECORD_ALIGNMENT, __ATOMIC_RELEASE);
    return more;
}

int ring_reader_consume(struct ring_reader *ring, ring_record_handler *handle, void *userdata)
{
    for (unsigned long end;
         (end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE)) != ring->position;) {
        int r = ring->mapped_bytes < MIN(end, WHOLE_BYTES) ? map_data(ring, WHOLE_BYTES) : 0;

        if (r < 0)
            return r;
        while (ring->position != end)
            if (!take_step(ring, end, handle, userdata))
                return 0;
    }
    return 0;
}

bool ring_reader_listen(struct ring_reader *ring)
{
    __atomic_store_n(ring->consumed, ring->position, __ATOMIC_SEQ_CST);
    return __atomic_load_n(ring->produced, __ATOMIC_SEQ_CST) == ring->position;
}

void ring_reader_close(struct ring_reader *ring)
{
    if (ring->consumed)
        munmap(ring->consumed, page_bytes());
    unmap_data(ring);
    *ring = (struct ring_reader){0};
}
