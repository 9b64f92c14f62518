/* What is made on the host before the job starts, since only what exists can be mounted. */
#include <sys/fsuid.h>

#include "sandbox/places.h"
#include "util/file.h"
#include "util/text.h"

/* With --user, root must not read or make for that user what the user could not. */
static void act_for(const struct identity *identity, bool on)
{
    if (!identity->privileged || identity->stands_in)
        return;
    setfsgid(on ? identity->gid : getegid());
    setfsuid(on ? identity->uid : geteuid());
}

/* Root may be at work in a user's home, so what is made belongs to the owner of its folder. */
static int make_entry(int dir_fd, const char *name, const struct buffer *text)
{
    cleanup_close int fd =
        text ? openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    struct stat folder;

    if (text ? fd < 0 : mkdirat(dir_fd, name, 0700) < 0)
        return errno == EEXIST ? 0 : negative_errno();

    int r = text ? fd_write_all(fd, text->data, text->length) : 0;

    if (r < 0)
        unlinkat(dir_fd, name, 0);
    else if (geteuid() == 0 && fstat(dir_fd, &folder) == 0)
        (void)!fchownat(dir_fd, name, folder.st_uid, folder.st_gid, AT_SYMLINK_NOFOLLOW);
    return r;
}

/* A running job may be able to put a symlink on the way, so none is followed. */
static int make_way(const char *real, const struct buffer *text)
{
    cleanup_close int dir_fd = open("/", O_PATH | O_CLOEXEC);
    char path[PATH_MAX];

    if (!text_format(path, sizeof(path), "%s", real))
        return -ENAMETOOLONG;
    for (char *rest = path + 1, *name; (name = strsep(&rest, "/"));) {
        int r = make_entry(dir_fd, name, rest ? NULL : text);

        if (r < 0 || !rest)
            return r;

        int next_fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (next_fd < 0)
            return negative_errno();
        fd_close(&dir_fd);
        dir_fd = next_fd;
    }
    return 0;
}

int supply_empty(const struct identity *identity, const char *real, bool is_folder)
{
    act_for(identity, true);

    int r = make_way(real, is_folder ? NULL : &(struct buffer){0});

    act_for(identity, false);
    return r;
}

/* The job can set the other times of its copy. */
static bool is_newer(const struct stat *original, const struct stat *copy)
{
    return original->st_mtim.tv_sec != copy->st_ctim.tv_sec
               ? original->st_mtim.tv_sec > copy->st_ctim.tv_sec
               : original->st_mtim.tv_nsec > copy->st_ctim.tv_nsec;
}

static int copy_file(const char *original, const char *real)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_close int fd = open(original, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat source, copy;
    char old[PATH_MAX];

    if (fd < 0 || fstat(fd, &source) < 0)
        return errno == ENOENT ? 0 : negative_errno();

    bool exists = lstat(real, &copy) == 0;

    if (exists && !is_newer(&source, &copy))
        return 0;

    int r = source.st_size > COPY_BYTES_MAX ? -EFBIG : fd_read_at_most(fd, &text, COPY_BYTES_MAX);

    if (r < 0)
        return r;
    if (!text_format(old, sizeof(old), "%s.old", real))
        return -ENAMETOOLONG;
    if (exists && rename(real, old) < 0 && errno != ENOENT)
        return negative_errno();
    r = make_way(real, &text);
    return r < 0 ? r : exists;
}

int supply_copy(const struct identity *identity, const char *original, const char *real)
{
    act_for(identity, true);

    int r = copy_file(original, real);

    act_for(identity, false);
    return r;
}
