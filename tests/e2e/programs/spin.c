/* spin MILLISECONDS: uses that much CPU time, however long it takes to get it. */
#include "program.h"

#include <time.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_FAILURE, "usage: spin MILLISECONDS");
    clock_t end = clock() + number(argv[1]) * (CLOCKS_PER_SEC / 1000);
    while (clock() < end) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
    return EXIT_SUCCESS;
}
