#include "job/exec/leader.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "job/job.h"

static _Noreturn void end_like(int status)
{
    sigset_t fatal;

    /* The SIGHUP of our exit goes to the foreground. */
    tcsetpgrp(STDIN_FILENO, getpid());
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    kill(getpid(), WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    _exit(EXIT_ERROR);
}

static void follow(pid_t command)
{
    int status;

    if (waitpid(command, &status, WNOHANG | WUNTRACED) != command)
        return;
    if (!WIFSTOPPED(status))
        end_like(status);
    /* That is how halter pauses a job that has no freezer. */
    if (WSTOPSIG(status) == SIGSTOP)
        return;
    kill(getpid(), SIGSTOP);
    kill(-command, SIGCONT);
}

static _Noreturn void lead(pid_t command)
{
    sigset_t all;

    /* Under the supervisor's name it would pass for one. */
    prctl(PR_SET_NAME, "halter-tty");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    closefrom(STDOUT_FILENO);
    sigfillset(&all);
    for (;;) {
        int number = sigwaitinfo(&all, NULL);

        if (number == SIGCHLD)
            follow(command);
        else if (number > 0 && number != SIGCONT)
            kill(command, number);
    }
}

int leader_fork(void)
{
    if (ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return negative_errno();

    /* fork() would take locks that another thread may have held when we were cloned. */
    pid_t command = (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);

    if (command > 0)
        lead(command);
    if (command < 0 || setpgid(0, 0) < 0 || tcsetpgrp(STDIN_FILENO, getpid()) < 0)
        return negative_errno();
    return 0;
}
