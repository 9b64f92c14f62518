/* A job's options. One table defines them, for flags and for --help alike. */
#pragma once

#include "halter/limits.h"
#include "policy/rule.h"
#include "util/json.h"

enum leftovers {
    LEFTOVERS_KILL,
    LEFTOVERS_WAIT,
    LEFTOVERS_KEEP,
};

enum trace_mode {
    TRACE_MODE_AUTO,
    TRACE_MODE_BPF,
    TRACE_MODE_SECCOMP,
    TRACE_MODE_NONE,
};

enum requirement {
    REQUIRE_CGROUP = 1 << 0,
    REQUIRE_TRACE = 1 << 1,
};

enum isolation {
    ISOLATION_NONE,
    ISOLATION_NAMESPACE,
    ISOLATION_GVISOR,
    ISOLATION_VM,
    ISOLATION_COUNT,
};

enum net {
    NET_NONE,
    NET_HOST,
};

/* Paths as they were written. Each is in one list only: that of the last option to name it. */
struct grants {
    struct strings read, write, hide, private;
};

/* A leading '-' says that the path need not exist, and a '+' that it is to be made. */
static inline const char *grant_path(const char *written)
{
    return written + (*written == '-' || *written == '+');
}

struct options {
    char *name;
    char *user;
    char *chdir;
    struct strings env;
    char *result;
    bool json;
    bool quiet;
    uint64_t max_output_bytes;
    unsigned leftovers; /* enum leftovers */

    uint64_t limits[LIMIT_COUNT];
    uint64_t grace_usec;

    unsigned cgroup_driver; /* enum cgroup_driver */
    char *cgroup_parent;
    unsigned trace; /* enum trace_mode */
    uint64_t interval_usec;
    uint64_t max_record_bytes;
    bool keep_secrets;
    unsigned require; /* enum requirement */
    bool best_effort;

    struct rules rules;

    unsigned isolation; /* enum isolation */
    bool isolation_chosen;
    const char *fenced_by; /* the name of an option that needs a sandbox, or NULL */
    struct grants grants;
    struct strings copies;
    bool write_git;
    uint64_t tmp_bytes;
    bool scratch;
    unsigned net; /* enum net */
    struct strings allow_net;
    struct strings keep_env;
    bool allow_nested;
    char *kernel;
    char *image;
    unsigned pull; /* enum pull */
    char *rootfs;

    /* [match] */
    struct strings match_exe, match_args, match_user;
};

struct option_type;

struct option_spec {
    const char *name;
    const struct option_type *type;
    size_t offset;     /* of its field in struct options */
    const char *value; /* the placeholder in help, or the choices as a|b; NULL for a switch */
    const char *help;
    const char *group; /* set on the first option of each group */
    uint64_t least, most;
    bool live;   /* `halter set` can change it */
    bool fences; /* it implies --sandbox */
};

/* Each ends with an entry that has no name. The second has the keys of a policy's [match]. */
extern const struct option_spec option_table[], match_table[];

static inline bool options_want_tracer(const struct options *options)
{
    return options->trace == TRACE_MODE_AUTO || options->trace == TRACE_MODE_BPF;
}

void options_init(struct options *options);
void options_free(struct options *options);

const struct option_spec *option_find(const struct option_spec *table, const char *name);
/* `value` is NULL for a switch that is simply given. An error leaves the option's name out. */
int option_set(struct options *options, const struct option_spec *option, const char *value,
               struct error *error);
/* Adds the texts that would set the option as it stands: none if it has its default. */
int option_values(const struct options *options, const struct option_spec *option,
                  struct strings *values);
bool option_repeats(const struct option_spec *option);
/* Finds options that make no sense together. */
int options_check(const struct options *options, struct error *error);

const char *isolation_name(enum isolation isolation);
const char *limit_name(enum limit limit);
struct unit_text limit_format(enum limit limit, uint64_t value);
/* Under the options' names: in bytes, seconds or percent, or as counts. */
json_t *limits_to_json(const uint64_t limits[LIMIT_COUNT]);
uint64_t limit_from_json(const json_t *limits, enum limit limit);
