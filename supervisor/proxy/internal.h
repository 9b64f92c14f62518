/* What the proxy's files share. */
#pragma once

#include <sys/epoll.h>

#include "proxy/http.h"
#include "proxy/lookup.h"
#include "proxy/proxy.h"
#include "util/clock.h"

#define SCRATCH_BYTES ((size_t)256 * 1024)
/* For a client to say what it wants, for a resolver, and for a host to answer. */
#define PATIENCE_USEC (30 * USEC_PER_SEC)

/* A descriptor in the proxy's epoll set. */
struct watch {
    int fd;
    uint32_t events; /* 0 while it is not in the set */
    void (*ready)(struct proxy *proxy, void *owner, struct watch *watch, uint32_t events);
    void *owner;
};

/* One of a connection's two sockets, and the passing on of what is read from it. */
struct side {
    struct watch watch;
    enum {
        READ_RAW,
        READ_BODY,     /* of a request */
        READ_HEAD,     /* of a response */
        READ_NOT_YET,  /* until the response says whether the protocol changes */
        READ_AND_DROP, /* what follows a request may be for another host */
    } reading;
    struct buffer head;   /* read so far */
    struct buffer outbox; /* for this socket, ahead of anything that is relayed */
    bool full;            /* the socket takes no more for now */
    bool ended;           /* nothing more is read from it */
    bool broken;          /* it was reset, which the other side has to learn */
};

enum phase {
    PHASE_GREETING,
    PHASE_SOCKS_REQUEST,
    PHASE_LOOKING,
    PHASE_DIALING,
    PHASE_RELAYING,
    PHASE_REFUSING,  /* closing at once could reset the explanation away */
    PHASE_RESETTING, /* one side is broken, and the other is still being sent what came before */
    PHASE_CLOSED,
};

enum dialect {
    DIALECT_DIRECT,
    DIALECT_HTTP,
    DIALECT_CONNECT,
    DIALECT_SOCKS,
};

struct connection {
    struct proxy *proxy;
    enum phase phase;
    enum dialect dialect;
    uint64_t deadline_usec;
    struct socket_pair ends;
    struct side client, server;
    struct http_request request;
    bool switched; /* the server has agreed to the request's other protocol */
    struct proxy_attempt attempt;
    struct proxy_attempt failure; /* the most telling so far */
    struct lookup *lookup;
    size_t tried; /* how many of its addresses */
};

struct listener {
    struct watch watch;
    enum proxy_door door;
};

struct proxy {
    struct proxy_handlers handlers;
    int epoll_fd;
    struct watch ticker, answers;
    bool ticking, paused;
    bool closing; /* nothing new is sent */
    struct lookups *lookups;
    struct listener **listeners;
    size_t listener_count, listener_capacity;
    struct connection *connections[PROXY_CONNECTIONS_MAX];
    size_t count, most;
    size_t closed; /* of those, and yet to be freed */
    char scratch[SCRATCH_BYTES];
};

/* proxy.c. With no events, a watch still hears of an error, once. */
int watch_set(struct proxy *proxy, struct watch *watch, uint32_t events);
void watch_close(struct proxy *proxy, struct watch *watch);
/* The phase ends by `connection_expire` after so long, unless that is USEC_NEVER. */
void connection_enter(struct connection *connection, enum phase phase, uint64_t usec);

/* connection.c. The first takes over the descriptor, and gives NULL for want of memory. */
struct connection *connection_open(struct proxy *proxy, int fd, const struct listener *listener);
void connection_expire(struct connection *connection);
/* The memory stays until the end of the batch, which may have more events for it. */
void connection_close(struct connection *connection, bool reset);
void connection_free(struct connection *connection);

/* greeting.c: learning what the client wants, and answering it. */
void greeting_read(struct connection *connection);
void greeting_answer(struct connection *connection, const char *explanation);
/* Sends the answer of a client that is refused, and drops what it sends. */
void greeting_see_off(struct connection *connection);

/* dial.c: from a host to a connected socket. */
void dial_begin(struct connection *connection);
void dial_take_answer(struct connection *connection);
void dial_check(struct connection *connection);
/* `error` is how the connect ended. */
void dial_take_outcome(struct connection *connection, int error);
void dial_give_up(struct connection *connection, int error);
void socket_tune(int fd);

/* relay.c */
void relay_begin(struct connection *connection);
void relay_work(struct connection *connection, struct side *side, uint32_t events);
/* Resets the connection once the sound side has been sent everything, or at the deadline. */
void relay_try_reset(struct connection *connection);
/* Returns 0 once the outbox is empty, or -EAGAIN, or how it failed. */
int side_flush(struct side *side);
/*
 * Adds to side->head no byte beyond the end of a message. Returns 1 once that is whole, 0 while it
 * is not, -ENODATA at the end of the stream, or -EMSGSIZE.
 */
int side_read_head(struct proxy *proxy, struct side *side,
                   size_t (*measure)(const char *bytes, size_t length));
