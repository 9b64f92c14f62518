/*
 * The reading end of a job's ring. libbpf's reader asks the kernel for the ring's size with
 * bpf(), which containers forbid; this one needs only mmap().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct ring_reader {
    unsigned long *consumed;       /* a page, with the position that we have read up to */
    const unsigned long *produced; /* a page, and then the data twice over */
};

/* Returns whether to go on. */
typedef bool ring_record_handler(void *userdata, const void *record, size_t size);

int ring_reader_open(struct ring_reader *ring, int fd);
/* Hands over each finished record, oldest first. */
void ring_reader_consume(struct ring_reader *ring, ring_record_handler *handle, void *userdata);
void ring_reader_close(struct ring_reader *ring);
