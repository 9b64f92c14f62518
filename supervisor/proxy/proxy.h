/*
 * A sandbox's only way out: HTTP, CONNECT and SOCKS5 on one listener, and listeners that lead
 * straight to the same address outside. It decides nothing itself, and none of its calls waits.
 */
#pragma once

#include "halter/event.h"
#include "util/address.h"
#include "util/error.h"
#include "util/tree.h"

#define PROXY_CONNECTIONS_MAX 1024

struct proxy;

enum proxy_door {
    DOOR_PROXY,
    DOOR_ADDRESS,   /* leads to the address and port that the client connected to */
    DOOR_LOCALHOST, /* the same, and failing that to the loopback address of the other family */
};

/* One client's wish to reach one host. */
struct proxy_attempt {
    struct host host;
    uint16_t port;
    uint16_t entry_port; /* of the listener that it came in by */
    uint64_t accepted_usec;
    struct tree_member owner; /* the process that has the client's socket; pid 0 if none is found */
    bool has_address;
    struct address address; /* the one being judged, or that the outcome is about */
    bool own;               /* that address is one of this machine's */
    int error;              /* an errno, or 0 */
    const char *trouble;    /* what the resolver said, if it failed */
    bool refused;           /* by a handler, so that nothing was sent */
    struct actor actor;     /* for the handlers to keep what they make of the owner */
    bool has_actor;
    const void *objection; /* for `judge` to set; it stays with the refusal that is reported */
};

struct proxy_handlers {
    bool (*may_resolve)(void *userdata, const struct proxy_attempt *attempt);
    /* Comes just before each connect. Returns 0, or an errno to pass this address over. */
    int (*judge)(void *userdata, struct proxy_attempt *attempt);
    /* Comes once for each attempt, before the client hears. A failure wants an explanation. */
    void (*concluded)(void *userdata, struct proxy_attempt *attempt, struct buffer *explanation);
    /* There are so many connections that further ones have to wait. */
    void (*crowded)(void *userdata, size_t count);
    void *userdata;
};

/*
 * Takes over `diag_fd`, a NETLINK_SOCK_DIAG socket of the clients' network, through which owners
 * are found among the caller's descendants. If it is negative, none is.
 */
int proxy_open(struct proxy **proxy, const struct proxy_handlers *handlers, int diag_fd);
/* Lowers the number of connections at once, each of which takes two descriptors. */
void proxy_limit(struct proxy *proxy, size_t most);
/* Takes over a listening socket. */
int proxy_add_listener(struct proxy *proxy, int fd, enum proxy_door door);

/* Readable while there is work. */
int proxy_fd(const struct proxy *proxy);
/* Does about a millisecond of it. */
void proxy_work(struct proxy *proxy);
/*
 * For when the clients are gone: passes on what they had sent, waiting until the monotonic deadline
 * at most, concludes what is left with ECANCELED, and frees the proxy. Returns false if more
 * clients were waiting than could be heard in a second.
 */
bool proxy_close(struct proxy *proxy, uint64_t deadline_usec);
