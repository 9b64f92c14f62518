#include <fcntl.h>

#include "cli/cli.h"
#include "job/job.h"
#include "util/title.h"

/*
 * A closed standard descriptor would be given to the first file that we open, and get our
 * messages. The stand-in closes on exec, so a job still finds it closed.
 */
static void fill_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    fd_close(&fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();

    char **words = title_init(argc, argv);
    return words ? cli_main(words + 1) : EXIT_ERROR;
}
