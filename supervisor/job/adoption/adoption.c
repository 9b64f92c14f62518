/* From a plan to a supervised job, for processes that run already. A failure leaves them alone. */
#include "job/adoption/adoption.h"

#include <pwd.h>
#include <sys/stat.h>

#include "adopt/claim.h"
#include "adopt/survey.h"
#include "record/live.h"
#include "trace/connect.h"
#include "util/file.h"
#include "util/ledger.h"
#include "util/log.h"
#include "util/rooted.h"
#include "util/signals.h"
#include "util/text.h"

static int open_ledger(struct supervisor *supervisor, struct error *error)
{
    struct plan *plan = supervisor->plan;
    int r = plan->store.path[0] ? live_claim(&plan->store, plan->id, &plan->store_error) : -ENOENT;

    supervisor->journal.marker_fd = r;
    *error = plan->store_error;
    if (r >= 0 && (r = ledger_begin(r)) < 0)
        error_format(error, r, "cannot write in %s", plan->store.path);
    return r < 0 ? error_wrap(error, r, "an adoption needs a record (HALTER_STATE_DIR says where)")
                 : 0;
}

static void announce_cgroup(void *userdata, const char *location)
{
    struct supervisor *supervisor = userdata;
    struct board *board = supervisor->plan->board;

    text_format(board->location, sizeof(board->location), "%s", location);
    ledger_note(supervisor->journal.marker_fd, json_pack("{so}", "location", json_text(location)));
}

static int make_cgroup(struct supervisor *supervisor, struct error *error)
{
    const struct target *target = supervisor->plan->target;
    struct cgroup_request request = {
        .adoptee = target->cgroup.data ? 0 : target->processes.members[0].pid,
        .foreign = target->cgroup.data,
        .ledger_fd = supervisor->journal.marker_fd,
        .handlers = {placeholder_start, supervisor},
        .announce = announce_cgroup,
    };

    int r = setup_cgroup(supervisor, &request, error);

    /* Such a unit, a socket for one, is active all the same. */
    if (r == -ENOENT && target->kind == TARGET_UNIT && target->cgroup.data)
        return error_set(error, r, "cannot adopt the %s: it holds no process",
                         supervisor->plan->adopted);
    return r;
}

/* A claim is made before the check for others, so of two that overlap at least one gives way. */
static int check_all(struct supervisor *supervisor, struct error *error)
{
    const struct tree *roster = &supervisor->adoption->roster;
    int r = following_list(supervisor);

    if (r < 0)
        return error_system(error, r, "cannot list the processes");
    return adoptees_check(roster, supervisor->plan->target, supervisor->options->best_effort,
                          error);
}

static int claim_processes(struct supervisor *supervisor, struct error *error)
{
    const struct tree *named = &supervisor->plan->target->processes;
    int r = adoptees_check(named, supervisor->plan->target, false, error);

    for (size_t i = 0; r == 0 && i < named->count; i++)
        r = following_name(supervisor, &named->members[i], error);
    return r < 0 ? r : check_all(supervisor, error);
}

/* Its oldest process stands for the command. */
static int claim_foreign_cgroup(struct supervisor *supervisor, struct error *error)
{
    struct adoption *adoption = supervisor->adoption;
    const char *path;
    unsigned hierarchy;

    cgroup_describe_foreign(supervisor->cgroup, &hierarchy, &path);
    /* The check names the job that has the claim. Anything else that has it is no obstacle. */
    claim_cgroup(supervisor->loop, hierarchy, path, &adoption->cgroup_claim);

    int r = check_all(supervisor, error);

    if (r == 0 && adoption->roster.count == 0)
        r = error_set(error, -ESRCH, "it holds no process");
    if (r < 0)
        return error_wrap(error, r, "cannot adopt the %s", supervisor->plan->adopted);
    return following_name(supervisor, &adoption->roster.members[0], error);
}

/* The descriptor stays open for as long as the job lives, which may be longer than this process. */
static void open_root(struct plan *plan, pid_t pid)
{
    char path[32], own[PATH_MAX], theirs[PATH_MAX], folder[PATH_MAX];

    text_format(path, sizeof(path), "/proc/%d/ns/mnt", pid);
    link_read(AT_FDCWD, path, theirs);
    link_read(AT_FDCWD, "/proc/self/ns/mnt", own);
    text_format(path, sizeof(path), "/proc/%d/root", pid);
    if (!link_read(AT_FDCWD, path, folder) || (text_equal(own, theirs) && text_equal(folder, "/")))
        return;

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0)
        text_format(plan->root, sizeof(plan->root), "/proc/self/fd/%d", fd);
}

