/* What `attach` and `watch` are to adopt, and whether they may. */
#pragma once

#include "policy/policy_file.h"
#include "util/tree.h"

enum target_kind {
    TARGET_CGROUP,
    TARGET_UNIT,
    TARGET_CONTAINER,
    TARGET_KIND_COUNT,
};

/* Either processes or a cgroup. */
struct target {
    struct tree processes;
    enum target_kind kind;
    struct buffer cgroup; /* its path */
    struct buffer description;
};

#define cleanup_target CLEANUP(target_free)

int target_add_process(struct target *target, pid_t pid, struct error *error);
int target_set_cgroup(struct target *target, enum target_kind kind, const char *name,
                      struct error *error);
void target_free(struct target *target);

/*
 * Refuses processes that halter must not or cannot adopt. `processes` are all that the target comes
 * to. With `lenient`, another user's may be among those that it does not name.
 */
int adoptees_check(const struct tree *processes, const struct target *target, bool lenient,
                   struct error *error);

/* The options that mean nothing to a running process, ended by NULL, and the reason for each. */
extern const char *const launch_only_options[];
int launch_only_refuse(const char *option, struct error *error);
/* Refuses those among the settings, and gives the options the defaults of an adoption. */
int adoption_options_fit(const struct settings *settings, struct options *options,
                         struct error *error);
