/* Single processes: who they are, and how to signal one without hitting a reused pid. */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"
#include "util/error.h"

#define COMM_SIZE 16

/* The little of /proc/PID/stat that identifies a process. Usage is the sampler's business. */
struct process_identity {
    pid_t ppid;
    char state;
    char comm[COMM_SIZE];
    uint64_t start_ticks;
    bool dying; /* exiting, or with SIGKILL pending */
};

int process_identity_parse(const char *stat_line, struct process_identity *identity);
int process_identify(pid_t pid, struct process_identity *identity);

/* Returns 1 or 0, or a negative errno if the process is gone. It descends from itself. */
int process_descends_from(pid_t pid, pid_t ancestor);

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
/* Sorts, and drops repeats. */
void pids_sort(struct pids *pids);
bool pids_sorted_contain(const struct pids *pids, pid_t pid);
void pids_free(struct pids *pids);
