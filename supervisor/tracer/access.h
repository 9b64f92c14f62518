/* Whose processes a client may trace. */
#pragma once

#include <linux/types.h>
#include <sys/socket.h>

#include "util/error.h"

/*
 * Returns the pid behind `pidfd` if the client may trace it: root any, and another user those
 * that they could ptrace. The answer holds for the moment of the call only.
 */
int access_check(const struct ucred *client, int pidfd, struct error *error);
/* Gives the id of the cgroup that the directory is, if the client is root or owns it. */
int access_check_cgroup(const struct ucred *client, int dir_fd, __u64 *id, struct error *error);
