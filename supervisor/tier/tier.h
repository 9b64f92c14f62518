/*
 * A tier is a runtime with a kernel of its own, started as the job's command inside the namespace
 * sandbox. It gives its guest the sandbox's view of the files and of the network, so paths, ids,
 * the proxy, limits and the kill have one implementation, and the runtime is confined as well.
 *
 * The runtime's first process stands for the command. It alone is sent the signals that ask the job
 * to stop, and it ends as the command did: with that status, or by that signal.
 */
#pragma once

#include "policy/options.h"
#include "sandbox/layout.h"

/* What a tier asks for. It starts out all zero. */
struct tier_needs {
    bool nests; /* the runtime makes namespaces and mounts */
    /* The host's, shown read-only by their last names in SANDBOX_RUNTIME; a device keeps its path.
     */
    struct strings files;
    /* The cgroup gets these on top of the job's own limits. */
    uint64_t memory_bytes, threads;
    uint64_t default_memory_bytes; /* for a job without --memory, or 0 */
    gid_t group;               /* one more for root's runtime, by which it opens a device; or 0 */
    struct strings weaknesses; /* for `enforced.degraded` */
    struct strings notices;    /* for the user, before the start */
};

/* A command of the job, as the guest is to run it. */
struct tier_command {
    const struct options *options;
    const struct layout *layout; /* has the job's ids and working folder */
    const char *job_id;
    const char *root; /* where the runtime finds what is to be the guest's `/` */
    char **words;
    char **environment;
    const char *search_path;
    const uint64_t *limits; /* those of each process are for the guest to set */
    int channel_fd; /* to the supervisor, across exec: a stream with `speaks`, else as in news.h */
};

struct tier {
    const char *name;
    /*
     * The host sees only the runtime, so it never traces the job or samples it by process. This
     * says that the guest reports events and samples on the channel. Without it, rules that need
     * them are refused.
     */
    bool speaks;
    /* The memfd that is the guest's memory, if the runtime's RSS does not show that; else NULL. */
    const char *memory_file;
    /* Whether this host can run it, with a remedy if not. */
    int (*probe)(struct error *error);
    /* Before anything is forked: refuses what it cannot hold, and builds what it caches. */
    int (*prepare)(const struct options *options, const char *store, struct tier_needs *needs,
                   struct error *error);
    /* What to execute in the sandbox in the command's stead. The first word is an absolute path. */
    int (*wrap)(const struct tier_command *command, struct strings *words,
                struct strings *environment, struct error *error);
};

/* Gives NULL for an isolation that needs no runtime. */
int tier_choose(enum isolation isolation, const struct tier **tier, struct error *error);
void tier_needs_free(struct tier_needs *needs);
