/* Which cgroup hierarchies are mounted, and where a process is in each. */
#pragma once

#include "util/buffer.h"

/* What a job needs a hierarchy for. On v2 a single one does it all. */
enum role {
    ROLE_UNIFIED,
    ROLE_PIDS,
    ROLE_MEMORY,
    ROLE_CPU,
    ROLE_IO,
    ROLE_FREEZER, /* these two only where there is no unified hierarchy */
    ROLE_CPUACCT,
    ROLE_COUNT,
};

struct hierarchy {
    unsigned id;
    unsigned roles; /* a bit for each; ROLE_UNIFIED stands alone */
    char *mount;
    char *own; /* the directory of the process's cgroup */
};

/* The unified hierarchy, if there is one, comes first. */
struct hierarchies {
    struct hierarchy items[ROLE_COUNT];
    size_t count;
};

/* From the texts of /proc/self/mountinfo and /proc/self/cgroup. */
int hierarchies_parse(const char *mountinfo, const char *membership, struct hierarchies *result);
/* Pid 0 is the caller. */
int hierarchies_read(pid_t pid, struct hierarchies *result);
void hierarchies_remove(struct hierarchies *hierarchies, size_t position);
void hierarchies_free(struct hierarchies *hierarchies);

const char *role_controller(enum role role, bool unified);
