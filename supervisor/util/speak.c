#include "util/speak.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "util/text.h"

#define REOPEN_FLAGS (O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Containers forbid pidfd_getfd. The link's own mode says whether the process may write there. */
static int reopen(pid_t pid)
{
    struct stat link;
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/fd/2", pid);
    return lstat(path, &link) < 0 || !(link.st_mode & S_IWUSR) ? -1 : open(path, REOPEN_FLAGS);
}

/* A job chooses what its descriptor is, and our write may have rights that its own would not. */
static bool takes_text(int fd)
{
    struct statfs file_system;
    struct stat status;

    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY || fstat(fd, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd);
    return fstatfs(fd, &file_system) == 0 &&
           (file_system.f_blocks > 0 || file_system.f_type == TMPFS_MAGIC);
}

int speak_open(pid_t pid, int pidfd)
{
    /* The very description, so that a file's offset moves on past our line. */
    cleanup_close int fd = pidfd_getfd(pidfd, STDERR_FILENO, 0);

    if (fd < 0 && errno != EBADF && errno != ESRCH)
        fd = reopen(pid);
    return fd >= 0 && takes_text(fd) ? fd_take(&fd) : -EBADF;
}

int speak_line(int fd, const char *line, size_t length)
{
    struct pollfd room = {.fd = fd, .events = POLLOUT};
    struct stat status;
    char path[32];

    if (fstat(fd, &status) < 0)
        return negative_errno();
    if (S_ISSOCK(status.st_mode))
        return send(fd, line, length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? negative_errno() : 0;

    /* O_NONBLOCK on the shared description would be the job's too, so we open our own. */
    text_format(path, sizeof(path), "/proc/self/fd/%d", fd);

    cleanup_close int own = S_ISREG(status.st_mode) ? -1 : open(path, REOPEN_FLAGS);

    if (own < 0 && (poll(&room, 1, 0) < 0 || room.revents != POLLOUT))
        return -EAGAIN;
    return write(own < 0 ? fd : own, line, length) < 0 ? negative_errno() : 0;
}
