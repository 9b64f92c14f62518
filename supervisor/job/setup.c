/* From a plan to a running command. The command executes only once limits and tracing hold. */
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "job/isolation/network.h"
#include "job/machine/briefing.h"
#include "job/supervisor.h"
#include "record/live.h"
#include "util/file.h"
#include "util/log.h"
#include "util/path.h"
#include "util/text.h"

/* Ahead of the job, so that even a fork loop cannot keep the supervisor from killing it. */
#define SUPERVISOR_NICE (-10)

static void announce_cgroup(void *userdata, const char *location)
{
    struct supervisor *supervisor = userdata;
    struct board *board = supervisor->plan->board;

    text_format(board->location, sizeof(board->location), "%s", location);
    live_write(supervisor->journal.marker_fd, location);
}

/* `systemctl status` shows this line, since the limits are not properties of the unit. */
static void describe_job(const struct supervisor *supervisor, struct buffer *text)
{
    const char *name = supervisor->options->name;

    /* The scope may outlast such a job, and its limits. */
    if (supervisor->plan->adopted) {
        buffer_add_text(text, "halter: adopted ");
        text_escape(text, supervisor->plan->adopted, strnlen(supervisor->plan->adopted, 64),
                    ESCAPE_ALL_CONTROLS);
        return;
    }
    name = name ? name : path_base(supervisor->plan->command[0]);
    buffer_add_text(text, "halter job ");
    text_escape(text, name, strnlen(name, 64), ESCAPE_ALL_CONTROLS);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (supervisor->limits[limit] != UNLIMITED)
            buffer_printf(text, " --%s %s", limit_name(limit),
                          limit_format(limit, supervisor->limits[limit]).text);
}

int setup_cgroup(struct supervisor *supervisor, struct cgroup_request *request, struct error *error)
{
    const struct plan *plan = supervisor->plan;
    const struct options *options = supervisor->options;
    cleanup_buffer struct buffer description = {0};
    bool nested = plan->outer_id[0];

    describe_job(supervisor, &description);
    request->job_id = plan->id;
    request->description = buffer_text(&description);
    request->driver = (enum cgroup_driver)options->cgroup_driver;
    request->parent = nested ? NULL : options->cgroup_parent;
    request->nested = nested;
    /* An adopted tree may be larger already than a scope's default allows. */
    request->wants_pids = options->limits[LIMIT_PIDS] != UNLIMITED || plan->target;
    request->helpers[0] = plan->front_pid;
    request->helpers[1] = getppid();
    /* A detached job must not depend on the session or service that started it. */
    request->companion = plan->detach ? getppid() : 0;
    request->userdata = supervisor;

    int r = cgroup_create(&supervisor->cgroup, request, error);

    if (r < 0)
        return r;
    if (options->require & REQUIRE_CGROUP && cgroup_absence(supervisor->cgroup))
        return error_set(error, -ENOTSUP, "--require cgroup: %s",
                         cgroup_absence(supervisor->cgroup));
    if (nested && options->cgroup_parent) {
        journal_degrade(supervisor, "cgroup-parent: not used; a nested job stays in the outer one");
        log_notice("--cgroup-parent is not used: this job stays inside job %s", plan->outer_id);
    }
    supervisor->result.cgroup_kind = cgroup_kind(supervisor->cgroup);
    return 0;
}

int setup_limits(struct supervisor *supervisor, struct error *error)
{
    cleanup_buffer struct buffer names = {0};
    cleanup_buffer struct buffer causes = {0};

    /* Memory comes last: it can kill what is running already, and a refusal cannot undo that. */
    for (enum limit next = LIMIT_MEMORY + 1; next <= LIMIT_COUNT; next++) {
        enum limit limit = next % LIMIT_COUNT;

        if (supervisor->limits[limit] == UNLIMITED || !cgroup_takes_limit(limit))
            continue;

        int r = limits_apply(supervisor, limit, error);
        if (r == 0)
            continue;
        if (supervisor->options->require & REQUIRE_CGROUP)
            return error_wrap(error, r, "--%s with --require cgroup", limit_name(limit));
        buffer_printf(&names, "%s--%s", names.length ? ", " : "", limit_name(limit));
        if (!strstr(buffer_text(&causes), error->text))
            buffer_printf(&causes, "%s%s", causes.length ? ". Also, " : "", error->text);
    }
    if (names.length > 0)
        log_notice("%s will be held by sampling, not by the kernel: %s", names.data,
                   buffer_text(&causes));
    return 0;
}

