/*
 * Who a sandboxed job is. An ordinary user's stays that user. Root's would own /etc/shadow even
 * with no capability, so it runs under a stand-in: an id that nothing on the host belongs to.
 */
#pragma once

#include <sys/stat.h>

#include "util/error.h"

struct identity {
    bool privileged; /* we are root, and build the sandbox as root */
    bool stands_in;
    uid_t uid; /* as the host knows the job */
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
    bool renamed; /* it has an image's user inside: see identity_rename */
    uid_t other_uid;
    gid_t other_gid;
};

/* `wanted` has the ids of --user, or is NULL. */
struct identity identity_choose(const struct identity *wanted);
void identity_rename(struct identity *identity, uid_t uid, gid_t gid);
/* As the job knows itself. */
uid_t identity_inner_uid(const struct identity *identity);
gid_t identity_inner_gid(const struct identity *identity);
/* Whether the mode gives a privileged caller's job these S_I?OTH rights. */
bool identity_may(const struct identity *identity, const struct stat *status, mode_t rights);

/* These two are root's, and return a user namespace: the one for the job to run in, and one for an
 * id-mapped mount, on which this owner's files are the job's. */
int identity_open_namespace(const struct identity *identity);
int identity_open_loan(const struct identity *identity, uid_t owner, gid_t group);
/* For an ordinary user's process that has just made a user namespace. */
int identity_map_self(const struct identity *identity);

/* Takes on the job's ids and gives up every capability, with system calls alone. */
int identity_assume(const struct identity *identity, int namespace_fd);
