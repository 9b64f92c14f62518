/* From an order to a running command. As with the job's first, it runs only once it is traced. */
#include "job/environment.h"
#include "job/exec/exec.h"
#include "record/mask.h"
#include "util/file.h"
#include "util/mark.h"
#include "util/program.h"
#include "util/text.h"

#define TRACER_TIMEOUT_USEC (5 * USEC_PER_SEC)
#define QUOTED_BYTES 1024

/* The kernel refuses a fork beyond the limit, but not a process that is moved in. */
static bool has_room(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};
    uint64_t tasks = 0;

    if (supervisor->limits[LIMIT_PIDS] == UNLIMITED)
        return true;
    members_list(supervisor, &tree);
    for (size_t i = 0; i < tree.count; i++)
        tasks += tree.members[i].identity.threads;
    return tasks < supervisor->limits[LIMIT_PIDS];
}

/* Without the tracer, nothing would apply the rules to the new process. */
static bool needs_tracer(const struct supervisor *supervisor)
{
    return supervisor->deny.compiler.table || supervisor->options->require & REQUIRE_TRACE;
}

static int check_job(struct supervisor *supervisor, struct error *error)
{
    const char *id = supervisor->plan->id;

    if (ending_has_begun(supervisor))
        return error_set(error, -ESRCH, "the job has finished, or is about to");
    if (supervisor->pause.frozen)
        return error_set(error, -EBUSY, "job %s is frozen; `halter thaw %s` lets it go on", id, id);
    if (!has_room(supervisor))
        return error_set(error, -EAGAIN,
                         "job %s has reached --pids %s; `halter set` raises that, and `halter kill "
                         "--pid` ends a process",
                         id, count_format(supervisor->limits[LIMIT_PIDS]).text);
    return 0;
}

/* Returns the master. The caller's own terminal stays out of reach of what the command leaves. */
static int open_terminal(struct exec *exec)
{
    const struct sandbox *sandbox = exec->supervisor->sandbox;
    const struct plan *plan = exec->supervisor->plan;
    uid_t owner = sandbox              ? plan->layout.identity.uid
                  : plan->user.changes ? plan->user.uid
                                       : geteuid();
    const struct exec_terms *terms = &exec->order.terms;
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    cleanup_close int master =
        sandbox ? sandbox_open_terminal(sandbox, flags) : open("/dev/ptmx", flags);
    cleanup_close int slave =
        master < 0 || unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, flags);

    if (slave < 0 || tcsetattr(slave, TCSANOW, &terms->modes) < 0 ||
        ioctl(slave, TIOCSWINSZ, &terms->size) < 0 || fchown(slave, owner, (gid_t)-1) < 0)
        return negative_errno();
    for (size_t i = 0; i < ARRAY_SIZE(exec->fds); i++)
        if (terms->on_terminal[i] && exec->fds[i] < 0)
            exec->fds[i] = fcntl(slave, F_DUPFD_CLOEXEC, 0);
    return fd_take(&master);
}

static int fork_command(struct exec *exec, struct error *error)
{
    struct supervisor *supervisor = exec->supervisor;
    const struct exec_order *order = &exec->order;

    if (supervisor->plan->tier)
        return error_set(error, -ENOTSUP, "a job under --isolation %s takes no further command",
                         supervisor->plan->tier->name);
    if (exec->fds[0] < 0 || exec->fds[1] < 0 || exec->fds[2] < 0)
        return error_set(error, -EBADF, "the command's input and output did not reach the job");
    if (strings_add_all(&exec->environment, &supervisor->plan->environment) < 0 ||
        environment_put_all(&exec->environment, &order->variables) < 0)
        return error_memory(error);
    exec->mark = mark_new();
    if (!exec->mark)
        journal_degrade(supervisor, "exec: halter cannot set `ulimit -x` here, so the end "
                                    "of a command can miss a daemon that it has started");

    const char *search_path = environment_get(&exec->environment, "PATH");
    struct spawn_request request = {
        .command = order->command.items,
        .environment = exec->environment.count > 0 ? exec->environment.items : (char *[]){NULL},
        .search_path = search_path ? search_path : DEFAULT_PATH,
        .folder = order->folder,
        .limits = supervisor->limits,
        .fds = {exec->fds[0], exec->fds[1], exec->fds[2]},
        .own_session = true,
        .sandbox = supervisor->sandbox,
        .own_terminal = exec_is_interactive(&order->terms),
        .default_signals = true,
        .mark = exec->mark,
    };
    int r = spawn_start(&exec->spawn, supervisor->plan, supervisor->cgroup, &request, error);

    roll_forget(supervisor);
    for (size_t i = 0; i < ARRAY_SIZE(exec->fds); i++)
        fd_close(&exec->fds[i]);
    return r;
}

