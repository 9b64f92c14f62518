/* Says "ready", then names each signal that it gets. SIGUSR2 ends it, after any others pending. */
#include "program.h"

#include <signal.h>
#include <sys/ioctl.h>

int main(void)
{
    static const int reported[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH};
    static const struct timespec at_once = {0};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < sizeof(reported) / sizeof(*reported); i++)
        sigaddset(&set, reported[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    say("ready");

    for (bool ending = false;;) {
        struct winsize size;
        int got = sigtimedwait(&set, NULL, ending ? &at_once : NULL);
        if (got < 0 && ending)
            return EXIT_SUCCESS;
        if (got == SIGUSR2)
            ending = true;
        else if (got == SIGWINCH && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
            dprintf(STDOUT_FILENO, "SIGWINCH %dx%d\n", size.ws_col, size.ws_row);
        else if (got > 0)
            dprintf(STDOUT_FILENO, "SIG%s\n", sigabbrev_np(got));
    }
}
