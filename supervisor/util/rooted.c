#include "util/rooted.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

int file_open_under(const char *root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = RESOLVE_IN_ROOT};
    cleanup_close int root_fd = root ? open(root, O_PATH | O_CLOEXEC) : -1;

    return root ? (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how))
                : open(path, flags | O_CLOEXEC);
}

/* The root of another mount namespace reads as "/", and a chroot's as the folder that it is. */
const char *path_under(const char *root, const char *path)
{
    char folder[PATH_MAX];
    const char *below =
        root ? path_within(path, link_read(AT_FDCWD, root, folder) ? folder : root) : NULL;

    if (!below)
        return path;
    return *below ? below : "/";
}

bool file_real_under(const char *root, const char *path, char real[PATH_MAX])
{
    char link[32], whole[PATH_MAX];

    if (!root)
        return realpath(path, real) != NULL;

    cleanup_close int fd = file_open_under(root, path, O_PATH);

    text_format(link, sizeof(link), "/proc/self/fd/%d", fd);
    return fd >= 0 && link_read(AT_FDCWD, link, whole) &&
           text_format(real, PATH_MAX, "%s", path_under(root, whole));
}

void file_resolve_under(const char *root, const char *path, struct buffer *out)
{
    char part[PATH_MAX], real[PATH_MAX] = "/";
    size_t length = strnlen(path, sizeof(part) - 1);

    memcpy(part, path, length);
    for (part[length] = '\0'; length > 0 && !file_real_under(root, part, real); part[length] = '\0')
        while (length > 0 && part[--length] != '/')
            continue;
    buffer_clear(out);
    buffer_add_text(out, length > 0 ? real : "/");
    path_extend(out, path + length, strlen(path + length));
}
