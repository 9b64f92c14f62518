#include <fcntl.h>

#include "cli/cli.h"
#include "job/job.h"
#include "tier/gvisor/gvisor.h"
#include "util/library.h"
#include "util/log.h"
#include "util/text.h"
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
    library_fail_with(EXIT_ERROR);

    char **words = title_init(argc, argv);
    if (words && argc > 1 && text_equal(words[1], GVISOR_DRIVER))
        return gvisor_drive(words + 2);
    if (!words)
        log_error("out of memory");
    return words ? cli_main(words + 1) : EXIT_ERROR;
}
