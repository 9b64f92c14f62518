/* What --allow-net opens. These are pure functions: whoever asks does the resolving. */
#pragma once

#include "util/address.h"
#include "util/buffer.h"
#include "util/error.h"

struct opening {
    enum {
        OPENING_ANYWHERE, /* `*`: any name, and any public address */
        OPENING_NAME,
        OPENING_BELOW, /* `*.` and a name */
        OPENING_NETWORK,
    } kind;
    struct host host;
    unsigned bits; /* of a network, as address_within counts them */
    uint16_t lowest_port, highest_port;
};

/* `localhost` is held as its two addresses. */
struct reach {
    struct opening *items;
    size_t count;
    size_t capacity;
};

#define cleanup_reach CLEANUP(reach_free)

int reach_add(struct reach *reach, const char *text, struct error *error);
int reach_add_all(struct reach *reach, const struct strings *texts, struct error *error);
void reach_free(struct reach *reach);

/* Whether the name is listed, and so may be resolved. */
bool reach_lists_name(const struct reach *reach, const char *name, uint16_t port);
/*
 * Whether a client that asked for `host` may be connected to this address of it. `own` says that
 * the address is one of this machine's.
 */
bool reach_permits(const struct reach *reach, const struct host *host,
                   const struct address *address, uint16_t port, bool own);
bool opening_has_port(const struct opening *opening, uint16_t port);
/* Whether it lists a loopback address, of its own family. */
bool opening_has_loopback(const struct opening *opening);
