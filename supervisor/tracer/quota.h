/* What each user holds of the tracer's. Root has no quota. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "util/error.h"

#define QUOTA_CONNECTIONS 512
/* Of each kind. */
#define QUOTA_MAPS 256

enum lent_kind {
    LENT_RING,
    LENT_TABLE,
    LENT_KINDS,
};

/*
 * A client can keep a map, and so the kernel's memory, after it has hung up. An epoll set forgets a
 * file when its last descriptor and mapping have gone, wherever they were, and so tells which
 * remain.
 */
struct loans {
    int epoll_fd;
    size_t at_most;
};

struct account {
    LIST_ENTRY(account) link;
    uid_t uid;
    unsigned connections;
    atomic_uint discards; /* descriptors of the user's that are still being closed */
    struct loans loans[LENT_KINDS];
};

LIST_HEAD(accounts, account);

/* Counts one more connection. */
int quota_connect(struct accounts *accounts, uid_t uid, struct account **account,
                  struct error *error);
void quota_disconnect(struct account *account);
/* Whether the user may have one more. */
int quota_check(struct account *account, enum lent_kind kind, struct error *error);
int quota_lend(struct account *account, enum lent_kind kind, int fd, struct error *error);
/* Forgets the users who hold nothing. */
void quota_tidy(struct accounts *accounts);
