#include "job/plan.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "job/environment.h"
#include "job/isolation/network.h"
#include "job/machine/briefing.h"
#include "job/result.h"
#include "record/store.h"
#include "trace/connect.h"
#include "util/file.h"
#include "util/process.h"
#include "util/program.h"
#include "util/text.h"

void plan_init(struct plan *plan, const struct launch *launch)
{
    static char *no_command[] = {NULL};

    *plan = (struct plan){.options = launch->options,
                          .command = launch->command ? launch->command : no_command,
                          .target = launch->target,
                          .adopted = launch->target ? launch->target->description.data : NULL,
                          .detach = launch->detach,
                          .briefing = launch->briefing,
                          .serves_mcp = launch->serves_mcp,
                          .result_fd = -1,
                          .tracer_fd = -1,
                          .front_pid = getpid(),
                          .front_leads_group = getpgrp() == getpid()};
}

static int check_folder(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_errno(error, "--chdir: cannot enter '%s'", path);
    return S_ISDIR(status.st_mode) ? 0 : error_system(error, -ENOTDIR, "--chdir: '%s'", path);
}

static char *copy_variable(const struct plan *plan, const char *name)
{
    const char *value = environment_get(&plan->environment, name);

    return value ? strdup(value) : NULL;
}

int plan_resolve_rules(struct plan *plan, struct error *error)
{
    plan->context = (struct rule_context){
        plan->home && *plan->home == '/' ? plan->home : NULL, plan->folder ? plan->folder : "/",
        plan->search_path ? plan->search_path : DEFAULT_PATH, plan->root[0] ? plan->root : NULL};
    return rules_resolve(&plan->options->rules, &plan->context, error);
}

char **plan_environment(const struct plan *plan)
{
    static char *none[] = {NULL};

    return plan->environment.items ? plan->environment.items : none;
}

/* --env comes last, to win over the variables of --user and of the sandbox. */
static int prepare_command(struct plan *plan, struct error *error)
{
    const struct options *options = plan->options;
    cleanup_strings struct strings of_user = {0};
    int r = options->user ? user_resolve(&plan->user, options->user, &of_user, error) : 0;

    if (r < 0)
        return error_wrap(error, r, "--user");
    if (environment_inherit(&plan->environment, options) < 0 ||
        environment_put_all(&plan->environment, &of_user) < 0)
        return error_memory(error);

    /* In an image, a folder that is named from the root is the image's. */
    bool has_root = options->image || options->rootfs;
    const char *folder =
        options->chdir && !(has_root && *options->chdir == '/') ? options->chdir : NULL;

    r = folder ? check_folder(folder, error) : 0;
    plan->folder = realpath(folder ? folder : ".", NULL);
    if (r == 0)
        r = runtime_plan(plan, error);
    if (r == 0)
        r = imaging_fetch(plan, error);
    if (r == 0 && options->isolation != ISOLATION_NONE)
        r = sandboxing_plan(plan, error);
    if (r == 0)
        r = network_plan(plan, error);
    if (r == 0 && environment_put_all(&plan->environment, &options->env) < 0)
        return error_memory(error);
    plan->home = copy_variable(plan, "HOME");
    plan->search_path = copy_variable(plan, "PATH");
    return r < 0 || has_root ? r : plan_resolve_rules(plan, error);
}

/* In a machine, the host has done all that. */
static int adopt_briefing(struct plan *plan, struct error *error)
{
    struct briefing *briefing = plan->briefing;

    plan->layout = briefing->layout;
    plan->environment = briefing->environment;
    plan->folder = strdup(briefing->layout.folder);
    plan->home = copy_variable(plan, "HOME");
    plan->search_path = copy_variable(plan, "PATH");
    return plan->folder ? plan_resolve_rules(plan, error) : error_memory(error);
}

/* From here on each of halter's processes reads its signals from a descriptor. */
static void take_over_signals(struct plan *plan)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &plan->signal_mask);
    /* If it stayed ignored, children would be reaped unseen. */
    plan->child_signal_ignored = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
}

int plan_make(struct plan *plan, const struct launch *launch, struct error *error)
{
    plan_init(plan, launch);
    store_locate(&plan->store, &plan->store_error);

    int r = result_open_file(plan, error);
    if (r == 0 && !plan->target)
        r = plan->briefing ? adopt_briefing(plan, error) : prepare_command(plan, error);
    if (r == 0)
        r = process_check_procfs(error);
    if (r == 0 && plan->detach && plan->front_pid == 1)
        r = error_set(error, -EINVAL,
                      "--detach: halter is PID 1, so the job would die as it returned; detach the "
                      "container instead");
    if (r == 0)
        r = store_new_id(&plan->store, plan->id, error);
    if (r < 0)
        return r;

    void *board =
        mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        return error_memory(error);
    plan->board = board;
    job_find_outer(plan->outer_id);
    jobs_recover(&plan->store);
    take_over_signals(plan);
    if (plan->briefing) {
        memcpy(plan->id, plan->briefing->id, sizeof(plan->id));
        sigemptyset(&plan->signal_mask);
    }
    fd_list_inherited(&plan->inherited_fds);
    plan->niceness = getpriority(PRIO_PROCESS, 0);
    if (getrlimit(RLIMIT_NOFILE, &plan->open_files) < 0)
        return error_errno(error, "cannot read the limit on open files");
    if (options_want_tracer(plan->options) && !plan->tier)
        plan->tracer_fd = tracer_connect(plan->outer_id, &plan->tracer_error);
    return 0;
}

void plan_free(struct plan *plan)
{
    user_free(&plan->user);
    layout_free(&plan->layout);
    image_free(&plan->image);
    free(plan->host_home);
    tier_needs_free(&plan->needs);
    free(plan->folder);
    free(plan->home);
    free(plan->search_path);
    strings_free(&plan->found_command);
    strings_free(&plan->environment);
    buffer_free(&plan->inherited_fds);
    fd_close(&plan->result_fd);
    fd_close(&plan->tracer_fd);
    if (plan->board)
        munmap(plan->board, sizeof(struct board));
}

/* Root's sandboxed job could not open root's file again, as /dev/stdout. It can a pipe. */
bool plan_relays_file(const struct plan *plan, int fd)
{
    struct stat status;

    return plan->layout.identity.stands_in && plan->options->leftovers != LEFTOVERS_KEEP &&
           (fstat(fd, &status) < 0 || S_ISREG(status.st_mode));
}

/* Else the other end of a pipe would not learn when the command closes it. */
void plan_release_descriptors(struct plan *plan)
{
    bool writes_output = plan->options->json || plan->options->max_output_bytes != UNLIMITED ||
                         plan_relays_file(plan, STDOUT_FILENO);

    fd_close_listed(&plan->inherited_fds);
    fd_silence(STDIN_FILENO);
    if ((!writes_output && !plan->detach) || plan->serves_mcp)
        fd_silence(STDOUT_FILENO);
}
