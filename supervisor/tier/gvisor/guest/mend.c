/*
 * Debian 12's gVisor answers EINVAL to a stat with AT_NO_AUTOMOUNT, which `ls` and `stat` have
 * passed since coreutils 9.1. This is preloaded, on such a gVisor only, to leave the flag out.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>

/* The image's own C library has it, whichever that is. */
long syscall(long number, ...);

int statx(int dir_fd, const char *path, int flags, unsigned mask, void *status);
int fstatat(int dir_fd, const char *path, void *status, int flags);
int fstatat64(int dir_fd, const char *path, void *status, int flags);

int statx(int dir_fd, const char *path, int flags, unsigned mask, void *status)
{
    return (int)syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

int fstatat(int dir_fd, const char *path, void *status, int flags)
{
    return (int)syscall(SYS_newfstatat, dir_fd, path, status, flags & ~AT_NO_AUTOMOUNT);
}

int fstatat64(int dir_fd, const char *path, void *status, int flags)
{
    return fstatat(dir_fd, path, status, flags);
}
