/* The ports of this machine. */
#pragma once

#include "util/address.h"

#define DNS_PORT 53

/*
 * Whether a server has it, found by trying to take it, which sends nothing. A TCP port that we may
 * not take counts too, since no job of ours could have served it.
 */
bool port_is_taken(const struct address *address, uint16_t port, int type);
