/* witness [WORD...]: says "ran" and the start of each word. Copies stand in for git. */
#include "program.h"

int main(int argc, char **argv)
{
    printf("ran");
    for (int at = 1; at < argc; at++)
        printf(" %.40s", argv[at]);
    printf("\n");
    return EXIT_SUCCESS;
}
