/* disk read|write FILE MIB: real block IO at about 30 MiB a second, slow enough to be sampled. */
#include "program.h"

#include <fcntl.h>

int main(int argc, char **argv)
{
    static _Alignas(4096) char block[MIB];

    if (argc != 4)
        errx(EXIT_FAILURE, "usage: disk read|write FILE MIB");
    bool reading = same(argv[1], "read");
    int fd =
        (int)must(open(argv[2], reading ? O_RDONLY | O_DIRECT : O_WRONLY | O_CREAT, 0644), argv[2]);

    for (long left = number(argv[3]); left > 0; left--) {
        if (reading) {
            must(read(fd, block, sizeof(block)), "read");
        } else {
            must(write(fd, block, sizeof(block)), "write");
            must(fdatasync(fd), "fdatasync");
        }
        usleep(30000);
    }
    return EXIT_SUCCESS;
}
