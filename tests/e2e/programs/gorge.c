/*
 * gorge [-c CHILDREN] [-w WAIT_MS] [-i] [-H] FILE
 *
 * Each child waits, with -i also for its input to end, then touches memory as fast as it can, with
 * -H in huge pages. FILE keeps how many bytes they have reached together, as 8 bytes, so that a
 * kill does not take the figure along. They stop at 2 GiB, in case halter fails to stop them.
 */
#include "program.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MOST (2048 * MIB)
#define PAGE 4096
#define HUGE_PAGE (2 * MIB)

static void *map(size_t bytes, int flags, int fd)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);

    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}

static void gorge(_Atomic uint64_t *reached, bool huge)
{
    char *memory = map(MOST + HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    memory += -(uintptr_t)memory % HUGE_PAGE;
    madvise(memory, MOST, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    for (volatile char *at = memory; *reached < MOST; at += PAGE) {
        *at = 1;
        *reached += PAGE;
    }
}

int main(int argc, char **argv)
{
    long children = 1;
    long wait_msec = 0;
    bool huge = false;
    bool awaits_input = false;

    for (int option; (option = getopt(argc, argv, "c:w:iH")) != -1;) {
        if (option == 'c')
            children = number(optarg);
        else if (option == 'w')
            wait_msec = number(optarg);
        else if (option == 'i')
            awaits_input = true;
        else if (option == 'H')
            huge = true;
        else
            return EXIT_FAILURE;
    }

    int fd = (int)must(open(argv[optind], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), "open");

    must(ftruncate(fd, sizeof(uint64_t)), "ftruncate");

    _Atomic uint64_t *reached = map(sizeof(*reached), MAP_SHARED, fd);

    for (long i = 0; i < children; i++) {
        if (must(fork(), "fork") == 0) {
            usleep(wait_msec * 1000);
            while (awaits_input && getchar() != EOF)
                continue;
            gorge(reached, huge);
            return EXIT_SUCCESS;
        }
    }
    while (wait(NULL) > 0)
        continue;
    return EXIT_SUCCESS;
}
