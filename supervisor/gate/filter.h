/* The seccomp filter that has calls of a job wait for the supervisor's word. */
#pragma once

#include <linux/filter.h>

#include "util/error.h"

#define FILTER_INSTRUCTIONS_MAX 192

/* What a filter does besides stopping execs. */
enum filter_feature {
    FILTER_TRACES = 1 << 0,     /* stops the calls on files and sockets too */
    FILTER_KEEPS_SIGHT = 1 << 1 /* a process cannot hide its memory by turning undumpable */
};

/* Plain data, so that it can be sent to a child that is already forked. */
struct filter {
    unsigned short length; /* 0 for no filter */
    uint64_t pass;         /* lets the one sendmsg through that hands the listener over */
    struct sock_filter instructions[FILTER_INSTRUCTIONS_MAX];
};

int filter_build(struct filter *filter, unsigned features, struct error *error);
/* Without privilege, that is the price of a filter. */
bool filter_stops_setuid(void);
/* Tries it on a child. Gives -EBUSY if we are under a filter that has a listener. */
int filter_try(struct filter *filter);

/* Puts the calling process under it, with system calls alone, and sends the listener with a byte.
 */
int filter_install(struct filter *filter, int channel_fd);
