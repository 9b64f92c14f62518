/*
 * Bringing a command in. Only the children of a process can be in the PID namespace that it joins,
 * so a go-between joins, forks the command as its own sibling, and exits.
 */
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sandbox/internal.h"
#include "util/file.h"

static int join(const struct sandbox *sandbox, const int *fds, struct error *error)
{
    int namespaces = sandbox_namespaces(sandbox);
    const char *folder = sandbox->request.layout->staged ? "/" : sandbox->request.layout->folder;
    struct stat run;

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fds[fd] >= 0 && dup2(fds[fd], fd) < 0)
            return error_errno(error, "cannot connect the command's streams");
    if (namespaces & CLONE_NEWUSER && setns(sandbox->init_pidfd, CLONE_NEWUSER) < 0)
        return error_errno(error, "cannot join its user namespace");

    int r = streams_secure(sandbox, error);

    if (r < 0)
        return r;
    if (setns(sandbox->init_pidfd, namespaces & ~CLONE_NEWUSER) < 0)
        return error_errno(error, "cannot join its namespaces");
    /* Joining leads to the root of the namespace, which from a chroot is not the one we built on.
     */
    if (stat("/run", &run) < 0 || run.st_dev != sandbox->shared->run_device)
        return error_set(error, -ENOTSUP, "it cannot be made in a chroot; run halter outside");
    if (chdir(folder) < 0)
        return error_errno(error, "cannot enter the working folder %s", folder);
    streams_hand_over(sandbox);
    return 0;
}

static pid_t fork_sibling(struct sandbox_entry *entry)
{
    struct clone_args arguments = {.flags = CLONE_PARENT | CLONE_INTO_CGROUP,
                                   .cgroup = (unsigned)entry->cgroup_fd};
    long pid = entry->cgroup_fd < 0 ? -1 : syscall(SYS_clone3, &arguments, sizeof(arguments));

    entry->in_cgroup = pid >= 0;
    return (pid_t)(pid >= 0 ? pid
                            : syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL));
}

static pid_t go_between(const struct sandbox *sandbox, struct sandbox_entry *entry,
                        struct error *error)
{
    int r = join(sandbox, entry->fds, error);

    if (r < 0)
        return r;
    entry->rules_fd = landlock_make_rules(sandbox, entry->own_session);
    if (entry->rules_fd < 0 && entry->rules_fd != -ENODATA)
        return error_system(error, entry->rules_fd, "cannot make its Landlock rules");

    pid_t pid = fork_sibling(entry);
    return pid < 0 ? error_errno(error, "cannot start a process in it") : pid;
}

pid_t sandbox_fork(struct sandbox *sandbox, struct sandbox_entry *entry, struct error *error)
{
    struct shared *shared = sandbox->shared;

    shared->forked = error_set(&shared->fork_error, -ECHILD, "a helper process was killed");

    /*
     * It borrows our memory, as a copy would cost as much again as the command's. It may use the
     * heap as a thread would, and only the command, which has a copy, returns from here.
     */
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();

    if (pid < 0)
        return error_errno(error, "cannot start the command");
    if (pid == 0) {
        pid_t command = go_between(sandbox, entry, &shared->fork_error);

        if (command == 0)
            return 0;
        shared->forked = command;
        _exit(EXIT_SUCCESS);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (shared->forked > 0)
        return shared->forked;
    *error = shared->fork_error;
    return error_wrap(error, shared->forked, "--sandbox");
}

int sandbox_confine(const struct sandbox *sandbox, const struct sandbox_entry *entry)
{
    /* Its root is the cgroup that we are in by now. */
    int r = unshare(CLONE_NEWCGROUP) < 0
                ? negative_errno()
                : identity_assume(sandbox->identity, sandbox->user_namespace_fd);

    if (r == 0)
        r = landlock_apply(entry->rules_fd);
    /* Without the flag, older kernels slow the job down to guard it against itself. */
    if (r == 0 && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                          syscalls_choose_filter(sandbox)) < 0)
        r = negative_errno();
    return r;
}
