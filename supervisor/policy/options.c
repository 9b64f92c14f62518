#include "policy/options.h"

#include <stddef.h>

#include "policy/option_types.h"
#include "util/clock.h"
#include "util/text.h"

#define FIELD(member) offsetof(struct options, member)
#define LIMIT(limit) (FIELD(limits) + (limit) * sizeof(uint64_t))

const struct option_spec option_table[] = {
    {"name", &option_name, FIELD(name), "NAME",
     "what to call the job (default: the command's name)", .group = "Job"},
    {"policy", &option_include, 0, "NAME|FILE", "take options from a policy; repeats",
     .live = true},
    {"user", &option_text, FIELD(user), "USER[:GROUP]",
     "run the command as this user (needs root)"},
    {"chdir", &option_path, FIELD(chdir), "DIR", "run the command in this folder"},
    {"env", &option_variable, FIELD(env), "K=V", "set an environment variable; repeats"},
    {"result", &option_path, FIELD(result), "FILE", "write the result there, as JSON"},
    {"json", &option_switch, FIELD(json), NULL, "capture the output and print the result as JSON"},
    {"max-output", &option_size, FIELD(max_output_bytes), "SIZE",
     "keep this much of each stream (16M with --json or -d)"},
    {"leftovers", &option_choice, FIELD(leftovers), "kill|wait|keep",
     "for processes that outlive the command (kill)"},
    {"quiet", &option_switch, FIELD(quiet), NULL, "print errors only"},

    {"memory", &option_size, LIMIT(LIMIT_MEMORY), "SIZE", "memory and swap of the whole job",
     .group = "Limits", .least = MIB, .live = true},
    {"swap", &option_size, LIMIT(LIMIT_SWAP), "SIZE", "swap on top of --memory", .live = true},
    {"cpu", &option_percent, LIMIT(LIMIT_CPU), "N%", "throttle to this; 100% is one core",
     .least = 10, .most = 10000 * PERCENT_FULL, .live = true},
    {"pids", &option_count, LIMIT(LIMIT_PIDS), "N", "processes and threads at once", .least = 1,
     .live = true},
    {"files", &option_count, LIMIT(LIMIT_FILES), "N", "open files of each process", .least = 1,
     .live = true},
    {"file-size", &option_size, LIMIT(LIMIT_FILE_SIZE), "SIZE", "size of each file written",
     .live = true},
    {"address-space", &option_size, LIMIT(LIMIT_ADDRESS_SPACE), "SIZE",
     "virtual memory of each process", .least = MIB, .live = true},
    {"cpu-time", &option_duration, LIMIT(LIMIT_CPU_TIME), "DURATION", "CPU time of the whole tree",
     .least = USEC_PER_MSEC, .live = true},
    {"timeout", &option_duration, LIMIT(LIMIT_TIMEOUT), "DURATION", "time by the clock",
     .least = USEC_PER_MSEC, .live = true},
    {"grace", &option_duration, FIELD(grace_usec), "DURATION", "from SIGTERM to SIGKILL (2s)",
     .live = true},
    {"io-read", &option_size, LIMIT(LIMIT_IO_READ), "SIZE", "bytes a second from disk",
     .least = KIB, .live = true},
    {"io-write", &option_size, LIMIT(LIMIT_IO_WRITE), "SIZE", "bytes a second to disk",
     .least = KIB, .live = true},

    {"rule", &option_rule, FIELD(rules), "RULE", "such as 'kill if rss > 512M'; repeats",
     .group = "Rules", .live = true},
    {"allow-exec", &option_program, FIELD(rules), "PROGRAM",
     "deny every program but these; repeats", .live = true},
    {"allow-tool", &option_tool, FIELD(rules), "NAME", "deny every tool call but these; repeats",
     .live = true},

    {"sandbox", &option_sandbox, FIELD(isolation), NULL,
     "fence the job in; each option below implies it", .group = "Sandbox"},
    {"isolation", &option_choice, FIELD(isolation), "none|namespace|gvisor|vm",
     "the kind of sandbox; --sandbox is namespace"},
    {"read", &option_paths, FIELD(grants.read), "PATH", "show this, read-only; repeats",
     .fences = true},
    {"write", &option_paths, FIELD(grants.write), "PATH", "let the job change this; repeats",
     .fences = true},
    {"hide", &option_paths, FIELD(grants.hide), "PATH", "show this as empty; repeats",
     .fences = true},
    {"private", &option_paths, FIELD(grants.private), "DIR",
     "give the job an empty one of its own; repeats", .fences = true},
    {"copy", &option_path_pairs, FIELD(copies), "FILE:COPY",
     "let it change COPY in the stead of FILE; repeats", .fences = true},
    {"write-git", &option_switch, FIELD(write_git), NULL,
     "let the job commit, but not change git's hooks or config", .fences = true},
    {"tmp-size", &option_size, FIELD(tmp_bytes), "SIZE",
     "of /tmp and each other private folder (100M)", .least = 64 * KIB, .fences = true},
    {"scratch", &option_switch, FIELD(scratch), NULL, "run in an empty folder that is not kept",
     .fences = true},
    {"net", &option_choice, FIELD(net), "none|host",
     "a loopback of its own, or the host's network (none)", .fences = true},
    {"allow-net", &option_opening, FIELD(allow_net), "HOST[:PORT]",
     "let it reach this name, address or CIDR; repeats", .fences = true},
    {"keep-env", &option_variable_name, FIELD(keep_env), "NAME", "pass this variable in; repeats",
     .fences = true},
    {"allow-nested", &option_switch, FIELD(allow_nested), NULL,
     "let the job make sandboxes of its own", .fences = true},
    {"kernel", &option_path, FIELD(kernel), "FILE", "the vmlinuz for --isolation vm (the host's)"},
    {"image", &option_text, FIELD(image), "REF", "run in this Docker or OCI image", .fences = true},
    {"pull", &option_choice, FIELD(pull), "missing|always|never",
     "when to ask the image's registry (missing)"},
    {"rootfs", &option_path, FIELD(rootfs), "DIR", "run with this folder as the root",
     .fences = true},

    {"cgroup-driver", &option_choice, FIELD(cgroup_driver), "auto|systemd|direct|none",
     "how to get a cgroup (auto)", .group = "Machinery"},
    {"cgroup-parent", &option_text, FIELD(cgroup_parent), "SLICE|PATH",
     "the slice or cgroup to put the job in"},
    {"trace", &option_choice, FIELD(trace), "auto|bpf|seccomp|none", "how to trace (auto)"},
    {"interval", &option_duration, FIELD(interval_usec), "DURATION",
     "between recorded samples (1s)", .least = USEC_PER_MSEC},
    {"max-record", &option_size, FIELD(max_record_bytes), "SIZE",
     "past this, leave files and connects out of the record (1G)", .least = KIB},
    {"keep-secrets", &option_switch, FIELD(keep_secrets), NULL,
     "record credentials in arguments, and do not mask them"},
    {"require", &option_set_of, FIELD(require), "cgroup,trace", "refuse to start without these"},
    {"best-effort", &option_switch, FIELD(best_effort), NULL,
     "start even if a rule could never fire"},
    {0},
};

