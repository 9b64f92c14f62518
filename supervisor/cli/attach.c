#include "cli/cli.h"
#include "job/job.h"
#include "util/log.h"
#include "util/path.h"
#include "util/text.h"

/* The first flags are those of enum target_kind. */
enum {
    DETACH = TARGET_KIND_COUNT
};

/* A word may be a list, as `pgrep -d,` and a quoted `$(pgrep ...)` give it. */
static int add_pids(struct target *target, char *word, struct error *error)
{
    int r = 0;

    for (char *item; r == 0 && (item = strsep(&word, ", \n"));) {
        pid_t pid;

        if (!*item)
            continue;
        if (!text_to_pid(item, &pid))
            return error_set(error, -EINVAL,
                             "'%s' is not a process id; `pgrep NAME` finds one, and --unit, "
                             "--container and --cgroup take names",
                             item);
        r = target_add_process(target, pid, error);
    }
    return r;
}

static int find_target(struct arguments *arguments, struct target *target, struct error *error)
{
    size_t ways = arguments->operands.count > 0;
    enum target_kind kind = TARGET_KIND_COUNT;
    int r = 0;

    for (enum target_kind each = 0; each < TARGET_KIND_COUNT; each++) {
        ways += arguments->flags[each] != NULL;
        kind = arguments->flags[each] ? each : kind;
    }
    if (ways > 1)
        return error_set(error, -EINVAL,
                         "attach takes pids, or one of --cgroup, --unit and --container, and not "
                         "several of these");
    for (size_t i = 0; r == 0 && i < arguments->operands.count; i++)
        r = add_pids(target, arguments->operands.items[i], error);
    if (kind == TARGET_KIND_COUNT && r == 0 && target->processes.count == 0)
        return error_set(error, -EINVAL, "attach needs a pid, as in `%s`", command_attach.example);
    if (kind == TARGET_KIND_COUNT)
        return r;
    if (arguments->options.cgroup_parent)
        return error_set(error, -EINVAL,
                         "--cgroup-parent does not apply: a cgroup, unit or container is "
                         "supervised where it is");
    if (!arguments->options.name && *path_base(arguments->flags[kind]))
        arguments->options.name = strdup(path_base(arguments->flags[kind]));
    return target_set_cgroup(target, kind, arguments->flags[kind], error);
}

static struct launch make_launch(struct arguments *arguments, const struct target *target)
{
    return (struct launch){.options = &arguments->options,
                           .target = target,
                           .detach = arguments->flags[DETACH] != NULL};
}

static int refuse(struct arguments *arguments, const struct error *error)
{
    struct launch launch = make_launch(arguments, &(struct target){0});

    return job_refuse(&launch, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_target struct target target = {0};
    struct launch launch = make_launch(arguments, &target);

    if (adoption_options_fit(&arguments->settings, &arguments->options, error) < 0 ||
        process_check_procfs(error) < 0 || find_target(arguments, &target, error) < 0)
        return job_refuse(&launch, error);
    log_set_quiet(arguments->options.quiet);
    return job_run(&launch);
}

const struct command command_attach = {
    .name = "attach",
    .usage = "[OPTIONS] PID...",
    .summary = "Adopt running processes, with their descendants, and supervise them",
    .details = "Adopted processes get the limits, rules, trace and record of any job, but no "
               "sandbox. Ctrl-C or `halter detach` leaves them as they were found. Root can adopt "
               "anybody's processes, and other users their own.",
    .page = "attaching",
    .example = "halter attach --memory 4G --cpu 200% 4242",
    .flags = {[TARGET_CGROUP] = {"cgroup", "PATH", "in place of pids: this cgroup, where it is"},
              [TARGET_UNIT] = {"unit", "NAME", "the same, for a systemd unit"},
              [TARGET_CONTAINER] = {"container", "NAME",
                                    "the same, for a container of Podman or Docker"},
              [DETACH] = {"detach", NULL, "print the job's id and return once it holds", 'd'}},
    .takes_job_options = true,
    .own_options =
        (const struct own_option[]){
            {"name", "what to call the job"},
            {"json", "print the result as JSON"},
            {"leftovers", "for processes that outlive those named (wait)"},
            {"memory", "memory and swap of the whole job, with what it holds already"},
            {"files", "open files of each process, as a soft limit"},
            {"file-size", "size of each file written, as a soft limit"},
            {"address-space", "virtual memory of each process, as a soft limit"},
            {"cpu-time", "CPU time of the whole tree, from the adoption on"},
            {"timeout", "time by the clock, from the adoption on"},
            {"cgroup-parent", "the slice or cgroup to move the pids to"},
            {"trace", "how to trace (auto); seccomp is only for `run`"},
            {"require", "refuse to adopt without these"},
            {"best-effort",
             "adopt even if a rule could never fire, or a descendant cannot be moved or traced"},
            {0},
        },
    .omitted_options = launch_only_options,
    .most_operands = SIZE_MAX,
    .operands = {VALUE_PID, VALUE_PID},
    .run = run,
    .refuse = refuse,
};
