/* IP addresses and hosts as values; nothing here touches the network. */
#pragma once

#include <netinet/in.h>

#include "util/base.h"

#define HOST_NAME_LENGTH_MAX 253
#define ADDRESS_BITS 128
#define IPV4_OFFSET_BITS 96

/* IPv4 is held as ::ffff:a.b.c.d, so the two ways to write one are the same address. */
struct address {
    unsigned char bytes[16];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* A name or an address, in the one spelling in which it is compared, recorded and resolved. */
struct host {
    char text[HOST_NAME_LENGTH_MAX + 1];
    bool numeric;
    struct address address; /* if it is numeric */
};

struct place_text {
    char text[HOST_NAME_LENGTH_MAX + sizeof("[]:65535")];
};

/* Takes the standard forms only. Returns how many bits the written form has, or -EINVAL. */
int address_parse(const char *text, struct address *address);
struct address address_from_bytes(int family, const void *bytes);
/* Gives false for a family that is not IP. `port` may be NULL. */
bool address_from_socket(const struct sockaddr *from, struct address *address, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *to);
struct address address_loopback(int family);

int address_family(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* `bits` counts from the start of the 16 bytes. */
bool address_within(const struct address *address, const struct address *network, unsigned bits);
bool address_is_loopback(const struct address *address);
bool address_is_unspecified(const struct address *address);
/* What a connect to it arrives at: the unspecified address stands for loopback. */
struct address address_reached(struct address address);
/* The IPv4 address that a NAT64 or 6to4 one leads to; any other as it is. */
struct address address_unwrap(struct address address);
/* NULL for an address of the public internet; else what it is, as in "a private address". */
const char *address_scope(const struct address *address);

/*
 * Takes what a client may write: any letter case, a trailing dot, IPv6 with or without brackets,
 * and the old forms of IPv4 such as 127.1 and 0x7f000001, which a resolver would take for numbers.
 */
int host_parse(const char *text, size_t length, struct host *host);
struct host host_from_address(const struct address *address);
bool host_is_localhost(const struct host *host);

/* "example.com:443" or "[::1]:80". */
struct place_text place_format(const char *host, unsigned port);
