/*
 * A process that waits in a cgroup which adopted processes came from, so that systemd does not
 * take their unit for ended, and there is still a place to put them back.
 */
#include "job/adoption/adoption.h"

#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/title.h"

static _Noreturn void hold_place(const struct plan *plan, int supervisor_pidfd)
{
    sigset_t none;

    prctl(PR_SET_NAME, "halter");
    title_set("halter: placeholder %s", plan->id);
    dup2(supervisor_pidfd, STDIN_FILENO);
    fd_silence(STDOUT_FILENO);
    fd_silence(STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    setsid();
    /* The unit's manager must be able to stop it like any other of the unit's processes. */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    fd_wait_readable(STDIN_FILENO, USEC_NEVER);
    /* The supervisor has died. Its keeper will be at this already, unless that has died too. */
    job_recover(&plan->store, plan->id, NULL);
    _exit(EXIT_SUCCESS);
}

pid_t placeholder_start(void *userdata)
{
    struct supervisor *supervisor = userdata;

    /* By then we have threads. Whatever is moved so late was born in a cgroup that has one. */
    if (supervisor->origin_usec)
        return 0;

    cleanup_close int own_pidfd = pidfd_open(getpid(), 0);
    struct pids *placeholders = &supervisor->adoption->placeholders;

    if (own_pidfd < 0 || array_reserve(&placeholders->items, &placeholders->capacity,
                                       placeholders->count + 1, sizeof(pid_t)) < 0)
        return negative_errno();

    pid_t pid = fork();

    if (pid == 0)
        hold_place(supervisor->plan, own_pidfd);
    if (pid < 0)
        return negative_errno();
    pids_add(placeholders, pid);
    return pid;
}

void placeholders_end(struct supervisor *supervisor)
{
    struct pids *placeholders = &supervisor->adoption->placeholders;

    /* They are our children and have not been reaped, so these pids are theirs. */
    for (size_t i = 0; i < placeholders->count; i++) {
        kill(placeholders->items[i], SIGKILL);
        waitpid(placeholders->items[i], NULL, 0);
    }
    pids_free(placeholders);
}