void exec_conclude_start(struct exec *exec)
{
    struct error error;

    if (exec->spawn.channel_fd < 0)
        return;
    loop_remove(&exec->spawn_source);

    int status = spawn_outcome(&exec->spawn, exec->supervisor->plan, &error);

    if (status != 0 && result_decide(&exec->result, VERDICT_ERROR, "%s", error.text))
        exec->result.error_status = status;
}

static void on_spawn_outcome(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct exec *exec = userdata;
    int listener_fd = spawn_take_listener(&exec->spawn);

    if (listener_fd < 0)
        exec_conclude_start(exec);
    else if (deny_listen(exec->supervisor, listener_fd) < 0)
        exec_end(exec, VERDICT_ERROR, "deny",
                 "The command was killed: halter could not listen at its seccomp filter.");
}

/* Masked word by word, before the cut could part a secret from what marks it as one. */
static void record_start(const struct exec *exec)
{
    struct supervisor *supervisor = exec->supervisor;
    char *const *word = exec->order.command.items;
    cleanup_buffer struct buffer line = {0};
    struct mask mask = {0};

    for (; *word && line.length <= QUOTED_BYTES; word++) {
        cleanup_buffer struct buffer masked = {0};

        mask_word(&mask, *word, &masked);
        buffer_add_text(&line, " ");
        text_quote(&line, supervisor->options->keep_secrets ? *word : buffer_text(&masked));
    }

    bool cut = line.length > QUOTED_BYTES;

    text_shorten(&line, QUOTED_BYTES);
    journal_action(supervisor, &(struct deed){"exec", "halter exec"},
                   "Process %d was started by %s, with `halter exec`:%s%s", exec->spawn.pid,
                   exec->by, buffer_text(&line), cut ? "..." : "");
}

static void release(struct exec *exec)
{
    uint64_t timeout = exec->order.terms.timeout_usec;

    exec->phase = EXEC_RUNNING;
    timer_set(exec->timer, timeout == UNLIMITED ? USEC_NEVER : exec->origin_usec + timeout);
    spawn_release(&exec->spawn, &exec->supervisor->deny.filter);
    /* A trace shows it, and a line for each would bury the actions that matter. */
    if (!exec->supervisor->result.traced)
        record_start(exec);
}

static int await_tracer(struct exec *exec, struct error *error)
{
    struct supervisor *supervisor = exec->supervisor;
    int r =
        supervisor->trace ? trace_client_add_soon(supervisor->trace, exec->spawn.pidfd) : -ENOTCONN;

    if (r == 0) {
        exec->ticket = ++supervisor->execs.asked;
        timer_set_in(exec->timer, TRACER_TIMEOUT_USEC);
        return 0;
    }
    if (r != -ENOTCONN)
        return error_system(error, r, "cannot have the command traced");
    if (supervisor->trace && (needs_tracer(supervisor) || trace_client_is_fed(supervisor->trace)))
        return error_set(error, r,
                         "the tracer has gone away, so a new command would be outside the job's "
                         "trace and rules; try again once a tracer runs");
    return 0;
}

void execs_take_tracer_answer(struct supervisor *supervisor, const char *refusal)
{
    uint64_t ticket = ++supervisor->execs.answered;
    struct exec *exec = supervisor->execs.first;

    while (exec && (exec->ticket != ticket || exec->phase != EXEC_HELD))
        exec = exec->next;
    if (exec && refusal)
        exec_end(exec, VERDICT_ERROR, NULL, "cannot have the command traced: %s", refusal);
    else if (exec)
        release(exec);
}

int exec_start(struct exec *exec, int order_fd, struct error *error)
{
    struct supervisor *supervisor = exec->supervisor;
    cleanup_close int master = -1;
    int r = check_job(supervisor, error);

    if (r == 0)
        r = exec_order_read(order_fd, &exec->order, error);
    if (r == 0 && exec_wants_terminal(&exec->order.terms) && (master = open_terminal(exec)) < 0)
        r = error_system(error, master, "cannot make a terminal for the command");
    if (r == 0)
        r = fork_command(exec, error);
    if (r < 0)
        return r;
    r = exec_watch(exec);
    if (r >= 0)
        r = loop_add_fd(supervisor->loop, &exec->spawn_source, exec->spawn.channel_fd, EPOLLIN,
                        on_spawn_outcome, exec);
    r = r < 0 ? error_system(error, r, "cannot watch the command") : await_tracer(exec, error);
    if (r < 0)
        return r;
    exec->phase = EXEC_HELD;
    exec_say(exec, json_pack("{sb}", "started", true), master);
    if (!exec->ticket)
        release(exec);
    return 0;
}

bool execs_are_starting(const struct supervisor *supervisor, pid_t pid)
{
    for (const struct exec *exec = supervisor->execs.first; exec; exec = exec->next)
        if (exec->spawn.pid == pid && exec->spawn.channel_fd >= 0)
            return true;
    return false;
}
