/* What the files of this folder share. */
#pragma once

#include <limits.h>

#include "cgroup/cgroup.h"
#include "cgroup/mounts.h"

/*
 * A job's directory is halter-ID. Where v2 controllers are in play its processes sit one level
 * down, in LEAF_NAME, because only a cgroup with no processes of its own can hand controllers to
 * a nested job. For the same reason halter's own processes step aside into halter-ID.self.
 */
#define NAME_PREFIX "halter-"
#define LEAF_NAME "main"
#define REFUGE_SUFFIX ".self"
#define SCOPE_SUFFIX ".scope"

/* The job's cgroup in one hierarchy. */
struct directory {
    unsigned hierarchy;
    bool unified;
    int fd;
    int leaf_fd; /* where its processes go */
    int join_fd;
};

struct cgroup {
    char name[sizeof(NAME_PREFIX) + JOB_ID_LENGTH];
    bool in_scope;
    struct directory directories[ROLE_COUNT]; /* the first lists the members */
    size_t directory_count;
    const struct directory *roles[ROLE_COUNT];
    struct error missing[ROLE_COUNT]; /* why a role has no directory */
    struct error absence;
    struct buffer location; /* a directory a line */

    int cpu_fd;
    int memory_fd;
    uint64_t oom_kills;
    bool oom_signalled;
    sd_event_source *oom_source;
    void (*oom_notify)(void *userdata);
    void *oom_userdata;
};

/* Moves the caller into a new transient scope that is delegated to it. */
int scope_enter(const struct cgroup_request *request, struct error *error);
/* Makes the job's directories beneath the cgroups that the caller is in. */
int direct_create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);
/* Lets the children of a v2 cgroup have controllers, if that moves no stranger's process. */
int delegate_controllers(struct cgroup *cgroup, const struct cgroup_request *request,
                         const char *parent, struct error *error);
/* Takes back what delegate_controllers did for a refuge. */
int refuge_leave(const char *path);

void cgroup_announce(struct cgroup *cgroup, const struct cgroup_request *request, const char *path);
void counters_open(struct cgroup *cgroup);

/* Visits the cgroups beneath a directory, deepest first, and then the directory itself. */
int subtree_visit(int dir_fd, int (*visit)(int dir_fd, void *userdata), void *userdata);
int members_add(int dir_fd, void *pids);
int members_move(const struct pids *pids, int to_fd);
int subtree_kill(int dir_fd);

/* The directory in which the cgroup can be frozen, or NULL. */
const struct directory *cgroup_freezer(const struct cgroup *cgroup);
int directory_freeze(const struct directory *directory, bool frozen);
int directory_set_cpu(const struct directory *directory, uint64_t share);
uint64_t directory_throttled_usec(const struct directory *directory);
