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
    bool still;   /* it has not run, and so was not read again */
    bool alarmed; /* we will be told if it runs */
    uint64_t cpu_nsec;
    uint64_t reaped_usec; /* the CPU time of its dead children */
    uint64_t virtual_bytes;
    uint64_t mapped_bytes; /* the part of its RSS that is files and shared memory */
    uint64_t swap_bytes;
    uint64_t read_bytes;
    uint64_t written_bytes;

    /* Carried from one sample to the next. */
    struct rate rate;
    uint64_t earlier_cpu_usec; /* these two are from before the adoption, and are left out */
    uint64_t earlier_written_bytes;
    uint64_t read_usec;
    uint64_t moved_usec;         /* when it was last seen to use CPU */
    uint64_t active_usec;        /* the same, or when it had a reason not to */
    bool discounted;             /* the two below are set */
    uint64_t rss_discount;       /* how much of its RSS counts with other processes */
    uint64_t held_discount;      /* how much of its RSS and swap is not its own to hold */
    uint64_t anonymous_discount; /* as measured; else UNMEASURED */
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
    READ_CLOCK = 1 << 4, /* read in any case; this asks for idle_usec in the record */
};

struct reader {
    struct pids_info *info;
    unsigned extras;
};

/* Reads the processes in the order given, and skips those that are gone. */
int readings_add(struct reader *reader, unsigned extras, const struct pids *pids,
                 struct readings *readings);
/* By pid, as readings_find needs them. */
void readings_sort(struct readings *readings);
struct reading *readings_find(const struct readings *readings, pid_t pid);
/* The process's RSS at this moment; 0 if it is gone. */
uint64_t reading_current_rss(const struct reading *reading);
/* A process's CPU clock, and the time on it: UNMEASURED if it is gone. */
clockid_t reading_clock(pid_t pid);
uint64_t reading_clock_nsec(pid_t pid);

/* The first reading does this, if nothing has. It takes 1 ms, for the seven libraries that follow.
 */
int reader_load(struct error *error);
void reader_free(struct reader *reader);
