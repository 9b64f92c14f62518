#include "job/spawn.h"

#include <limits.h>
#include <linux/sched.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "job/exec/leader.h"
#include "util/file.h"
#include "util/mark.h"
#include "util/message.h"
#include "util/program.h"
#include "util/text.h"

enum step {
    STEP_JOIN,
    STEP_DESCRIPTORS,
    STEP_SANDBOX,
    STEP_RELEASE,
    STEP_TERMINAL,
    STEP_FILTER,
    STEP_LIMIT,
    STEP_USER,
    STEP_CHDIR,
    STEP_FOLDER,
    STEP_FIND,
    STEP_EXEC
};

struct failure {
    enum step step;
    int code;
};

/*
 * The child may come from a bare clone3, which the C library knows nothing of, in a process that
 * has threads. So it takes no lock: all that it needs from the heap is made beforehand, and it
 * changes its ids by bare system calls, since the library's would wait for threads that are not
 * there.
 */
struct child {
    const struct plan *plan;
    const struct cgroup *cgroup;
    const struct spawn_request *request;
    char **shell_command; /* "/bin/sh", a slot for the script, then the arguments */
    int channel_fd;
    struct sandbox_entry entry;
};

static void check(const struct child *child, enum step step, int r)
{
    if (r >= 0)
        return;
    message_send(child->channel_fd, &(struct failure){step, r}, sizeof(struct failure), -1);
    _exit(EXIT_ERROR);
}

static int connect_descriptors(const struct child *child)
{
    const int *fds = child->request->fds;

    for (int i = 0; i < 3; i++)
        if (fds[i] >= 0 && dup2(fds[i], i) < 0)
            return negative_errno();
    return 0;
}

unsigned spawn_resource(enum limit limit)
{
    if (limit == LIMIT_FILES)
        return RLIMIT_NOFILE;
    return limit == LIMIT_FILE_SIZE ? RLIMIT_FSIZE : RLIMIT_AS;
}

/* A lower hard limit that is already in force stays, and holds the job to less. */
static int set_rlimits(const uint64_t *limits)
{
    for (enum limit limit = LIMIT_FILES; limits && limit <= LIMIT_ADDRESS_SPACE; limit++) {
        struct rlimit value;

        if (limits[limit] == UNLIMITED)
            continue;
        if (getrlimit(spawn_resource(limit), &value) < 0)
            return negative_errno();
        value.rlim_cur = value.rlim_max = MIN(limits[limit], value.rlim_max);
        if (setrlimit(spawn_resource(limit), &value) < 0)
            return negative_errno();
    }
    return 0;
}

