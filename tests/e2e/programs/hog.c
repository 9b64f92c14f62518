/*
 * hog [-r RESERVED_MIB] [-f FORKS] [-p PAUSE_MS] [-s SECONDS] MIB
 *
 * Touches MIB of memory, pausing after each, forks idle copies, says "ready" and holds on for
 * SECONDS. Holding is the default, as a sampler can only catch what is still there.
 */
#include "program.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static volatile char *reserve(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}

int main(int argc, char **argv)
{
    long reserved_mib = 0;
    long forks = 0;
    long pause_msec = 0;
    long hold_seconds = 60;

    for (int option; (option = getopt(argc, argv, "r:f:p:s:")) != -1;) {
        if (option == 'r')
            reserved_mib = number(optarg);
        else if (option == 'f')
            forks = number(optarg);
        else if (option == 'p')
            pause_msec = number(optarg);
        else if (option == 's')
            hold_seconds = number(optarg);
        else
            return EXIT_FAILURE;
    }

    size_t bytes = number(argv[optind]) * MIB;
    volatile char *memory = reserve(bytes + reserved_mib * MIB);
    for (size_t at = 0; at < bytes; at += 4096) {
        memory[at] = 1;
        if (pause_msec && at % MIB == 0)
            usleep(pause_msec * 1000);
    }
    for (long i = 0; i < forks; i++) {
        if (must(fork(), "fork") == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            idle();
        }
    }
    say("ready");
    sleep(hold_seconds);
    return EXIT_SUCCESS;
}
