/* What an attempt needs that could take long, done on threads: its owner, and its addresses. */
#pragma once

#include "proxy/owner.h"

#define LOOKUP_ADDRESSES_MAX 8

struct lookups;

struct lookup {
    struct lookup *next;
    void *asker; /* the caller's, who sets it to NULL to say that nobody waits any more */
    struct socket_pair client;
    uint64_t asked_usec;
    char name[HOST_NAME_LENGTH_MAX + 1]; /* "" if nothing is to be resolved */

    struct tree_member owner;
    const char *trouble; /* why there are no addresses */
    size_t count;        /* the asker may give addresses in place of a name */
    struct address addresses[LOOKUP_ADDRESSES_MAX];
    bool own[LOOKUP_ADDRESSES_MAX];
};

/* Takes over `diag_fd`. *answers_fd is the caller's, and readable once there are answers. */
int lookups_open(struct lookups **lookups, int diag_fd, int *answers_fd);
/* Until it comes back from lookups_take, only its `asker` may be touched. */
int lookups_ask(struct lookups *lookups, struct lookup *lookup);
/* One that is done, or NULL. It is the caller's to free. */
struct lookup *lookups_take(struct lookups *lookups);
/* Frees one that no thread has begun with; else it still comes back, with no asker. */
void lookups_withdraw(struct lookups *lookups, struct lookup *lookup);
/* Does not wait for a resolver: the last thread frees what is left. */
void lookups_close(struct lookups *lookups);
