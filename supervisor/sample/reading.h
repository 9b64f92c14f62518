/* The raw figures of processes, from procfs through libproc2. */
#pragma once

#include "halter/sample.h"
#include "sample/rate.h"
#include "util/process.h"

struct reading {
    struct process_sample process;
    pid_t memory_tid; /* a thread that still has the process's memory */
    char state;
    bool forked; /* it has not yet run a program of its own, so it shares its parent's pages */
    bool exiting;
    uint64_t cpu_nsec; /* only with READ_CLOCK */
    uint64_t virtual_bytes;
    uint64_t mapped_bytes; /* the part of its RSS that is files and shared memory */
    uint64_t swap_bytes;
    uint64_t read_bytes;
    uint64_t written_bytes;

    /* Carried from one sample to the next. */
    struct rate rate;
    uint64_t earlier_cpu_usec; /* these two are from before the adoption, and are left out */
    uint64_t earlier_written_bytes;
    uint64_t active_usec;   /* when it was last seen to use CPU */
    bool discounted;        /* the two below are set */
    uint64_t rss_discount;  /* how much of its RSS counts with other processes */
    uint64_t held_discount; /* how much of its RSS and swap is not its own to hold */
};

struct readings {
    struct reading *items;
    size_t count;
    size_t capacity;
};

enum reading_extras {
    READ_SWAP = 1 << 0,
    READ_IO = 1 << 1,
    READ_OWN_WRITES = 1 << 2,
    READ_FILES = 1 << 3,
    READ_CLOCK = 1 << 4,
};

struct reader {
    struct pids_info *info;
    unsigned extras;
};

/* Reads the processes in the order given, skips those that are gone, and sorts by pid. */
int readings_take(struct reader *reader, unsigned extras, const struct pids *pids,
                  struct readings *readings);
struct reading *readings_find(const struct readings *readings, pid_t pid);
/* The process's RSS at this moment; 0 if it is gone. */
uint64_t reading_current_rss(const struct reading *reading);

void reader_free(struct reader *reader);
