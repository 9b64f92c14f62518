/*
 * The descendants of a process. The supervisor and the keeper are subreapers, so theirs are the
 * whole job, whatever forks twice, calls setsid or leaves the cgroup.
 */
#pragma once

#include "util/process.h"

/* A child that is forked as its parent is stopped is found by the next round. */
#define STOP_ROUNDS_MAX 8

struct tree_member {
    pid_t pid;
    struct process_identity identity;
};

/* Parents come before their children. */
struct tree {
    struct tree_member *members;
    size_t count;
    size_t capacity;
};

#define cleanup_tree CLEANUP(tree_free)

int tree_add(struct tree *tree, const struct tree_member *member);
int tree_copy(const struct tree *from, struct tree *to);

/* Adds every process that /proc shows, in no order of descent. */
int tree_list_host(struct tree *host);

/* Lists the descendants of `root`, without `root` itself. */
int tree_list(pid_t root, struct tree *tree);

/*
 * Brings a list of processes up to date: drops repeats and those that are gone, and with
 * `descendants` adds theirs. A start time of 0 stands for whoever has the pid now.
 */
int tree_renew(struct tree *tree, bool descendants);

/*
 * As tree_list, and signals each one before its children are read, so that after SIGKILL or SIGSTOP
 * none can be added unseen. A child that changes parent meanwhile is found by the next call.
 */
int tree_signal(pid_t root, int signal, struct tree *tree);

/*
 * Stops `root`, unless it is the caller, and its descendants, and adds to `stopped` those that
 * were running. One that is stopped already, by Ctrl-Z for instance, is not ours to continue.
 */
void tree_stop(pid_t root, struct tree *stopped);
/* The same for these very processes. Returns how many were running. */
size_t tree_stop_each(const struct tree *tree, struct tree *stopped);
/* Continues them and empties the list. */
void tree_continue(struct tree *stopped);
const struct tree_member *tree_find(const struct tree *tree, pid_t pid);

static inline bool tree_has(const struct tree *tree, pid_t pid)
{
    return tree_find(tree, pid) != NULL;
}

/* Whether the member was neither dead nor on its way out. */
static inline bool tree_member_lives(const struct tree_member *member)
{
    return !member->identity.dying && member->identity.state != 'X';
}

/* Whether that is so now, too. */
bool tree_member_still_lives(const struct tree_member *member);

/* The pids, sorted. */
int tree_pids(const struct tree *tree, struct pids *pids);
void tree_free(struct tree *tree);
