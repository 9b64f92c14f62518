/* --user. Names are looked up ahead, so that the forked child only has to make system calls. */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"
#include "util/error.h"

struct user {
    bool changes; /* false: the command runs as the caller */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
};

/* `text` is USER[:GROUP], by name or number. Adds HOME, USER and LOGNAME to `variables`. */
int user_resolve(struct user *user, const char *text, struct strings *variables,
                 struct error *error);
int user_become(const struct user *user);
void user_free(struct user *user);
