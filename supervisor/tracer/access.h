/* Whose processes a client may trace. */
#pragma once

#include <sys/socket.h>

#include "halter/trace_abi.h"
#include "util/error.h"

/*
 * Returns the pid behind `pidfd` if the client may trace it: root any, and another user those
 * that they could ptrace. The answer holds for the moment of the call only.
 */
int access_check(const struct ucred *client, int pidfd, struct error *error);
/* Fills in the id of the cgroup that the directory is, if the client is root or owns it. */
int access_check_cgroup(const struct ucred *client, int dir_fd, struct trace_cgroup *cgroup,
                        struct error *error);
/*
 * Whose quota a connection counts against. The subordinate ids of a user's containers count as that
 * user, and all clients that cannot be placed count as one.
 */
uid_t access_find_payer(const struct ucred *client);