static void restore_signals(const struct child *child)
{
    sigset_t mask = child->plan->signal_mask;

    if (child->request->default_signals) {
        sigemptyset(&mask);
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
    } else if (child->plan->child_signal_ignored) {
        signal(SIGCHLD, SIG_IGN);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static _Noreturn void execute(const struct child *child)
{
    const struct plan *plan = child->plan;
    const struct spawn_request *request = child->request;
    char path[PATH_MAX];

    if (!request->sandbox && plan->options->chdir && chdir(plan->options->chdir) < 0)
        check(child, STEP_CHDIR, negative_errno());
    if (request->folder && chdir(request->folder) < 0)
        check(child, STEP_FOLDER, negative_errno());
    /* execvp would try each folder in turn, and so begin the trace with execs that are ours. */
    check(child, STEP_FIND, program_find(request->command[0], request->search_path, path));
    restore_signals(child);
    if (request->kept_fd > 0)
        fcntl(request->kept_fd, F_SETFD, 0);
    execve(path, request->command, request->environment);

    int r = negative_errno();

    child->shell_command[1] = path;
    if (r == -ENOEXEC && file_is_text(path))
        execve(child->shell_command[0], child->shell_command, request->environment);
    check(child, r == -ENOENT && access(path, F_OK) < 0 ? STEP_FIND : STEP_EXEC, r);
    _exit(EXIT_ERROR);
}

static _Noreturn void run_child(const struct child *child)
{
    const struct sandbox *sandbox = child->request->sandbox;
    struct filter filter;

    /* The supervisor may have raised its priority, and its limit on files, by now. */
    setpriority(PRIO_PROCESS, 0, child->plan->niceness);
    if (child->request->mark)
        mark_take(child->request->mark);
    check(child, STEP_JOIN, cgroup_join(child->cgroup, child->entry.in_cgroup));
    if (sandbox)
        check(child, STEP_SANDBOX, sandbox_confine(sandbox, &child->entry));
    else
        check(child, STEP_DESCRIPTORS, connect_descriptors(child));
    if (TEMP_FAILURE_RETRY(read(child->channel_fd, &filter, sizeof(filter))) != sizeof(filter))
        check(child, STEP_RELEASE, -ECONNRESET);

    if (child->request->own_session)
        setsid();
    if (child->request->own_terminal)
        check(child, STEP_TERMINAL, leader_fork());
    if (filter.length > 0)
        check(child, STEP_FILTER, filter_install(&filter, child->channel_fd));
    setrlimit(RLIMIT_NOFILE, &child->plan->open_files);
    check(child, STEP_LIMIT, set_rlimits(child->request->limits));
    if (!sandbox)
        check(child, STEP_USER, user_become(&child->plan->user));
    /* For when all of halter is killed at once. A change of user clears it, so it comes after. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execute(child);
}

/* Being born in the cgroup saves a move, which can stall for 20 ms. Docker forbids clone3. */
static pid_t fork_into_cgroup(struct child *child, struct error *error)
{
    int cgroup_fd = cgroup_clone_fd(child->cgroup);

    child->entry = (struct sandbox_entry){.fds = child->request->fds,
                                          .cgroup_fd = cgroup_fd,
                                          .own_session = child->request->own_session};
    if (child->request->sandbox)
        return sandbox_fork(child->request->sandbox, &child->entry, error);

    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)cgroup_fd};
    pid_t pid = cgroup_fd < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

    child->entry.in_cgroup = pid >= 0;
    pid = pid >= 0 ? pid : fork();
    return pid < 0 ? error_errno(error, "cannot start the command") : pid;
}

static char **make_shell_command(char *const *command)
{
    size_t words = 1;

    while (command[words])
        words++;

    char **shell_command = calloc(words + 2, sizeof(char *));
    if (shell_command) {
        shell_command[0] = "/bin/sh";
        memcpy(shell_command + 2, command + 1, (words - 1) * sizeof(char *));
    }
    return shell_command;
}

int spawn_start(struct spawn *spawn, const struct plan *plan, const struct cgroup *cgroup,
                const struct spawn_request *request, struct error *error)
{
    cleanup_free char **shell_command = make_shell_command(request->command);
    int channel[2];
    int r = shell_command ? message_pair(channel) : -ENOMEM;

    if (r < 0)
        return error_system(error, r, "cannot start the command");

    cleanup_close int child_fd = channel[1];
    struct child child = {
        .plan = plan,
        .cgroup = cgroup,
        .request = request,
        .shell_command = shell_command,
        .channel_fd = child_fd,
    };

    spawn->request = *request;
    spawn->channel_fd = channel[0];

    pid_t pid = fork_into_cgroup(&child, error);
    if (pid < 0)
        return pid;
    if (pid == 0) {
        close(spawn->channel_fd);
        run_child(&child);
    }
    spawn->pid = pid;
    spawn->pidfd = pidfd_open(pid, 0);
    return spawn->pidfd < 0 ? error_errno(error, "cannot get a pidfd for the command") : 0;
}

void spawn_release(const struct spawn *spawn, const struct filter *filter)
{
    /* The child then reports the failure, instead of waiting for ever. */
    if (message_send(spawn->channel_fd, filter, sizeof(*filter), -1) < 0)
        shutdown(spawn->channel_fd, SHUT_WR);
}

int spawn_take_listener(const struct spawn *spawn)
{
    int fd = -1;
    char byte;

    /* It is the one message of a single byte. */
    if (recv(spawn->channel_fd, &byte, 1, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) == 1)
        message_receive(spawn->channel_fd, &byte, 1, &fd);
    return fd;
}

int spawn_explain_exec(const struct plan *plan, const char *name, const char *search_path,
                       bool found, int code, struct error *error)
{
    if (code != -ENOENT)
        error_format(error, code, "cannot run '%s'", name);
    else
        error_format(error, 0, "cannot run '%s': %s", name,
                     found ? "its interpreter was not found" : "command not found");
    if (!found && code == -ENOENT)
        sandboxing_explain_absence(plan, name, search_path, error);
    return code == -ENOENT || code == -ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

int spawn_outcome(struct spawn *spawn, const struct plan *plan, struct error *error)
{
    /* A child that failed at once leaves its listener unread, ahead of its failure. */
    fd_close(&(int){spawn_take_listener(spawn)});

    struct failure failure;
    ssize_t length = message_receive(spawn->channel_fd, &failure, sizeof(failure), NULL);

    fd_close(&spawn->channel_fd);
    if (length != sizeof(failure))
        return 0;

    static const char *const operations[] = {
        [STEP_JOIN] = "cannot move the command into its cgroup",
        [STEP_DESCRIPTORS] = "cannot connect the command's output",
        [STEP_SANDBOX] = "--sandbox: cannot confine the command",
        [STEP_RELEASE] = "cannot tell the command to start",
        [STEP_TERMINAL] = "cannot give the command its terminal",
        [STEP_FILTER] = "cannot set up the seccomp filter",
        [STEP_LIMIT] = "cannot set the command's resource limits",
        [STEP_USER] = "--user: cannot change the user",
    };

    if (failure.step < STEP_CHDIR)
        error_format(error, failure.code, "%s", operations[failure.step]);
    else if (failure.step <= STEP_FOLDER)
        error_format(error, failure.code, "--chdir: cannot enter '%s'",
                     failure.step == STEP_CHDIR ? plan->options->chdir : spawn->request.folder);
    else
        return spawn_explain_exec(plan, spawn->request.command[0], spawn->request.search_path,
                                  failure.step == STEP_EXEC, failure.code, error);
    return EXIT_ERROR;
}
