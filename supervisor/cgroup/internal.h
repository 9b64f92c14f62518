/* What the files of this folder share. */
#pragma once

#include "cgroup/bus.h"
#include "cgroup/cgroup.h"
#include "cgroup/mounts.h"
#include "util/file.h"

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
    char *path;
};

struct intake {
    pid_t first_pid; /* 0 unless running processes are moved in */
    struct intake_handlers handlers;
    struct hierarchies first_homes;
    struct strings homes;   /* those that processes have been taken from */
    unsigned awaited_roles; /* those that the cgroup above can give only once it is empty */
    sd_bus *bus;
};

struct foreign {
    struct buffer path; /* within the hierarchies; empty if the cgroup is halter's own */
    bool is_unit;
    bool sets_limits;
    bool has_noted_freeze;
    bool is_frozen_by_us;
    bool changed[LIMIT_COUNT];
    uint64_t written[LIMIT_COUNT]; /* as read back */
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

    int ledger_fd;
    struct intake intake;
    struct foreign foreign;
    uint64_t ceilings[LIMIT_COUNT]; /* what the processes were held to before the adoption */

    int cpu_fd;
    int memory_fd;
    int parent_events_fd;
    uint64_t earlier_cpu_usec, earlier_stall_usec, earlier_oom_kills, parent_oom_kills;
    uint64_t oom_kills;
    bool oom_signalled;
    struct loop_source *oom_source;
    void (*oom_notify)(void *userdata);
    void *oom_userdata;
};

/* Moves the caller into a new transient scope that is delegated to it. */
int scope_enter(const struct cgroup_request *request, struct error *error);
/* Has the manager move a process into the job's cgroup. */
int scope_take(struct cgroup *cgroup, const struct directory *directory, pid_t pid,
               struct error *error);
/* Makes the job's directories beneath the cgroups that the caller, or the adoptee, is in. */
int direct_create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);
/* Lets the children of a v2 cgroup have controllers, if that moves no stranger's process. */
int delegate_controllers(struct cgroup *cgroup, const struct cgroup_request *request,
                         const char *parent, struct error *error);
int delegate_explain(int code, const char *parent, struct error *error);
/* Hands down, or takes back, each controller that halter uses. */
int controllers_switch(int dir_fd, bool on);
/* Takes back what delegate_controllers did for a refuge. */
int refuge_leave(const char *path, void *unused);

/* Before the directory is made: one that is not in the location would never be removed. */
int cgroup_announce(struct cgroup *cgroup, const struct cgroup_request *request, const char *path);
void cgroup_assign_roles(struct cgroup *cgroup, const struct directory *directory, unsigned roles);
void cgroup_excuse_roles(struct cgroup *cgroup, unsigned roles, const struct error *cause);

bool may_move_between(const char *from, const char *to);
void counters_open(struct cgroup *cgroup);

/* Learns where the first process is, and takes on its limits as ceilings. */
int homes_begin(struct cgroup *cgroup, struct error *error);
/* A process's cgroup in the hierarchy of one of the job's, or NULL if that is out of our sight. */
const char *home_find(const struct hierarchies *all, const struct directory *directory);
/* Refuses a move from `home` that would change what the process is held to. */
int home_check(const struct cgroup *cgroup, const struct directory *directory, const char *home,
               struct error *error);
/* Whether no manager minds which controllers it hands down. */
bool home_is_delegated(const char *home);
bool cgroup_is_containers(pid_t pid);

int foreign_open(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error);
int foreign_set_limit(struct cgroup *cgroup, const uint64_t *limits, enum limit limit,
                      struct error *error);
int foreign_freeze(struct cgroup *cgroup, bool frozen);

/* "service" and so on, or NULL if the name is not that of a unit with a cgroup. */
const char *unit_type(const char *name);
/* Whether the cgroup at this path is that of a unit which the caller may change. */
bool unit_owns(const char *path);
/* With a ledger, and not -1, it first notes the value to go back to. */
int unit_set_limit(const char *name, int ledger_fd, enum limit limit, uint64_t value,
                   struct error *error);
/* `entries` maps each property to its note. */
void unit_restore(json_t *entries, struct strings *remarks);

/* A location may come from a file, so nothing in it is touched unless it bears the job's name. */
bool location_is_named(const char *path, const char *job_id, const char *suffix);
/* Visits each of the job's directories with this suffix, and gives the last failure. */
int location_visit(const char *job_id, const char *location, const char *suffix,
                   int (*visit)(const char *path, void *userdata), void *userdata);
/* The directory of the scope that the job is in, or NULL. The caller frees it. */
char *location_find_scope(const char *job_id, const char *location);
/* As cgroup_destroy, without the killing. */
int cgroup_remove_empty(const char *job_id, const char *location, bool scope_ends);

/* Visits the cgroups beneath a directory, deepest first, and then the directory itself. */
int subtree_visit(int dir_fd, int (*visit)(int dir_fd, void *userdata), void *userdata);
int members_add(int dir_fd, void *pids);
int members_move(const struct pids *pids, int to_fd);
int subtree_kill(int dir_fd);

/* The directory in which the cgroup can be frozen, or NULL. */
const struct directory *cgroup_freezer(const struct cgroup *cgroup);
int directory_freeze(const struct directory *directory, bool frozen);
bool directory_is_frozen(const struct directory *directory);
bool host_has_swap(void);
enum role limit_role(enum limit limit);
/* The limits as a cgroup takes them: no higher than its ceilings, and with swap on its own. */
void limits_under_ceilings(const struct cgroup *cgroup, const uint64_t *limits, uint64_t *values);
int directory_set_limit(const struct directory *directory, const uint64_t *values, enum limit limit,
                        struct error *error);
/* For memory, swap, CPU and pids. */
uint64_t directory_read_limit(const struct directory *directory, enum limit limit);
/* Thaws it too. */
void directory_lift_limits(const struct directory *directory);
int directory_set_cpu(const struct directory *directory, uint64_t share);
uint64_t directory_throttled_usec(const struct directory *directory);
