/* elevate COMMAND...: what sudo does, given a setuid-root copy. */
#include "program.h"

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(EXIT_FAILURE, "usage: elevate COMMAND...");
    must(setresuid(0, 0, 0), "setresuid");
    execvp(argv[1], argv + 1);
    err(EXIT_FAILURE, "%s", argv[1]);
}