/* The first process gives the job its command, and `~`, `./` and program names their meaning. */
static int learn_from_first(struct supervisor *supervisor, struct error *error)
{
    const struct tree_member *first = &supervisor->adoption->elders[0].process;
    struct plan *plan = supervisor->plan;
    cleanup_buffer struct buffer arguments = {0};
    char link[32], folder[PATH_MAX];
    int r = 0;

    survey_arguments(first, &arguments);
    for (size_t at = 0; r == 0 && at < arguments.length; at += strlen(arguments.data + at) + 1)
        r = strings_add(&plan->found_command, arguments.data + at);
    if (r < 0 || arguments.failed)
        return error_memory(error);
    plan->command = plan->found_command.items;
    plan->home = survey_variable(first->pid, "HOME");
    plan->search_path = survey_variable(first->pid, "PATH");

    const struct passwd *user = plan->home ? NULL : getpwuid(process_user(first->pid));

    if (user)
        plan->home = strdup(user->pw_dir);
    text_format(link, sizeof(link), "/proc/%d/cwd", first->pid);
    open_root(plan, first->pid);
    plan->folder =
        link_read(AT_FDCWD, link, folder) ? strdup(path_under(plan->root, folder)) : NULL;
    return plan_resolve_rules(plan, error);
}

/* On the first process or, if that has exited meanwhile, on the next. */
static int open_trace(struct supervisor *supervisor, struct error *error)
{
    const struct adoption *adoption = supervisor->adoption;
    struct plan *plan = supervisor->plan;
    int r = 0;

    for (size_t i = 0; i <= adoption->roster.count; i++) {
        const struct tree_member *process =
            i == 0 ? &adoption->elders[0].process : &adoption->roster.members[i - 1];
        cleanup_close int pidfd = process_hold(process->pid, process->identity.start_ticks);
        bool reachable = plan->tracer_fd >= 0;

        r = tracing_open(supervisor, MAX(pidfd, -1), error);
        if (r == 0 || !reachable || tree_member_still_lives(process))
            break;
        plan->tracer_fd = tracer_connect(plan->outer_id, &plan->tracer_error);
    }
    return r;
}

static int start_trace(struct supervisor *supervisor, struct error *error)
{
    int r = tracing_conclude(supervisor, open_trace(supervisor, error), error);
    const char *path;
    unsigned hierarchy;

    if (r < 0 || !supervisor->trace || !cgroup_is_foreign(supervisor->cgroup))
        return r;

    int fd = cgroup_describe_foreign(supervisor->cgroup, &hierarchy, &path);

    if (trace_client_add_cgroup(supervisor->trace, fd, hierarchy, error) < 0)
        journal_degrade(
            supervisor,
            "trace: a process that enters the cgroup is traced up to a second late, since %s",
            error->text);
    return 0;
}

/* A shell's foreground job, or the shell itself, whose next one would be. */
static bool is_under_job_control(const struct tree_member *process)
{
    return process->identity.foreground && getpgid(process->identity.ppid) != getpgid(process->pid);
}

/* Refuses limits that sampling would hold by doing harm at once. */
static int check_sampled_limits(struct supervisor *supervisor, struct error *error)
{
    const struct tree *roster = &supervisor->adoption->roster;
    const bool *held = supervisor->hold.limits;
    bool stops = (held[LIMIT_CPU] || held[LIMIT_IO_READ] || held[LIMIT_IO_WRITE]) &&
                 !cgroup_can_freeze(supervisor->cgroup);
    uint64_t tasks = 0;

    if (supervisor->options->best_effort)
        return 0;
    for (size_t i = 0; i < roster->count; i++) {
        tasks += roster->members[i].identity.threads;
        if (stops && is_under_job_control(&roster->members[i]))
            return error_set(error, -ENOTSUP,
                             "process %d has a terminal, and with no cgroup a rate is held by "
                             "SIGSTOP: its shell would take that for a Ctrl-Z; run halter as root, "
                             "or accept that with --best-effort",
                             roster->members[i].pid);
    }
    if (held[LIMIT_PIDS] && tasks > supervisor->limits[LIMIT_PIDS])
        return error_set(error, -ERANGE,
                         "the job has %s processes and threads already, and sampling holds --pids "
                         "by killing; raise it, or accept that with --best-effort",
                         count_format(tasks).text);
    return 0;
}