/* Limits matter more than the record, so a job runs without one unless it has no other voice. */
static int start_record(struct supervisor *supervisor, struct error *error)
{
    int r = supervisor->journal.marker_fd;

    if (r >= 0)
        r = journal_open(supervisor, error);
    else
        *error = supervisor->plan->store_error;
    if (r >= 0)
        return 0;
    if (supervisor->plan->detach || supervisor->options->require & REQUIRE_TRACE)
        return error_wrap(error, r, "this job needs a record (HALTER_STATE_DIR says where)");
    journal_degrade(supervisor, "record: none: %s", error->text);
    log_notice("this job is not recorded (HALTER_STATE_DIR says where): %s", error->text);
    return 0;
}

void setup_announce(struct supervisor *supervisor)
{
    cleanup_json json_t *summary = NULL;
    struct error ignored;

    monitor_sample(supervisor);
    record_sync(supervisor->journal.writer, &ignored);
    if (supervisor->options->json) {
        summary = result_json(supervisor->plan, &supervisor->result);
        json_write_line(STDOUT_FILENO, summary);
    } else {
        dprintf(STDOUT_FILENO, "%s\n", supervisor->plan->id);
    }
    fd_silence(STDOUT_FILENO);
    /* From here on our lines belong with the job's, in its logs. */
    log_flush();
    if (supervisor->adoption)
        fd_silence(STDERR_FILENO);
    else
        output_join_stderr(&supervisor->output);
    relay_dismiss_front(supervisor, (struct news){NEWS_RUNNING, 0});
}

void setup_fail(struct supervisor *supervisor, int status, const struct error *error)
{
    cleanup_buffer struct buffer masked = {0};

    log_error("%s", result_mask(supervisor->plan, error->text, &masked));
    supervisor->result.error_status = status;
    result_decide(&supervisor->result, VERDICT_ERROR, "%s", error->text);
}

void setup_conclude(struct supervisor *supervisor)
{
    struct error error;

    if (supervisor->spawn.channel_fd < 0)
        return;
    loop_remove(&supervisor->spawn_source);

    int status = spawn_outcome(&supervisor->spawn, supervisor->plan, &error);

    if (status != 0)
        setup_fail(supervisor, status, &error);
    else if (supervisor->plan->detach && !supervisor->plan->tier)
        setup_announce(supervisor);
}

static void on_spawn_outcome(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct supervisor *supervisor = userdata;
    int listener_fd = spawn_take_listener(&supervisor->spawn);

    if (listener_fd < 0)
        setup_conclude(supervisor);
    else if (deny_listen(supervisor, listener_fd) < 0)
        ending_begin(supervisor, VERDICT_ERROR, &(struct deed){.rule = "deny"},
                     "The job was killed: halter could not listen at its seccomp filter.");
}

/* Among equals, real-time processes that never sleep would keep us from running at all. */
static void outrank_real_time_job(void)
{
    struct sched_param rank;

    if (sched_getparam(0, &rank) == 0 && rank.sched_priority++ > 0)
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &rank);
}

void setup_stand_apart(struct supervisor *supervisor)
{
    bool own_session = !group_begin(supervisor) && setsid() >= 0;

    if (getpriority(PRIO_PROCESS, 0) > SUPERVISOR_NICE)
        setpriority(PRIO_PROCESS, 0, SUPERVISOR_NICE);
    /* The kernel may share the CPU out by session first, and then ours must rank ahead too. */
    if (own_session)
        file_printf(AT_FDCWD, "/proc/self/autogroup", "%d", SUPERVISOR_NICE);
    outrank_real_time_job();
    plan_release_descriptors(supervisor->plan);
}

