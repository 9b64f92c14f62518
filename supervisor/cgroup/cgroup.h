/*
 * A job's cgroup, whichever driver made it. The systemd driver asks for a delegated scope and
 * then works inside it as the direct driver does. The none driver is a cgroup with no
 * directories, whose operations give -ENOTSUP.
 */
#pragma once

#include "halter/job_id.h"
#include "halter/limits.h"
#include "util/json.h"
#include "util/loop.h"
#include "util/process.h"

struct cgroup;

/* What a move of running processes needs of its caller. */
struct intake_handlers {
    /* Starts a process that just waits. Returns its pid, 0 for none, or a negative errno. */
    pid_t (*make_placeholder)(void *userdata);

    void *userdata;
};

struct cgroup_request {
    const char *job_id;
    const char *description; /* for `systemctl status` */
    enum cgroup_driver driver;
    const char *parent; /* a slice or a cgroup's path; NULL for the default */
    bool nested;        /* the caller is in a job, which the new one must not leave */
    bool wants_pids;
    pid_t helpers[2]; /* halter's other processes, which may be moved aside; 0 for none */
    pid_t companion;  /* a helper that follows the caller into a scope; 0 for none */
    /* Called before anything is made, with the text that cgroup_destroy needs to undo it. */
    void (*announce)(void *userdata, const char *location);
    void *userdata;

    /* For an adoption, one of these two. Each change is then noted in the ledger first. */
    pid_t adoptee;       /* the first process; the direct driver works beneath its cgroup */
    const char *foreign; /* the path of a cgroup that is to serve as it is */
    int ledger_fd;
    struct intake_handlers handlers;
};

bool cgroup_has_systemd(void);
/* With the automatic driver, falls back as far as none; cgroup_absence then says why. */
int cgroup_create(struct cgroup **cgroup, const struct cgroup_request *request,
                  struct error *error);
/* Closes the descriptors and leaves the cgroup itself alone. */
void cgroup_free(struct cgroup *cgroup);

/* "systemd", "v2", "v1" or "none". */
const char *cgroup_kind(const struct cgroup *cgroup);
/* Why there is no cgroup, with the remedy; NULL if there is one. */
const char *cgroup_absence(const struct cgroup *cgroup);

/* The directory for CLONE_INTO_CGROUP, or -1. */
int cgroup_clone_fd(const struct cgroup *cgroup);
/* Moves the calling process, which has one thread, into the cgroup. It opens no file. */
int cgroup_join(const struct cgroup *cgroup, bool cloned_into);

/* Moves a running process in. Returns 1, or 0 if there was nothing to move. */
int cgroup_take(struct cgroup *cgroup, pid_t pid, uint64_t start_ticks, struct error *error);
/* Once they are all in. The limits that the first one was under go on holding. */
int cgroup_settle(struct cgroup *cgroup, struct error *error);
/* Its old limit on memory and swap together, which the new cgroup holds only on what is new. */
uint64_t cgroup_inherited_memory(const struct cgroup *cgroup);
/* For an adopted job. */
bool cgroup_holds(const struct cgroup *cgroup, pid_t pid);

/* These add the path of a cgroup, for a request's `foreign`. */
int cgroup_find_unit(const char *name, struct buffer *path, struct error *error);
int cgroup_find_container(pid_t pid, const char *id, struct buffer *path, struct error *error);
bool cgroup_is_foreign(const struct cgroup *cgroup);
/* Lends its directory, and says how /proc/PID/cgroup names it. */
int cgroup_describe_foreign(const struct cgroup *cgroup, unsigned *hierarchy, const char **path);
/* Whether the cgroup's owner has changed a limit since we set it. */
bool cgroup_limit_has_slipped(const struct cgroup *cgroup, enum limit limit);

/* Whether a cgroup can hold this kind of limit at all. */
bool cgroup_takes_limit(enum limit limit);
/* Fails, with the cause and the remedy, unless the kernel now holds the limit in full. */
int cgroup_set_limit(struct cgroup *cgroup, const uint64_t limits[LIMIT_COUNT], enum limit limit,
                     struct error *error);

/* The counters run from the job's start, and give UNMEASURED where the cgroup has none. */
uint64_t cgroup_cpu_usec(const struct cgroup *cgroup);
/* For how long its CPU limit has held it back, and for how long it has waited for memory. */
uint64_t cgroup_throttled_usec(const struct cgroup *cgroup);
uint64_t cgroup_stall_usec(const struct cgroup *cgroup);
uint64_t cgroup_memory_bytes(const struct cgroup *cgroup);
uint64_t cgroup_peak_memory_bytes(const struct cgroup *cgroup);
uint64_t cgroup_peak_threads(const struct cgroup *cgroup);
uint64_t cgroup_oom_kills(struct cgroup *cgroup);
/* At an adopted job's start, or what it used during the adoption would swell its first second. */
void cgroup_restart_clocks(struct cgroup *cgroup);
/* Calls back when the kernel may have killed, or be about to kill, for memory. */
int cgroup_watch_memory(struct cgroup *cgroup, struct loop *loop, void (*notify)(void *userdata),
                        void *userdata);

/* Adds the processes of the cgroup and of those nested in it. */
int cgroup_list(const struct cgroup *cgroup, struct pids *pids);
/* Whether a move to `path` in the numbered hierarchy takes a process out of the job's cgroup. */
bool cgroup_is_escape(const struct cgroup *cgroup, unsigned hierarchy, const char *path);
/* Whether the process is alive, and outside the job's cgroup. */
bool cgroup_has_lost(const struct cgroup *cgroup, pid_t pid);

bool cgroup_can_freeze(const struct cgroup *cgroup);
int cgroup_freeze(struct cgroup *cgroup, bool frozen);
/* For when the ledger is to say that nothing is frozen. Returns whether it said otherwise. */
bool cgroup_forget_freeze(struct cgroup *cgroup);
/* One round of SIGKILL. Without cgroup.kill a process that is just forking can need another. */
int cgroup_kill(const struct cgroup *cgroup);

/* A cgroup within the job's, to throttle or freeze some of its processes. NULL if there is none. */
struct pen *pen_new(const struct cgroup *cgroup, pid_t owner);
/* Moves them in, and returns how many were not in yet. */
int pen_take(struct pen *pen, const struct pids *pids);
int pen_set(struct pen *pen, uint64_t cpu_rate, bool frozen);
uint64_t pen_throttled_usec(const struct pen *pen);
/* Lets its processes back out. */
void pen_free(struct pen *pen);

/*
 * Kills what is left at an announced location and removes it. This needs no struct cgroup, so
 * it works for a job whose supervisor is dead.
 */
int cgroup_destroy(const char *job_id, const char *location);
/*
 * Puts an adopted job's processes and limits back, and removes the cgroups that it made. What
 * could not be as it was is added to `remarks`. A failure means that something is left to remove.
 */
int cgroup_release(const char *job_id, const json_t *ledger, bool after_crash,
                   struct strings *remarks);
/* Adds the processes of the cgroups that a ledger names. */
void cgroup_list_noted(const char *job_id, const json_t *ledger, struct pids *pids);
/* Waits a bounded time for systemd to remove the scope, once its last process has exited. */
void cgroup_await_scope_end(const char *job_id, const char *location);

/* Finds the innermost job whose cgroup is named in the text of a /proc/PID/cgroup. */
bool cgroup_find_job(const char *membership, char job_id[JOB_ID_SIZE]);
