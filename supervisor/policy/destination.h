/* Where a connection goes, in the form that rules test. */
#pragma once

#include "policy/rule.h"

struct endpoint {
    uint32_t address[4]; /* IPv4 is written as ::ffff:a.b.c.d */
    uint32_t port;
};

/* False for a Unix socket. The unspecified address reads as loopback, which is what it reaches. */
bool endpoint_of(const struct event *connect, struct endpoint *endpoint);
bool destination_matches(const struct gate_destination *destination,
                         const struct endpoint *endpoint);

/* Cuts HOST:PORTS in two, drops brackets, and returns the ports, or NULL if it has none. */
char *destination_split(char **host);
/* Takes a port, a range, or for all of them `*` or NULL. */
bool destination_parse_ports(char *text, struct gate_destination *destination);
