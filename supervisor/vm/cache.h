/* What guests boot from is kept in the store, under a hash of the files that it was made of. */
#pragma once

#include "vm/kernel.h"

struct boot_files {
    char kernel[PATH_MAX], initramfs[PATH_MAX];
};

/* Builds whichever is not there yet. */
int boot_files_get(const char *store, const struct guest_kernel *kernel, struct boot_files *files,
                   struct error *error);

struct boot_pruning {
    uint64_t max_age_usec; /* since the last use */
    uint64_t max_bytes;
    bool dry_run;
    uint64_t removed, removed_bytes; /* the outcome */
};

/* Removes the least recently used first. A machine that runs has no more need of them. */
int boot_files_prune(const char *store, struct boot_pruning *pruning, struct error *error);
