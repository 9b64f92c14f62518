/* Which of our descendants is at the other end of a TCP connection on loopback. */
#pragma once

#include "util/address.h"
#include "util/tree.h"

/* As the client sees them. */
struct socket_pair {
    struct address source, destination;
    uint16_t source_port, destination_port;
};

struct owner_search {
    int diag_fd;
    uint32_t sequence;
    struct tree_member latest; /* whoever connected last is the likeliest to be next */
};

/* Leaves *owner as it is if nobody has the socket, or nobody is found by the monotonic deadline. */
void owner_find(struct owner_search *search, const struct socket_pair *client,
                uint64_t deadline_usec, struct tree_member *owner);
