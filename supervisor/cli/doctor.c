/* What this host can enforce, found by running a small job that requires each thing in turn. */
#include <ftw.h>
#include <limits.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "sandbox/layout.h"
#include "tier/tier.h"
#include "util/enclosure.h"
#include "util/file.h"
#include "util/program.h"
#include "util/text.h"
#include "vm/qemu.h"

enum {
    JSON
};

#define STRICT "--trace=none", "--require=cgroup"

static const struct trial {
    const char *name;
    const char *options[5];
    const char *success;
    const char *fallback; /* what a job gets instead */
    const char *remedy;   /* for a failure that names none of its own */
} trials[] = {
    {"systemd",
     {"--trace=none", "--cgroup-driver=systemd"},
     "each job gets a transient scope",
     "Jobs use cgroups directly, if they can.",
     "nothing is needed if the cgroup check passes"},
    {"cgroup",
     {STRICT},
     "each job gets a cgroup",
     "Jobs are followed through /proc.",
     "run as root, or under a systemd user manager"},
    {"memory",
     {STRICT, "--memory=64M"},
     "the kernel holds --memory",
     "The sampler kills the largest process, a little late.",
     "enable the memory cgroup controller"},
    {"swap",
     {STRICT, "--memory=64M", "--swap=16M"},
     "--memory and --swap cover swap",
     "The sampler counts swap.",
     "enable the memory cgroup controller"},
    {"cpu",
     {STRICT, "--cpu=100%"},
     "the kernel holds --cpu",
     "The sampler pauses the job.",
     "enable the cpu cgroup controller"},
    {"pids",
     {STRICT, "--pids=16"},
     "the kernel holds --pids",
     "The sampler kills the newest processes.",
     "enable the pids cgroup controller"},
    {"io",
     {STRICT, "--io-read=1G", "--io-write=1G"},
     "the kernel holds --io-read and --io-write",
     "The sampler pauses the job.",
     "enable the io cgroup controller"},
    {"sandbox",
     {"--trace=none", "--cgroup-driver=none", "--scratch"},
     "--sandbox works",
     "A job that asks for a sandbox does not start.",
     "allow user, mount, PID and network namespaces"},
    {"gvisor",
     {"--trace=none", "--cgroup-driver=none", "--scratch", "--isolation=gvisor"},
     "--isolation gvisor works",
     "A job that asks for gVisor does not start.",
     "let a job make user namespaces, and trace its own children with ptrace"},
    {"trace",
     {"--cgroup-driver=none", "--require=trace"},
     "jobs are traced with eBPF",
     "Jobs with a sandbox or with rules on events are traced by seccomp, if they can be.",
     "run `sudo halter tracer` to see the cause"},
    {"seccomp",
     {"--cgroup-driver=none", "--trace=seccomp"},
     "--trace seccomp can trace a job with no tracer",
     "With no tracer, jobs are not traced and take no rules on events.",
     "run halter outside that job, or let the container's seccomp profile allow the seccomp call"},
};

static json_t *make_check(const char *name, const char *detail, const char *remedy)
{
    return json_pack("{ss sb so so}", "name", name, "ok", remedy == NULL, "detail",
                     json_text(detail), "remedy", json_text(remedy));
}

