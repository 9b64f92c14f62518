/* `halter tracer`: serves a ring of events to each supervisor that asks. */
#pragma once

#include "util/error.h"

struct server_options {
    const char *address;     /* where to listen, unless a socket was passed in */
    bool owns_passed_socket; /* the passed socket is at `address`, and ours to remove */
    uint64_t idle_exit_usec; /* USEC_NEVER to stay */
};

/* Returns on SIGTERM or SIGINT, once idle for long enough, or after SIGHUP once it has no job. */
int server_run(const struct server_options *options, struct error *error);
