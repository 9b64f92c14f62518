#include "util/file.h"

#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "util/clock.h"
#include "util/text.h"

int fd_read_at_most(int fd, struct buffer *out, size_t most)
{
    enum {
        CHUNK_BYTES = 4096
    };

    buffer_clear(out);
    while (out->length <= most) {
        char *end = buffer_reserve(out, CHUNK_BYTES);
        if (!end)
            return -ENOMEM;
        *end = '\0';

        ssize_t length = TEMP_FAILURE_RETRY(read(fd, end, CHUNK_BYTES));
        if (length <= 0)
            return length < 0 ? negative_errno() : 0;
        out->length += (size_t)length;
    }
    return -EFBIG;
}

int fd_read_all(int fd, struct buffer *out)
{
    return fd_read_at_most(fd, out, SIZE_MAX);
}

int file_read_all(int dir_fd, const char *name, struct buffer *out)
{
    cleanup_close int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? negative_errno() : fd_read_all(fd, out);
}

int fd_read_text(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);

    text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? negative_errno() : 0;
}

int file_read_text(int dir_fd, const char *name, char *text, size_t size)
{
    cleanup_close int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

    text[0] = '\0';
    return fd < 0 ? negative_errno() : fd_read_text(fd, text, size);
}

int file_read_number(int dir_fd, const char *name, uint64_t *number)
{
    char text[64];
    int r = file_read_text(dir_fd, name, text, sizeof(text));

    if (r < 0)
        return r;
    text[strcspn(text, " \n")] = '\0';
    if (text_equal(text, "max")) {
        *number = UINT64_MAX;
        return 0;
    }
    return text_to_number(text, number);
}

int file_printf(int dir_fd, const char *name, const char *format, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof(text))
        return -ENOBUFS;

    cleanup_close int fd = openat(dir_fd, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, (size_t)length) < 0)
        return negative_errno();
    return 0;
}

int fd_write_all(int fd, const void *data, size_t length)
{
    const char *rest = data;

    while (length > 0) {
        ssize_t written = write(fd, rest, length);

        if (written >= 0) {
            rest += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return negative_errno();
        }
    }
    return 0;
}

int fd_from_buffer(const struct buffer *contents)
{
    if (contents->failed)
        return -ENOMEM;

    cleanup_close int fd = memfd_create("halter", MFD_CLOEXEC);
    int r = fd < 0 ? negative_errno() : fd_write_all(fd, contents->data, contents->length);

    if (r == 0 && lseek(fd, 0, SEEK_SET) < 0)
        r = negative_errno();
    return r < 0 ? r : fd_take(&fd);
}

int fd_wait_readable(int fd, uint64_t deadline_usec)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    int ready = (int)TEMP_FAILURE_RETRY(poll(&watched, 1, clock_msec_until(deadline_usec)));

    return ready < 0 ? negative_errno() : ready;
}

int fd_silence(int fd)
{
    cleanup_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null_fd < 0 || dup2(null_fd, fd) < 0)
        return negative_errno();
    return 0;
}

void fd_list_inherited(struct buffer *fds)
{
    cleanup_closedir DIR *dir = opendir("/proc/self/fd");

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        uint64_t fd;

        if (text_to_number(entry->d_name, &fd) == 0 && fd > STDERR_FILENO &&
            fcntl((int)fd, F_GETFD) == 0)
            buffer_add(fds, &(int){(int)fd}, sizeof(int));
    }
}

void fd_close_listed(struct buffer *fds)
{
    for (size_t i = 0; i < fds->length / sizeof(int); i++)
        close(((const int *)fds->data)[i]);
    buffer_free(fds);
}

void fd_raise_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

bool fd_is_cgroup(int fd)
{
    struct statfs file_system;

    return fstatfs(fd, &file_system) == 0 &&
           (file_system.f_type == CGROUP_SUPER_MAGIC || file_system.f_type == CGROUP2_SUPER_MAGIC);
}

static bool is_one_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool fd_same_file(int a_fd, int b_fd)
{
    struct stat a, b;

    return fstat(a_fd, &a) == 0 && fstat(b_fd, &b) == 0 && is_one_inode(&a, &b);
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && is_one_inode(&first, &second);
}

DIR *directory_list(int dir_fd)
{
    cleanup_close int copy = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = copy < 0 ? NULL : fdopendir(copy);

    if (dir)
        fd_take(&copy);
    return dir;
}

int directory_create(const char *path, mode_t mode)
{
    char partial[PATH_MAX];

    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return negative_errno();
    if (!text_format(partial, sizeof(partial), "%s/", path))
        return -ENAMETOOLONG;
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return negative_errno();
        *slash = '/';
    }
    return 0;
}

bool link_read(int dir_fd, const char *name, char target[PATH_MAX])
{
    ssize_t length = readlinkat(dir_fd, name, target, PATH_MAX - 1);

    target[MAX(length, 0)] = '\0';
    return length > 0;
}
