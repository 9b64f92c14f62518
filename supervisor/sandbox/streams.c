/* The descriptors that a command inherits lead to the host's own mounts, past every wall. */
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <termios.h>

#include "sandbox/internal.h"
#include "util/file.h"
#include "util/text.h"

/* Through /proc/self/fd/0 the job could change a file that it was only given to read. */
static void reopen_read_only(int fd)
{
    struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY};
    char link[32], path[PATH_MAX];

    text_format(link, sizeof(link), "/proc/self/fd/%d", fd);
    /* Only a mount of a namespace of our own can be copied. */
    if (!link_read(AT_FDCWD, link, path) || unshare(CLONE_NEWNS) < 0)
        return;

    cleanup_close int tree_fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (tree_fd < 0 || !fd_same_file(tree_fd, fd) ||
        mount_setattr(tree_fd, "", AT_EMPTY_PATH, &sealed, sizeof(sealed)) < 0)
        return;
    text_format(link, sizeof(link), "/proc/self/fd/%d", tree_fd);

    cleanup_close int copy_fd = open(link, O_RDONLY | O_CLOEXEC);

    if (copy_fd >= 0 && lseek(copy_fd, lseek(fd, 0, SEEK_CUR), SEEK_SET) >= 0)
        dup2(copy_fd, fd);
}

/* Or a job under another id could not open /dev/stdout. Only its holders can reach such a pipe. */
static void share_pipe(const struct sandbox *sandbox, int fd)
{
    struct statfs file_system;

    if (sandbox->identity->privileged && fstatfs(fd, &file_system) == 0 &&
        file_system.f_type == PIPEFS_MAGIC)
        fchmod(fd, 0666);
}

/* A pipe is kept for make's job server and a shell's <(...). Anything else may be a leak. */
static int close_strays(const struct sandbox *sandbox)
{
    cleanup_closedir DIR *dir = opendir("/proc/self/fd");
    struct stat status;
    uint64_t fd;

    for (const struct dirent *entry; dir && (errno = 0, entry = readdir(dir));) {
        if (text_to_number(entry->d_name, &fd) < 0 || fcntl((int)fd, F_GETFD) > 0)
            continue;
        if (fstat((int)fd, &status) == 0 && S_ISFIFO(status.st_mode))
            share_pipe(sandbox, (int)fd);
        else if (fd > STDERR_FILENO && fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
            break;
    }
    return errno ? close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) : 0;
}

int streams_secure(const struct sandbox *sandbox, struct error *error)
{
    struct stat status;

    if (close_strays(sandbox) < 0)
        return error_errno(error, "cannot close the caller's descriptors");
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode))
            return error_set(error, -EISDIR,
                             "a standard stream is a folder, which would lead out of it");
        if (S_ISREG(status.st_mode) && status.st_nlink > 0 &&
            (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
            reopen_read_only(fd);
    }
    return 0;
}

/* Root's terminal cannot be opened again by its name, as /dev/stderr would; /dev/tty can. */
void streams_hand_over(const struct sandbox *sandbox)
{
    cleanup_close int terminal_fd =
        sandbox->identity->privileged ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1;

    for (int fd = 0; terminal_fd >= 0 && fd <= STDERR_FILENO; fd++)
        if (tcgetsid(fd) >= 0)
            dup2(terminal_fd, fd);
}
