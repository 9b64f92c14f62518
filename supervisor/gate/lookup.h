/* Following a name as the kernel is about to for the caller: from its root, folder and /proc. */
#pragma once

#include "gate/caller.h"

enum lookup_flag {
    LOOKUP_FOLLOW = 1 << 0,  /* the last component too, if it is a symlink */
    LOOKUP_FOLDER = 1 << 1,  /* if that alone is missing, the folder that would hold it is wanted */
    LOOKUP_IN_ROOT = 1 << 2, /* the descriptor stands for the root */
};

struct lookup {
    int fd;              /* O_PATH; -1 unless it was found */
    bool missing;        /* with LOOKUP_FOLDER: `fd` is the folder, and the file is not there */
    bool truncated;      /* a folder's path was too long to get, so these start with "/..." */
    struct buffer named; /* the name joined to its folder, as text */
    struct buffer real;  /* without symlinks, as far as it could be followed */
};

#define LOOKUP_INIT \
    {               \
        .fd = -1    \
    }
#define cleanup_lookup CLEANUP(lookup_free)

/*
 * Gives -EPERM or -EBADF, and no paths, if the name's start cannot be reached. Any other failure is
 * that of the search, with our permissions.
 */
int lookup_find(struct lookup *lookup, const struct caller *caller, int dir_fd, const char *name,
                unsigned flags);
void lookup_free(struct lookup *lookup);

/* Whether the kernel's own search has to fail in that way too, whoever makes it. */
static inline bool lookup_failure_is_certain(int r)
{
    return r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -EBADF;
}

/* The path that a link of /proc leads to. Returns false if it is too long, and gives "/...". */
bool lookup_read_link(int dir_fd, const char *name, struct buffer *path);
