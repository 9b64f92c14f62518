/* A process of the host, as a policy's [match] sees it. */
#pragma once

#include "util/tree.h"

struct candidate {
    struct tree_member process;
    uid_t uid;
    struct buffer exe;       /* "" if it cannot be read */
    struct buffer arguments; /* each ended by NUL */
};

#define cleanup_candidate CLEANUP(candidate_free)

/* Fails for what is never adopted: a kernel thread, a process that is exiting, halter itself. */
int candidate_read(pid_t pid, struct candidate *candidate);
/* Changes when it runs another program, or becomes another user. */
uint64_t candidate_fingerprint(const struct candidate *candidate);
void candidate_free(struct candidate *candidate);
