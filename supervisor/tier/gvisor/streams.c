/*
 * gVisor makes the descriptors that it is given non-blocking, for all who share them, and writes a
 * file from its start wherever it stood. So it gets its own: the same pipe or terminal opened
 * again, or else a pipe that a thread copies.
 */
#include <sys/stat.h>
#include <termios.h>

#include "tier/gvisor/internal.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

static void *run_copy(void *argument)
{
    struct copy *copy = argument;
    char block[65536];
    ssize_t length;

    do {
        fd_wait_readable(copy->from_fd, USEC_NEVER);
        length = read(copy->from_fd, block, sizeof(block));
    } while (length > 0 ? fd_write_all(copy->to_fd, block, (size_t)length) == 0
                        : length < 0 && errno == EAGAIN);
    close(copy->from_fd);
    close(copy->to_fd);
    return NULL;
}

static int start_copy(struct copy *copy, int fd)
{
    bool inward = fd == STDIN_FILENO;
    int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int ends[2];

    if (own_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    copy->from_fd = inward ? own_fd : ends[0];
    copy->to_fd = inward ? ends[1] : own_fd;

    int r = -pthread_create(&copy->thread, NULL, run_copy, copy);

    copy->runs = r == 0;
    return r < 0 ? r : ends[!inward];
}

static int open_again(int fd)
{
    char path[32] = "/dev/tty";

    if (tcgetsid(fd) < 0)
        text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, (isatty(fd) ? O_RDWR : fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK |
                          O_NOCTTY | O_CLOEXEC);
}

static int open_stream(struct streams *streams, int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return negative_errno();
    /* One pipe keeps the two in their order. */
    if (fd == STDERR_FILENO && streams->copies[STDOUT_FILENO].runs &&
        fd_same_file(STDOUT_FILENO, fd))
        return fcntl(streams->fds[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    if ((S_ISCHR(status.st_mode) && !isatty(fd)) ||
        (fd == STDIN_FILENO && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0))
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);

    int new_fd = S_ISFIFO(status.st_mode) || isatty(fd) ? open_again(fd) : -1;

    /* The guest's programs would take the flag for their own. */
    if (new_fd >= 0)
        fcntl(new_fd, F_SETFL, 0);
    return new_fd >= 0 ? new_fd : start_copy(&streams->copies[fd], fd);
}

int streams_open(struct streams *streams)
{
    *streams = (struct streams){.terminal = true};
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        streams->fds[fd] = open_stream(streams, fd);
        if (streams->fds[fd] < 0)
            return streams->fds[fd];
        /* gVisor knows a terminal only as all three. */
        streams->terminal &= isatty(streams->fds[fd]);
    }
    return 0;
}

void streams_let_go(struct streams *streams)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        fd_close(&streams->fds[fd]);
}

void streams_finish(struct streams *streams)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (streams->copies[fd].runs)
            pthread_join(streams->copies[fd].thread, NULL);
}
