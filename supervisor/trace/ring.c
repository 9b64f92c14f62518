#include "trace/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>

#include "halter/trace_protocol.h"
#include "util/base.h"

#define RECORD_ALIGNMENT 8UL

static size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

/* With the data mapped twice, a record that wraps round can be read in one piece. */
static size_t produced_bytes(void)
{
    return page_bytes() + 2 * (size_t)TRACE_RING_BYTES;
}

int ring_reader_open(struct ring_reader *ring, int fd)
{
    void *map = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (map == MAP_FAILED)
        return negative_errno();
    ring->consumed = map;
    map = mmap(NULL, produced_bytes(), PROT_READ, MAP_SHARED, fd, (off_t)page_bytes());
    if (map == MAP_FAILED)
        return negative_errno();
    ring->produced = map;
    return 0;
}

void ring_reader_consume(struct ring_reader *ring, ring_record_handler *handle, void *userdata)
{
    const char *data = (const char *)ring->produced + page_bytes();
    unsigned long position = *ring->consumed;

    for (bool more = true; more && position != __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);) {
        const char *start = data + position % TRACE_RING_BYTES;
        uint32_t word = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);
        size_t size = word & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;

        if (word & BPF_RINGBUF_BUSY_BIT)
            return;
        if (!(word & BPF_RINGBUF_DISCARD_BIT))
            more = handle(userdata, start + BPF_RINGBUF_HDR_SZ, size);
        position += (BPF_RINGBUF_HDR_SZ + size + RECORD_ALIGNMENT - 1) & ~(RECORD_ALIGNMENT - 1);
        __atomic_store_n(ring->consumed, position, __ATOMIC_RELEASE);
    }
}

void ring_reader_close(struct ring_reader *ring)
{
    if (ring->consumed)
        munmap(ring->consumed, page_bytes());
    if (ring->produced)
        munmap((void *)ring->produced, produced_bytes());
    *ring = (struct ring_reader){0};
}
