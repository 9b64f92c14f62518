/* The limits of a job, and the choices of machinery that hold them. */
#pragma once

#include <stdint.h>

#define UNLIMITED UINT64_MAX

/* Indexes an array of uint64_t, in which UNLIMITED marks a limit that is not set. */
enum limit {
    LIMIT_MEMORY,        /* bytes, swap included unless LIMIT_SWAP adds some */
    LIMIT_SWAP,          /* bytes */
    LIMIT_CPU,           /* hundredths of a percent of one core */
    LIMIT_PIDS,          /* processes and threads */
    LIMIT_IO_READ,       /* bytes a second */
    LIMIT_IO_WRITE,      /* bytes a second */
    LIMIT_FILES,         /* for each process */
    LIMIT_FILE_SIZE,     /* bytes */
    LIMIT_ADDRESS_SPACE, /* bytes, for each process */
    LIMIT_CPU_TIME,      /* microseconds */
    LIMIT_TIMEOUT,       /* microseconds */
    LIMIT_COUNT,
};

enum cgroup_driver {
    CGROUP_DRIVER_AUTO,
    CGROUP_DRIVER_SYSTEMD,
    CGROUP_DRIVER_DIRECT,
    CGROUP_DRIVER_NONE,
};

/* A sum that stops at UNLIMITED. */
static inline uint64_t limit_add(uint64_t a, uint64_t b)
{
    return a > UNLIMITED - b ? UNLIMITED : a + b;
}

/* Memory and swap together. */
static inline uint64_t limits_total_memory(const uint64_t limits[LIMIT_COUNT])
{
    if (limits[LIMIT_MEMORY] == UNLIMITED || limits[LIMIT_SWAP] == UNLIMITED)
        return limits[LIMIT_MEMORY];
    return limits[LIMIT_MEMORY] + limits[LIMIT_SWAP];
}
