/* A kernel as a distribution installs it, and what a guest needs from it. */
#pragma once

#include <limits.h>

#include "util/buffer.h"
#include "util/error.h"

struct guest_kernel {
    char path[PATH_MAX];
    char release[128];
    char modules[PATH_MAX]; /* the folder; "" if there is none, and all must be built in */
};

/* `named` is NULL for the host's own. */
int guest_kernel_find(struct guest_kernel *kernel, const char *named, struct error *error);
/* The form of it that boots soonest. */
int guest_kernel_unpack(const struct guest_kernel *kernel, struct buffer *out, struct error *error);

typedef void (*module_taker)(void *userdata, const char *name, const struct buffer *contents);

/* Each module that a guest needs, unpacked, after those that it depends on. */
int guest_kernel_modules(const struct guest_kernel *kernel, module_taker take, void *userdata,
                         struct error *error);
