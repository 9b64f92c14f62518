/* The folder of policies that `watch` goes by. */
#pragma once

#include "policy/options.h"
#include "watch/match.h"

struct watched_policy {
    char *path;
    char *name; /* the file's, without .conf */
    struct options options;
    struct match match;
};

/* In the order of their names. */
struct policies {
    struct watched_policy *items;
    size_t count;
};

#define cleanup_policies CLEANUP(policies_free)

/* /etc/halter/watch.d for root, and the same in the configuration folder of another user. */
void policies_default_folder(struct buffer *folder);
/* One bad file fails the whole. The result needs policies_free even then. */
int policies_load(const char *folder, struct policies *policies, struct error *error);
/* The first that fits, or NULL. An ordinary user's fit only that user's processes. */
struct watched_policy *policies_find(const struct policies *policies,
                                     const struct candidate *candidate);
void policies_free(struct policies *policies);
