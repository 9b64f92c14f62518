/*
 * ticking interrupt|restart MICROSECONDS COUNT PATH
 *
 * Opens PATH COUNT times under an interval timer, or with 0 under none. Says how many opens failed
 * with EINTR, how many signals came, and the microseconds that it took. With `interrupt` the
 * handler lacks SA_RESTART.
 */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static long now_usec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(EXIT_FAILURE, "usage: ticking interrupt|restart MICROSECONDS COUNT PATH");

    struct sigaction action = {.sa_handler = count_signal,
                               .sa_flags = same(argv[1], "restart") ? SA_RESTART : 0};
    struct timeval interval = {.tv_usec = number(argv[2])};
    long interrupted = 0, started = now_usec();

    must(sigaction(SIGALRM, &action, NULL), "sigaction");
    must(setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL), "setitimer");
    for (long left = number(argv[3]); left > 0; left--) {
        int fd = open(argv[4], O_RDONLY);

        if (fd < 0 && errno == EINTR)
            interrupted++;
        else
            close((int)must(fd, argv[4]));
    }
    must(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), "setitimer");
    dprintf(STDOUT_FILENO, "%ld %d %ld\n", interrupted, signals, now_usec() - started);
    return EXIT_SUCCESS;
}
