/*
 * hold threads|headless|files N: starts that many idle threads or opens that many files, and holds
 * on. With headless, the first thread then exits.
 */
#include "program.h"

#include <fcntl.h>
#include <pthread.h>

#define LIFETIME_SECONDS 60

static void *rest(void *unused)
{
    (void)unused;
    idle();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: hold threads|headless|files N");
    for (long left = number(argv[2]); left > 0; left--) {
        pthread_t thread;
        if (same(argv[1], "files"))
            must(open("/dev/null", O_RDONLY), "open");
        else if (pthread_create(&thread, NULL, rest, NULL) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    say("ready");
    if (same(argv[1], "headless")) {
        alarm(LIFETIME_SECONDS);
        pthread_exit(NULL);
    }
    sleep(LIFETIME_SECONDS);
    return EXIT_SUCCESS;
}
