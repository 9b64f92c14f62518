/*
 * forks sleepers N   forks up to N idle children, and says how many it got
 * forks loop N       every process keeps forking, and children come and go, with N alive at most
 * forks hop 0        forks and exits over and over, so that any list of its pids is stale
 *
 * The last two ignore SIGTERM, and end by themselves in case halter fails to end them.
 */
#include "program.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#define LIFETIME_SECONDS 60
#define ROUNDS_FOR_A_CHILD 10

static time_t now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void sleepers(long wanted)
{
    long made = 0;
    for (pid_t child; made < wanted && (child = fork()) >= 0; made++) {
        if (child == 0)
            idle();
    }
    dprintf(STDOUT_FILENO, "%ld\n", made);
    idle();
}

static void loop(long most, time_t end)
{
    atomic_long *alive =
        mmap(NULL, sizeof(*alive), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (alive == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");

    for (long rounds = -1; rounds != 0 && now_seconds() < end; rounds--) {
        pid_t child = atomic_fetch_add(alive, 1) < most ? fork() : -1;
        if (child < 0)
            atomic_fetch_sub(alive, 1);
        if (child == 0)
            rounds = ROUNDS_FOR_A_CHILD;
        usleep(100000);
    }
    atomic_fetch_sub(alive, 1);
}

static void hop(time_t end)
{
    while (now_seconds() < end && fork() <= 0) {
        setsid();
        usleep(2000);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: forks sleepers|loop|hop N");
    if (same(argv[1], "sleepers"))
        sleepers(number(argv[2]));

    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGCHLD, SIG_IGN);
    if (same(argv[1], "loop"))
        loop(number(argv[2]), now_seconds() + LIFETIME_SECONDS);
    else
        hop(now_seconds() + LIFETIME_SECONDS);
    return EXIT_SUCCESS;
}