const struct option_spec match_table[] = {
    {"exe", &option_texts, FIELD(match_exe), "GLOB"},
    {"args", &option_texts, FIELD(match_args), "GLOB"},
    {"user", &option_texts, FIELD(match_user), "USER"},
    {0},
};

void options_init(struct options *options)
{
    *options = (struct options){
        .max_output_bytes = UNLIMITED,
        .grace_usec = 2 * USEC_PER_SEC,
        .interval_usec = USEC_PER_SEC,
        .max_record_bytes = GIB,
        .tmp_bytes = 100 * MIB,
    };
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        options->limits[i] = UNLIMITED;
}

static void release_all(struct options *options, const struct option_spec *table)
{
    for (; table->name; table++)
        if (table->type->release)
            table->type->release((char *)options + table->offset);
}

void options_free(struct options *options)
{
    release_all(options, option_table);
    release_all(options, match_table);
}

const struct option_spec *option_find(const struct option_spec *table, const char *name)
{
    for (; table->name; table++)
        if (text_equal(table->name, name))
            return table;
    return NULL;
}

static bool is_same_path(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return !a[strspn(a, "/")] && !b[strspn(b, "/")];
}

/* So that a flag can show what a policy hides, and the other way round. */
static void overrule_grants(struct grants *grants, const struct strings *latest)
{
    struct strings *lists[] = {&grants->read, &grants->write, &grants->hide, &grants->private};
    const char *path = grant_path(latest->items[latest->count - 1]);

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (size_t at = lists[i]->count; lists[i] != latest && at-- > 0;)
            if (is_same_path(grant_path(lists[i]->items[at]), path))
                strings_remove(lists[i], at);
}

