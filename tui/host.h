/* The machine itself: its load, and its processes for the user to pick from. */
#pragma once

#include "util/tree.h"
#include "util/units.h"

enum pressure {
    PRESSURE_CPU,
    PRESSURE_MEMORY,
    PRESSURE_IO,
    PRESSURE_KINDS,
};

/* What is not known is UNMEASURED. */
struct host {
    uint64_t wall_usec; /* when it was measured */
    uint64_t cores;
    uint64_t cpu_rate; /* PERCENT_FULL is every core */
    uint64_t used_bytes, total_bytes;
    uint64_t pressures[PRESSURE_KINDS]; /* the share of the last 10 s in which some task waited */
    double loads[3];
    uint64_t busy_ticks, all_ticks;
};

/* The CPU's use is since the last call. */
void host_measure(struct host *host);

struct candidate {
    pid_t pid;
    struct process_identity identity;
    char user[16];
    uint64_t rss_bytes, age_usec;
    char *command;
};

struct picker {
    struct pids found;
    size_t read; /* how many of those have been looked at */
    struct candidate *items;
    size_t count, capacity;
    uid_t last_uid; /* that of the last item */
};

int picker_open(struct picker *picker, struct error *error);
/* Reads the processes' details until the deadline. Returns whether there are more. */
bool picker_work(struct picker *picker, uint64_t deadline_usec);
void picker_close(struct picker *picker);
