/* Single processes: who they are, and how to signal one without hitting a reused pid. */
#pragma once

#include <linux/capability.h>
#include <sys/types.h>

#include "util/buffer.h"
#include "util/error.h"

#define COMM_SIZE 16
/* Of the flags in /proc/PID/stat. */
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* The little of /proc/PID/stat that identifies a process. Usage is the sampler's business. */
struct process_identity {
    pid_t ppid;
    char state;
    char comm[COMM_SIZE];
    uint64_t start_ticks;
    bool dying; /* exiting, or with SIGKILL pending */
    uint64_t threads;
    bool forked; /* it has not yet run a program of its own */
    bool kernel_thread;
    bool foreground; /* its group has the terminal */
};

/* Nothing is left of it but, perhaps, a status for its parent. */
static inline bool process_is_dead(const struct process_identity *identity)
{
    return identity->state == 'X' || (identity->state == 'Z' && identity->dying);
}

int process_identity_parse(const char *stat_line, struct process_identity *identity);
int process_identify(pid_t pid, struct process_identity *identity);

/* Returns 1 or 0, or a negative errno if the process is gone. It descends from itself. */
int process_descends_from(pid_t pid, pid_t ancestor);

/* The present, in the unit of start_ticks. */
uint64_t process_ticks_now(void);
uint64_t process_age_usec(uint64_t start_ticks);
/* Whether it started no later than so long ago, as far as ticks can tell. */
bool process_is_older_than(const struct process_identity *identity, uint64_t usec);
/* Reads /proc/PID/NAME whole. */
int process_read(pid_t pid, const char *name, struct buffer *out);
/* The text of /proc/PID/cgroup, from a thread that lives if the first one has exited. */
int process_read_cgroups(pid_t pid, struct buffer *out);
/* Its real user, or -1 if it is gone. */
uid_t process_user(pid_t pid);
/* Whether we have a CAP_... Root in a container lacks many. */
bool process_is_capable(unsigned capability);

/* Whether `pid` is still the process that started at `start_ticks`, and not on its way out. */
bool process_lives(pid_t pid, uint64_t start_ticks);
/* A pidfd for `pid`, if it is still the process that started at `start_ticks`. */
int process_hold(pid_t pid, uint64_t start_ticks);
/* Signals `pid` only if it is still the process that started at `start_ticks`. */
int process_signal(pid_t pid, uint64_t start_ticks, int signal);

/* Fails if /proc belongs to another PID namespace, where the same numbers name other processes. */
int process_check_procfs(struct error *error);
/* The inode that names the caller's PID namespace. */
int process_pid_namespace(uint32_t *inode);

struct pids {
    pid_t *items;
    size_t count;
    size_t capacity;
};

#define cleanup_pids CLEANUP(pids_free)

int pids_add(struct pids *pids, pid_t pid);
/* Adds each number of a list separated by white space, but for 0: a process out of our sight. */
int pids_parse(struct pids *pids, const char *text);
/* For qsort, where repeats are to stay. */
int pids_compare(const void *a, const void *b);
/* Sorts, and drops repeats. */
void pids_sort(struct pids *pids);
bool pids_sorted_contain(const struct pids *pids, pid_t pid);
void pids_free(struct pids *pids);