static void note_sandbox_option(struct options *options, const struct option_spec *option,
                                const void *field)
{
    options->isolation_chosen |= field == &options->isolation;
    if (!option->fences || (option->type == &option_switch && !*(const bool *)field))
        return;
    options->fenced_by = option->name;
    if (!options->isolation_chosen)
        options->isolation = ISOLATION_NAMESPACE;
    if (option->type == &option_paths)
        overrule_grants(&options->grants, field);
    if (field == &options->net && options->net == NET_HOST)
        strings_free(&options->allow_net);
}

int option_set(struct options *options, const struct option_spec *option, const char *value,
               struct error *error)
{
    void *field = (char *)options + option->offset;
    int r = option->type->set(option, field, value, error);

    if (r == 0)
        note_sandbox_option(options, option, field);
    return r;
}

int option_values(const struct options *options, const struct option_spec *option,
                  struct strings *values)
{
    const char *field = (const char *)options + option->offset;
    struct options defaults;

    options_init(&defaults);
    if (!option->type->values ||
        (option->type->parse &&
         memcmp(field, (const char *)&defaults + option->offset, sizeof(uint64_t)) == 0))
        return 0;
    return option->type->values(option, field, values);
}

bool option_repeats(const struct option_spec *option)
{
    return option->type->repeats;
}

int options_check(const struct options *options, struct error *error)
{
    if (options->limits[LIMIT_SWAP] != UNLIMITED && options->limits[LIMIT_MEMORY] == UNLIMITED)
        return error_set(error, -EINVAL, "--swap adds to --memory, as in --memory 1G --swap 512M");
    if (options->require & REQUIRE_CGROUP && options->cgroup_driver == CGROUP_DRIVER_NONE)
        return error_set(error, -EINVAL, "--require cgroup contradicts --cgroup-driver none");
    if (options->cgroup_parent && options->cgroup_driver == CGROUP_DRIVER_NONE)
        return error_set(error, -EINVAL, "--cgroup-parent contradicts --cgroup-driver none");
    if (options->require & REQUIRE_TRACE && options->trace == TRACE_MODE_NONE)
        return error_set(error, -EINVAL, "--require trace contradicts --trace none");
    if (options->fenced_by && options->isolation == ISOLATION_NONE)
        return error_set(error, -EINVAL, "--%s needs the sandbox, which is turned off",
                         options->fenced_by);
    if (options->net == NET_HOST && options->allow_net.count > 0)
        return error_set(
            error, -EINVAL,
            "--allow-net contradicts --net host, which opens everything; add --net none");
    if (options->kernel && options->isolation != ISOLATION_VM)
        return error_set(error, -EINVAL, "--kernel is for --isolation vm");
    if (options->image && options->rootfs)
        return error_set(error, -EINVAL, "--image contradicts --rootfs; give one of them");
    if (options->scratch && options->chdir)
        return error_set(error, -EINVAL, "--chdir contradicts --scratch; add --scratch=no");
    return 0;
}

const char *isolation_name(enum isolation isolation)
{
    static const char *const names[ISOLATION_COUNT] = {"none", "namespace", "gvisor", "vm"};

    return names[isolation];
}

static const struct option_spec *limit_option(enum limit limit)
{
    const struct option_spec *option = option_table;

    while (option->offset != LIMIT(limit))
        option++;
    return option;
}

const char *limit_name(enum limit limit)
{
    return limit_option(limit)->name;
}

struct unit_text limit_format(enum limit limit, uint64_t value)
{
    return limit_option(limit)->type->format(value);
}

json_t *limits_to_json(const uint64_t limits[LIMIT_COUNT])
{
    json_t *object = json_object();

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits[limit] != UNLIMITED)
            json_object_set_new(object, limit_name(limit),
                                limit_option(limit)->type->to_json(limits[limit]));
    return object;
}

uint64_t limit_from_json(const json_t *limits, enum limit limit)
{
    return limit_option(limit)->type->from_json(limits, limit_name(limit));
}
