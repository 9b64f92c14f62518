/* A guest's first files: this very program as its init, with its libraries, and a few modules. */
#pragma once

#include "vm/kernel.h"

/* Each module is called by its position in the order of loading. */
#define INITRAMFS_MODULE_FORMAT "/modules/%u"

/* Adds this process's program and then its libraries, by their paths on the host. */
int initramfs_list_programs(struct strings *paths, struct error *error);
int initramfs_build(const struct guest_kernel *kernel, struct buffer *out, struct error *error);
