/* Locking, measuring and removing the cache's folders. */
#include <sys/file.h>
#include <sys/stat.h>

#include "image/internal.h"
#include "util/file.h"
#include "util/text.h"

#define BLOCK_BYTES 512

int folder_lock(int dir_fd, const char *name, int operation)
{
    for (;;) {
        cleanup_close int fd =
            openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat held, named;

        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) < 0 || fstat(fd, &held) < 0 ||
            fstatat(dir_fd, name, &named, AT_SYMLINK_NOFOLLOW) < 0)
            return negative_errno();
        if (held.st_ino == named.st_ino)
            return fd_take(&fd);
    }
}

static int open_inner(int dir_fd, const char *name)
{
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the image, which umoci has held to PATH_MAX.
int folder_empty(int dir_fd)
{
    cleanup_closedir DIR *dir = directory_list(dir_fd);
    int r = dir ? 0 : negative_errno();

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (word_listed(". ..", entry->d_name) || unlinkat(dir_fd, entry->d_name, 0) == 0)
            continue;
        if (errno == EISDIR)
            (void)!fchmodat(dir_fd, entry->d_name, S_IRWXU, 0);

        cleanup_close int fd = open_inner(dir_fd, entry->d_name);

        if (fd < 0 || folder_empty(fd) < 0 || unlinkat(dir_fd, entry->d_name, AT_REMOVEDIR) < 0)
            r = negative_errno();
    }
    return r;
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
uint64_t folder_measure(int dir_fd)
{
    cleanup_closedir DIR *dir = directory_list(dir_fd);
    struct stat status;
    uint64_t bytes = 0;

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (word_listed(". ..", entry->d_name) ||
            fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        cleanup_close int fd = S_ISDIR(status.st_mode) ? open_inner(dir_fd, entry->d_name) : -1;

        bytes += (uint64_t)status.st_blocks * BLOCK_BYTES / (fd < 0 ? MAX(status.st_nlink, 1) : 1);
        bytes += fd < 0 ? 0 : folder_measure(fd);
    }
    return bytes;
}
