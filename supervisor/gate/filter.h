/* The seccomp filter that has each exec of a job wait for the supervisor's word. */
#pragma once

#include <linux/filter.h>

#include "util/error.h"

#define FILTER_INSTRUCTIONS_MAX 128

/* Plain data, so that it can be sent to a child that is already forked. */
struct filter {
    unsigned short length; /* 0 for no filter */
    struct sock_filter instructions[FILTER_INSTRUCTIONS_MAX];
};

int filter_build(struct filter *filter, struct error *error);

/* Puts the calling process under it, with system calls alone. Returns the listener. */
int filter_install(struct filter *filter);
