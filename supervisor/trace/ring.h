/*
 * The reading end of a job's ring. libbpf's reader asks the kernel for the ring's size with
 * bpf(), which containers forbid; this one needs only mmap().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct ring_reader {
    int fd;                        /* borrowed */
    unsigned long position;        /* of the next record */
    unsigned long *consumed;       /* a page, which tells the kernel what it may overwrite */
    const unsigned long *produced; /* a page, and then the data */
    size_t mapped_bytes;           /* of the data */
};

/* Returns whether to go on. */
typedef bool ring_record_handler(void *userdata, const void *record, size_t size);

int ring_reader_open(struct ring_reader *ring, int fd);
/*
 * Hands over each finished record, oldest first. After that the descriptor, watched with EPOLLET,
 * reports only urgent records and a ring that is filling.
 */
int ring_reader_consume(struct ring_reader *ring, ring_record_handler *handle, void *userdata);
/* Has the descriptor report the next record of any kind. Gives false if that is there already. */
bool ring_reader_listen(struct ring_reader *ring);
void ring_reader_close(struct ring_reader *ring);
