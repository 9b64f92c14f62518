/*
 * storm interrupt|restart COUNT PATH [ARGUMENT...]
 *
 * Runs PATH COUNT times, each child under a hail of signals, and says how many exited with 0.
 * With `interrupt` the handler lacks SA_RESTART, so an exec that a signal can interrupt fails with
 * EINTR. The signal is SIGURG, which is ignored once the exec has reset the handler.
 */
#include "program.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static void interrupt(int number)
{
    (void)number;
}

static bool run_once(char **command)
{
    int status = 0;
    pid_t child = (pid_t)must(fork(), "fork");

    if (child == 0) {
        execv(command[0], command);
        err(EXIT_FAILURE, "%s", command[0]);
    }
    while (must(waitpid(child, &status, WNOHANG), "waitpid") == 0) {
        kill(child, SIGURG);
        usleep(20);
    }
    return status == 0;
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_handler = interrupt};
    long succeeded = 0;

    if (argc < 4)
        errx(EXIT_FAILURE, "usage: storm interrupt|restart COUNT PATH [ARGUMENT...]");
    action.sa_flags = same(argv[1], "restart") ? SA_RESTART : 0;
    must(sigaction(SIGURG, &action, NULL), "sigaction");
    must(prctl(PR_SET_TIMERSLACK, 1), "prctl");
    for (long left = number(argv[2]); left > 0; left--)
        succeeded += run_once(argv + 3);
    dprintf(STDOUT_FILENO, "%ld\n", succeeded);
    return EXIT_SUCCESS;
}