static int fork_command(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;
    int r = output_open(&supervisor->output, plan, error);
    const int *output_fds = supervisor->output.child_fds;
    struct spawn_request request = {
        .command = plan->command,
        .environment = plan_environment(plan),
        .search_path = plan->context.search_path,
        .limits = supervisor->limits,
        .fds = {-1, output_fds[0], output_fds[1]},
        .own_session = plan->detach,
        .sandbox = supervisor->sandbox,
    };

    if (plan->briefing)
        request.fds[2] = plan->briefing->error_fd;
    if (plan->detach)
        plan_release_descriptors(supervisor->plan);
    if (r == 0 && plan->serves_mcp)
        r = serving_open(supervisor, request.fds, error);
    if (r == 0)
        r = runtime_wrap(supervisor, &request, error);
    if (r == 0)
        r = spawn_start(&supervisor->spawn, plan, supervisor->cgroup, &request, error);
    fd_close(&supervisor->runtime.far_fd);
    for (int i = 0; plan->serves_mcp && i < 2; i++)
        fd_close(&request.fds[i]);
    if (r < 0)
        return r;
    supervisor->result.pid = supervisor->spawn.pid;
    /* Only now, so that the command inherits the caller's group, session and priority. */
    setup_stand_apart(supervisor);
    tracing_request(supervisor, supervisor->spawn.pidfd);
    return 0;
}

void setup_start_clock(struct supervisor *supervisor)
{
    supervisor->origin_usec = clock_now_usec();
    supervisor->result.started_wall_usec = clock_wall_usec();
    supervisor->result.wall_usec = 0;
    if (supervisor->trace)
        trace_client_set_origin(supervisor->trace, supervisor->origin_usec);
}

int setup_watch(struct supervisor *supervisor, struct error *error)
{
    int r = ending_open(supervisor);

    if (supervisor->journal.marker_fd >= 0)
        supervisor->journal.presence_fd =
            live_show_presence(&supervisor->plan->store, supervisor->plan->id);
    if (r >= 0 && supervisor->spawn.channel_fd >= 0)
        r = loop_add_fd(supervisor->loop, &supervisor->spawn_source, supervisor->spawn.channel_fd,
                        EPOLLIN, on_spawn_outcome, supervisor);
    return r < 0 ? error_system(error, r, "cannot watch the command")
                 : monitor_open(supervisor, error);
}

static int limit_job(struct supervisor *supervisor, struct error *error)
{
    struct cgroup_request request = {.ledger_fd = -1, .announce = announce_cgroup};
    int r = setup_cgroup(supervisor, &request, error);

    if (r == 0)
        r = machine_open(supervisor, error);
    return r < 0 ? r : setup_limits(supervisor, error);
}

/* Up to a held command, while a thread makes the record. */
static int hold_command(struct supervisor *supervisor, struct error *error)
{
    bool sandboxed = supervisor->options->isolation != ISOLATION_NONE;

    /* No thread may run when a sandbox's init is forked. */
    if (!sandboxed)
        journal_prepare(supervisor);

    int r = limit_job(supervisor, error);

    if (r == 0 && sandboxed)
        r = sandboxing_open(supervisor, error);
    return r < 0 ? r : fork_command(supervisor, error);
}

int setup_job(struct supervisor *supervisor, struct error *error)
{
    struct plan *plan = supervisor->plan;

    /* First, so that whatever is made from here on can be found and cleaned up. */
    if (plan->store.path[0])
        supervisor->journal.marker_fd = live_claim(&plan->store, plan->id, &plan->store_error);

    int r = uplink_open(supervisor, error);

    if (r == 0)
        r = hold_command(supervisor, error);
    if (r == 0)
        r = network_open(supervisor, error);
    if (r == 0)
        r = tracing_conclude(supervisor, tracing_open(supervisor, supervisor->spawn.pidfd, error),
                             error);
    if (r == 0)
        r = rules_prepare(supervisor, &supervisor->options->rules, error);
    if (r == 0)
        r = rules_enforce(supervisor, error);
    if (r == 0)
        r = uplink_await_go(supervisor, error);
    if (r < 0)
        return r;
    setup_start_clock(supervisor);
    r = supervisor->uplink ? 0 : start_record(supervisor, error);
    if (r == 0)
        r = output_start(&supervisor->output, supervisor->journal.writer, error);
    if (r == 0)
        r = setup_watch(supervisor, error);
    if (r == 0)
        r = machine_start(supervisor, error);
    if (r < 0)
        return r;
    if (supervisor->journal.writer)
        control_open(supervisor);
    tools_open(supervisor);
    log_never_block();
    spawn_release(&supervisor->spawn, &supervisor->deny.filter);
    return 0;
}
