/* What the sandbox's parts share. */
#pragma once

#include <linux/filter.h>
#include <sched.h>
#include <stdatomic.h>

#include "sandbox/sandbox.h"

/* Only init can enter it. */
#define BACKSTAGE "/run/halter/.init"
/* By the position of its place. */
#define COPY_LINK BACKSTAGE "/copy-%zu"

/* Memory that the supervisor shares with init, and with each command until its exec. */
struct shared {
    atomic_bool retiring, killing, empty, failed, holds_dead;
    struct error failure;
    dev_t run_device; /* of the sandbox's /run, by which a command knows that it is inside */
    _Atomic uint64_t user_usec, system_usec, blocks_in, blocks_out;
    /* From the process that forks a command. */
    pid_t forked;
    struct error fork_error;
};

/* What Landlock is to restrict; all zero without it. */
struct landlock {
    int abi;
    uint64_t files;
    uint64_t scopes;
};

struct sandbox {
    struct sandbox_request request;
    const struct identity *identity;
    struct shared *shared;
    pid_t init_pid; /* 0 once it is reaped */
    int init_pidfd;
    int channel_fd;
    int door_fd;
    int user_namespace_fd; /* root's job only: an ordinary user's is init's */
    int *loan_fds;         /* for each place, the namespace that lends it to root's job, or -1 */
    int root_loan_fd;      /* the same for the layout's root */
    int sockets_fd;        /* the host's list of Unix sockets, if they have to be masked */
    struct landlock landlock;
    struct strings weaknesses;
};

struct socket_order {
    int domain, type, protocol;
};

static inline int sandbox_namespaces(const struct sandbox *sandbox)
{
    return CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
           (sandbox->request.host_network ? 0 : CLONE_NEWNET) |
           (sandbox->identity->privileged ? 0 : CLONE_NEWUSER);
}

/* init.c */
_Noreturn void init_main(struct sandbox *sandbox, int channel_fd);

/* mounts.c: init's, to turn its copy of the host's mounts into the layout. */
int mounts_build(const struct sandbox *sandbox, struct error *error);
/* An O_PATH descriptor, through no symlink. One at the end is opened itself. */
int mounts_open(const char *path);
/* Mounts what `from_fd` is at on `to_fd`, adding these MOUNT_ATTR_ flags. */
int mounts_bind(int from_fd, int to_fd, uint64_t attributes);
/* Covers it with an empty file or folder. */
int mounts_mask(int fd);
/* Covers it with a new folder for this private place. */
int mounts_renew(const struct sandbox *sandbox, const struct place *place, int fd);

/* root.c: init's, before and after it mounts the places. `host_fd` is the root that it had. */
int root_enter(const struct sandbox *sandbox, struct error *error);
int root_finish(const struct sandbox *sandbox, int host_fd, struct error *error);
/* Before /run is sealed. */
int root_write_launcher(void);

/* guards.c: init's, to keep hidden and read-only paths so while the host changes them. */
struct guards {
    const struct sandbox *sandbox;
    int watch_fd;
    bool polls;            /* some folder could not be watched */
    struct strings pinned; /* device:inode */
};

int guards_open(struct guards *guards, const struct sandbox *sandbox, struct error *error);
int guards_renew(struct guards *guards, struct error *error);
/* Reads what `watch_fd` has. Returns whether any of it concerns a guard. */
bool guards_take_changes(struct guards *guards);

/* sockets.c: init's, to mask the host's Unix sockets where Landlock cannot refuse them. */
int sockets_mask(const struct sandbox *sandbox, bool job_has_run);

/* landlock.c */
struct landlock landlock_choose(const struct sandbox_request *request, struct strings *weaknesses);
bool landlock_holds_sockets(const struct landlock *landlock);
bool landlock_holds_signals(const struct landlock *landlock);
/* For a process inside, with the standard descriptors that the command is to have. */
int landlock_make_rules(const struct sandbox *sandbox, bool own_session);
int landlock_apply(int rules_fd);

/* syscalls.c */
const struct sock_fprog *syscalls_choose_filter(const struct sandbox *sandbox);

/* streams.c: for the process that forks a command, before and after it joins the sandbox. */
int streams_secure(const struct sandbox *sandbox, struct error *error);
void streams_hand_over(const struct sandbox *sandbox);

/* obstacle.c: adds to an error, from a step that the host refused, what to do about it. */
int obstacle_explain(const struct sandbox *sandbox, int code, struct error *error);
