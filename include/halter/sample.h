/* What a job and each of its processes use at one moment. UNMEASURED marks what is not known. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* CPU rates are in hundredths of a percent of one core, over the last second. */

struct process_sample {
    pid_t pid;
    pid_t ppid;
    uint64_t start_ticks; /* with the pid, tells a process from a later one */
    char comm[16];
    uint64_t threads;
    uint64_t cpu_usec;
    uint64_t cpu_rate;
    uint64_t rss_bytes;
    uint64_t held_bytes; /* its share of what only killing can free: anonymous, shared, swapped */
    uint64_t family_cpu_usec; /* with that of the children that it has reaped */
    uint64_t children;
    uint64_t withheld_rate; /* the CPU that a throttle keeps from it */
    /* These are measured only while a rule asks for them. */
    uint64_t files;
    uint64_t written_bytes; /* to storage, by itself and not by its children */
    uint64_t idle_usec;
};

struct sample {
    uint64_t time_usec; /* since the job started */
    uint64_t cpu_usec;  /* of the whole tree, those that have exited included */
    uint64_t cpu_rate;
    uint64_t rss_bytes;    /* shared pages count once */
    uint64_t held_bytes;   /* the sum over the processes */
    uint64_t memory_bytes; /* the cgroup's charge */
    uint64_t threads;
    uint64_t read_bytes; /* from and to storage, since the start */
    uint64_t written_bytes;
    uint64_t withheld_rate;
    uint64_t files;
    uint64_t pressure; /* the share of the last second in which some process waited for memory */
    uint64_t idle_usec;
    struct process_sample *processes; /* by pid */
    size_t process_count;
    bool knows_process_idle; /* for the record: the processes' idle_usec were measured */
    const char *detail;      /* a JSON object for the record to keep with it, or NULL */
};
