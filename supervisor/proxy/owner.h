/* Which of our descendants is at the other end of a TCP connection on loopback. */
#pragma once

#include "util/address.h"
#include "util/tree.h"

/* As the client sees them. */
struct socket_pair {
    struct address source, destination;
    uint16_t source_port, destination_port;
};

struct inodes {
    uint32_t *items;
    size_t count, capacity;
};

struct owner_search {
    int diag_fd;
    uint32_t sequence;
    struct tree_member latest; /* whoever connected last is the likeliest to be next */
    /* The inodes of its sockets at the last look, so that a burst of connects costs one look. */
    struct inodes known;
};

/* Leaves *owner as it is if nobody has the socket, or nobody is found by the monotonic deadline. */
void owner_find(struct owner_search *search, const struct socket_pair *client,
                uint64_t deadline_usec, struct tree_member *owner);
void owner_search_free(struct owner_search *search);
