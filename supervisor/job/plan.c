#include "job/plan.h"

#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "job/result.h"
#include "record/store.h"
#include "trace/connect.h"
#include "util/file.h"
#include "util/process.h"
#include "util/text.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

void plan_init(struct plan *plan, const struct launch *launch)
{
    static char *no_command[] = {NULL};

    *plan = (struct plan){.options = launch->options,
                          .command = launch->command ? launch->command : no_command,
                          .target = launch->target,
                          .adopted = launch->target ? launch->target->description.data : NULL,
                          .detach = launch->detach,
                          .result_fd = -1,
                          .tracer_fd = -1,
                          .front_pid = getpid(),
                          .front_leads_group = getpgrp() == getpid()};
}

static bool is_overridden(const char *variable, const struct strings *overrides, size_t from)
{
    size_t length = strcspn(variable, "=") + 1;

    for (size_t i = from; i < overrides->count; i++)
        if (strncmp(variable, overrides->items[i], length) == 0)
            return true;
    return false;
}

/* `overrides` comes with the variables of --user; --env wins over those. */
static int build_environment(struct plan *plan, struct strings *overrides)
{
    const struct strings *given = &plan->options->env;
    int r = 0;

    for (size_t i = 0; r == 0 && i < given->count; i++)
        r = strings_add(overrides, given->items[i]);
    for (char **variable = environ; r == 0 && overrides->count > 0 && *variable; variable++)
        if (!is_overridden(*variable, overrides, 0))
            r = strings_add(&plan->environment, *variable);
    for (size_t i = 0; r == 0 && i < overrides->count; i++)
        if (!is_overridden(overrides->items[i], overrides, i + 1))
            r = strings_add(&plan->environment, overrides->items[i]);
    return r;
}

static int check_folder(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_errno(error, "--chdir: cannot enter '%s'", path);
    return S_ISDIR(status.st_mode) ? 0 : error_system(error, -ENOTDIR, "--chdir: '%s'", path);
}

static char *copy_variable(const struct plan *plan, const char *prefix)
{
    for (char **entry = plan_environment(plan); *entry; entry++)
        if (text_after(*entry, prefix))
            return strdup(text_after(*entry, prefix));
    return NULL;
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
    return plan->environment.count > 0 ? plan->environment.items : environ;
}

static int prepare_command(struct plan *plan, struct error *error)
{
    const struct options *options = plan->options;
    cleanup_strings struct strings overrides = {0};
    int r = options->user ? user_resolve(&plan->user, options->user, &overrides, error) : 0;

    if (r < 0)
        return error_wrap(error, r, "--user");
    if (build_environment(plan, &overrides) < 0)
        return error_memory(error);
    r = options->chdir ? check_folder(options->chdir, error) : 0;
    plan->home = copy_variable(plan, "HOME=");
    plan->search_path = copy_variable(plan, "PATH=");
    plan->folder = realpath(options->chdir ? options->chdir : ".", NULL);
    return r < 0 ? r : plan_resolve_rules(plan, error);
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

    int r = result_open_file(plan, error);
    if (r == 0 && !plan->target)
        r = prepare_command(plan, error);
    if (r == 0)
        r = process_check_procfs(error);
    store_locate(&plan->store, &plan->store_error);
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
    if (plan->options->trace != TRACE_MODE_NONE)
        plan->tracer_fd = tracer_connect(plan->outer_id, &plan->tracer_error);
    return 0;
}

void plan_free(struct plan *plan)
{
    user_free(&plan->user);
    free(plan->folder);
    free(plan->home);
    free(plan->search_path);
    strings_free(&plan->found_command);
    strings_free(&plan->environment);
    fd_close(&plan->result_fd);
    fd_close(&plan->tracer_fd);
    if (plan->board)
        munmap(plan->board, sizeof(struct board));
}

/* Else the other end of a pipe would not learn when the command closes it. */
void plan_release_descriptors(const struct plan *plan)
{
    bool writes_output = plan->options->json || plan->options->max_output_bytes != UNLIMITED;

    fd_close_inherited();
    fd_silence(STDIN_FILENO);
    if (!writes_output && !plan->detach)
        fd_silence(STDOUT_FILENO);
}

int signal_fd_open(void)
{
    sigset_t all;

    sigfillset(&all);

    int fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? negative_errno() : fd;
}