static int run_trial(const struct trial *trial, const char *self, struct buffer *printed)
{
    const char *argv[ARRAY_SIZE(trial->options) + 7] = {self, "run", "--json", "--timeout=30s"};
    size_t count = 4;
    cleanup_close int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int ends[2];
    pid_t pid;

    for (const char *const *option = trial->options; *option; option++)
        argv[count++] = *option;
    /* Our own path may be hidden in a sandbox. */
    argv[count++] = word_listed("sandbox gvisor", trial->name) ? SANDBOX_PROGRAMS "/halter" : self;
    argv[count++] = "--version";
    if (null_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();

    cleanup_close int read_fd = ends[0];
    int r = program_start(&pid, (char **)argv, environ, (int[]){-1, ends[1], null_fd});

    close(ends[1]);
    if (r < 0)
        return r;
    r = fd_read_all(read_fd, printed);
    waitpid(pid, NULL, 0);
    return r;
}

/* A refusal reads "--option: cause; remedy". */
static json_t *explain(const struct trial *trial, const char *reason)
{
    const char *cause = *reason == '-' && strstr(reason, ": ") ? strstr(reason, ": ") + 2 : reason;
    const char *remedy = strstr(cause, "; ");
    char detail[1200];

    text_format(detail, sizeof(detail), "%.*s. %s",
                (int)(remedy ? (size_t)(remedy - cause) : strlen(cause)), cause, trial->fallback);
    return make_check(trial->name, detail, remedy ? remedy + 2 : trial->remedy);
}

static json_t *check_trial(const struct trial *trial, const char *self)
{
    cleanup_buffer struct buffer printed = {0};
    int r = run_trial(trial, self, &printed);
    cleanup_json json_t *result = json_loads(buffer_text(&printed), JSON_ALLOW_NUL, NULL);
    const json_t *enforced = json_object_get(result, "enforced");
    char detail[128];

    if (!result)
        return explain(trial, r < 0 ? strerror(-r) : "the trial job gave no result");
    if (!text_equal(json_get_text(result, "verdict"), "ok"))
        return explain(trial, json_get_text(result, "reason"));
    if (json_get_quantity(json_object_get(result, "events"), "exec") == 0)
        return explain(trial, "tracing starts, but the trial job's exec was not seen");
    if (text_equal(trial->name, "seccomp") &&
        json_get_quantity(json_object_get(result, "events"), "gaps") > 0)
        return explain(trial, "calls are stopped, but halter may not read the job's memory; let it "
                              "ptrace its children: kernel.yama.ptrace_scope must be 0 or 1, and "
                              "halter's own file readable");
    text_format(detail, sizeof(detail), "%s", trial->success);
    if (text_equal(trial->name, "cgroup"))
        text_append(detail, sizeof(detail), " (%s)", json_get_text(enforced, "cgroup"));
    if (json_is_integer(json_object_get(enforced, "landlock")))
        text_append(detail, sizeof(detail), ", with Landlock ABI %ju",
                    (uintmax_t)json_get_quantity(enforced, "landlock"));
    return make_check(trial->name, detail, NULL);
}

static json_t *check_images(void)
{
    char path[PATH_MAX];
    struct error error;

    if (program_need("skopeo", path, &error) < 0 || program_need("umoci", path, &error) < 0)
        return explain(
            &(struct trial){"images",
                            .fallback = "--image takes only what is cached; --rootfs works."},
            error.text);
    return make_check("images", "skopeo and umoci are there for --image", NULL);
}

/* A boot would take seconds. */
static json_t *check_vm(void)
{
    const struct tier *tier;
    struct error error;

    if (tier_choose(ISOLATION_VM, &tier, &error) < 0)
        return explain(&(struct trial){"vm",
                                       .fallback = "A job that asks for a machine does not start.",
                                       .remedy = "use --isolation gvisor"},
                       error.text);
    if (qemu_probe_kvm(&error) < 0)
        return explain(&(struct trial){"vm", .fallback = "--isolation vm is emulated, and slow.",
                                       .remedy = "use a host with KVM, or --isolation gvisor"},
                       error.text);
    return make_check("vm", "QEMU and KVM are there for --isolation vm", NULL);
}

/* The trials keep their records in a folder of their own. Making it in the store tries that. */
static json_t *check_records(char folder[PATH_MAX])
{
    const char *temporary = getenv("TMPDIR");
    struct store store;
    struct error error;
    int r = cli_open_store(&store, &error);

    text_format(folder, PATH_MAX, "%s/doctor-XXXXXX", store.path);
    if (r == 0) {
        r = directory_create(store.path, 0700);
        if (r == 0 && !mkdtemp(folder))
            r = negative_errno();
        error_format(&error, r, r < 0 ? "cannot write in %s" : "records are kept in %s",
                     store.path);
    }
    if (r == 0)
        return make_check("records", error.text, NULL);
    text_format(folder, PATH_MAX, "%s/halter-doctor-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        folder[0] = '\0';
    return make_check("records", error.text, "set HALTER_STATE_DIR to a folder that you can write");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

static int print_checks(const json_t *checks, struct error *error)
{
    cleanup_buffer struct buffer out = {0};
    const char *engine = enclosure_engine();
    const char *last_remedy = "";

    if (engine)
        buffer_printf(&out, "This is a container (%s).\n", engine);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        bool ok = json_is_true(json_object_get(check, "ok"));

        buffer_printf(&out, "%-4s %-8s ", ok ? "ok" : "NO", json_get_text(check, "name"));
        cli_add_line(&out, "%s", json_get_text(check, "detail"));
        if (!ok) {
            const char *remedy = json_get_text(check, "remedy");

            buffer_printf(&out, "%14sRemedy: ", "");
            cli_add_line(&out, "%s", text_equal(remedy, last_remedy) ? "the same" : remedy);
            last_remedy = remedy;
        }
    }
    return cli_print(&out, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_free char *self = realpath("/proc/self/exe", NULL);
    char folder[PATH_MAX];

    if (!self)
        return error_errno(error, "cannot find halter's own program in /proc");

    cleanup_json json_t *report =
        json_pack("{ss? s[o]}", "container", enclosure_engine(), "checks", check_records(folder));
    json_t *checks = json_object_get(report, "checks");

    setenv("HALTER_STATE_DIR", folder, true);
    for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
        json_array_append_new(checks, check_trial(&trials[i], self));
    json_array_append_new(checks, check_images());
    json_array_append_new(checks, check_vm());
    if (folder[0])
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return arguments->flags[JSON] ? cli_print_json(report, error) : print_checks(checks, error);
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[--json]",
    .summary = "Try what this host can enforce, and say how to get the rest",
    .details = "It runs a small job for each thing that a host may or may not enforce, as the user "
               "who asks.",
    .page = "limits",
    .example = "halter doctor",
    .flags = {[JSON] = {"json", NULL, "one object, with a list of checks"}},
    .run = run,
};