static void note_weaknesses(struct supervisor *supervisor)
{
    for (enum limit limit = LIMIT_FILES; limit <= LIMIT_ADDRESS_SPACE; limit++)
        if (supervisor->limits[limit] != UNLIMITED)
            journal_degrade(
                supervisor,
                "%s: only the soft limit is lowered, and a process may raise that again",
                limit_name(limit));
}

static int take_hold(struct supervisor *supervisor, struct error *error)
{
    bool foreign = supervisor->plan->target->cgroup.data;
    int r = open_ledger(supervisor, error);

    if (r == 0 && !foreign)
        r = claim_processes(supervisor, error);
    if (r == 0)
        r = make_cgroup(supervisor, error);
    if (r == 0 && foreign)
        r = claim_foreign_cgroup(supervisor, error);
    if (r == 0)
        r = learn_from_first(supervisor, error);
    if (r == 0)
        r = start_trace(supervisor, error);
    /* Before any process is touched, since this refuses rules that could not hold. */
    if (r == 0)
        r = rules_prepare(supervisor, &supervisor->options->rules, error);
    if (r == 0)
        r = intake_all(supervisor, error);
    if (r < 0)
        return r;
    r = cgroup_settle(supervisor->cgroup, error);
    if (r < 0 && !supervisor->options->best_effort)
        return r;
    if (r < 0 && journal_degrade(supervisor, "cgroup: %s", error->text))
        log_notice("%s", error->text);
    return rules_enforce(supervisor, error);
}

static int start_job(struct supervisor *supervisor, struct error *error)
{
    struct adoption *adoption = supervisor->adoption;

    supervisor->result.pid = adoption->elders[0].process.pid;
    setup_stand_apart(supervisor);
    setup_start_clock(supervisor);
    cgroup_restart_clocks(supervisor->cgroup);
    adoption->start_ticks = process_ticks_now();

    int r = journal_open(supervisor, error);

    if (r < 0)
        return error_wrap(error, r, "an adoption needs a record (HALTER_STATE_DIR says where)");
    /* Ahead of the limits, which may kill what it is about. */
    intake_record(supervisor, &adoption->roster, 0);
    r = setup_limits(supervisor, error);
    if (r == 0)
        r = check_sampled_limits(supervisor, error);
    if (r == 0)
        r = setup_watch(supervisor, error);
    if (r < 0)
        return r;
    sampler_adopt(supervisor->monitor.sampler, adoption->start_ticks);
    note_weaknesses(supervisor);
    control_open(supervisor);
    tools_open(supervisor);
    return 0;
}

int adoption_setup(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;

    fd_raise_limit();
    supervisor->adoption = calloc(1, sizeof(struct adoption));
    if (!supervisor->adoption)
        return error_memory(error);

    int r = monitor_load(supervisor, error);

    if (r == 0)
        r = take_hold(supervisor, error);
    if (r == 0)
        r = start_job(supervisor, error);
    if (r < 0)
        return r;
    log_never_block();
    /* The trace may know of a process that was orphaned before its parent had been moved. */
    tracing_catch_up(supervisor);
    if (supervisor->adoption->birth_count > 0)
        intake_all(supervisor, error);
    supervisor->adoption->doubt = true;

    size_t count = supervisor->adoption->roster.count;

    if (plan->detach) {
        setup_announce(supervisor);
        return 0;
    }
    log_notice("job %s holds %zu process%s; Ctrl-C lets go", plan->id, count,
               count == 1 ? "" : "es");
    monitor_sample(supervisor);
    return 0;
}

void adoption_take_signal(struct supervisor *supervisor, int signal)
{
    if (signal == SIGHUP && signal_is_ignored(SIGHUP))
        return;
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT)
        ending_let_go(supervisor, VERDICT_DETACHED, "signal", "The job was let go: halter got %s.",
                      signal_name(signal).text);
}
