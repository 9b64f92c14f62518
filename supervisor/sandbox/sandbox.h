/*
 * A sandbox is a set of namespaces, with a process of ours as their init. Init stays outside the
 * job's cgroup and trace. Each command is forked into the namespaces as a child of the caller, so
 * that only orphans are init's.
 */
#pragma once

#include <sys/resource.h>

#include "sandbox/layout.h"

/* A stream socket that the job can connect to. */
#define SANDBOX_DOOR "/run/halter/gate.sock"

/* Holds the job's id, for a halter that runs inside. */
#define SANDBOX_JOB_FILE "/run/halter/job"

struct sandbox;

struct sandbox_request {
    const struct layout *layout; /* must last as long as the sandbox */
    const char *job_id;
    uint64_t tmp_bytes;
    bool host_network;
    bool nests;        /* the job may make namespaces and mounts */
    bool shares_group; /* the first command stays in the caller's process group */
};

/* Starts init on its work. The caller has one thread, and the sandbox dies with that thread. */
int sandbox_begin(struct sandbox **sandbox, const struct sandbox_request *request,
                  struct error *error);
/* Returns once it is built. After a failure of either call there is no sandbox. */
int sandbox_await(struct sandbox **sandbox, struct error *error);
/* Kills init, if it is still there. */
void sandbox_free(struct sandbox *sandbox);

/* What this kernel cannot hold in full. */
const struct strings *sandbox_weaknesses(const struct sandbox *sandbox);
/* The Landlock ABI that restricts the job's files, or 0. */
int sandbox_landlock(const struct sandbox *sandbox);

struct sandbox_entry {
    const int *fds; /* standard input, output and error; -1 leaves the caller's */
    int cgroup_fd;  /* to be born in, or -1 */
    bool own_session;
    bool in_cgroup; /* set if it was */
    int rules_fd;   /* for sandbox_confine */
};

/* As fork. The child sees the sandbox's files, but has every power until sandbox_confine. */
pid_t sandbox_fork(struct sandbox *sandbox, struct sandbox_entry *entry, struct error *error);
/* For that child, once it is in its cgroups. It makes no call that a trace would record. */
int sandbox_confine(const struct sandbox *sandbox, const struct sandbox_entry *entry);

/* A new socket in the sandbox's network. It waits for init, so it is for use while setting up. */
int sandbox_socket(struct sandbox *sandbox, int domain, int type, int protocol);
/* The folder that is `/` to the job. */
int sandbox_open_root(const struct sandbox *sandbox);
/* The listener behind SANDBOX_DOOR, which is the caller's from here on. */
int sandbox_take_door(struct sandbox *sandbox);
/* The master of a new terminal of its /dev/pts. As open, it gives -1 and errno. */
int sandbox_open_terminal(const struct sandbox *sandbox, int flags);

/* The rest take NULL for no sandbox. */

bool sandbox_is_init(const struct sandbox *sandbox, pid_t pid);
/* From here on init exits once it is alone. To be called again whenever a command is reaped. */
void sandbox_retire(struct sandbox *sandbox);
/* Kills every process in it at one stroke. */
void sandbox_kill(struct sandbox *sandbox);
/* While held, orphans that die stay zombies, so that a search of the processes can see them. */
void sandbox_hold_dead(struct sandbox *sandbox, bool held);
/* Whether init has found itself alone, and is on its way out. The descriptor then hangs up. */
bool sandbox_is_empty(const struct sandbox *sandbox);
int sandbox_farewell_fd(const struct sandbox *sandbox);
void sandbox_reap_if_empty(struct sandbox *sandbox);
/* For when the caller has reaped init. */
void sandbox_note_end(struct sandbox *sandbox);
/* Why init has ended the sandbox, or NULL. */
const char *sandbox_failure(const struct sandbox *sandbox);
/* Adds what the orphans have used, until that shows in the caller's own RUSAGE_CHILDREN. */
void sandbox_add_usage(const struct sandbox *sandbox, struct rusage *usage);
