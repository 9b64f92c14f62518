/*
 * The kernel cannot do this for us in one call: it would take /proc/self, and so /dev/stdin, for
 * ours, and in a PID namespace of the job's own would not find it at all.
 */
#include "gate/lookup.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "util/file.h"
#include "util/path.h"
#include "util/process.h"
#include "util/text.h"

/* The kernel's limit. */
#define LINKS_MAX 40
#define DELETED " (deleted)"

struct walk {
    struct lookup *lookup; /* its `fd` and `real` are where we have got to */
    const struct caller *caller;
    unsigned flags;
    char root_link[PROC_NAME_SIZE];
    const char *rest;
    struct buffer spliced; /* holds `rest` once a symlink has been met */
    unsigned links;
    bool may_leap;
};

bool lookup_read_link(int dir_fd, const char *name, struct buffer *path)
{
    char target[PATH_MAX];
    struct stat status;
    bool whole = link_read(dir_fd, name, target);
    size_t length = strlen(target);

    if (text_ends_with(target, DELETED) && fstatat(dir_fd, name, &status, 0) == 0 &&
        status.st_nlink == 0)
        length -= strlen(DELETED);
    buffer_clear(path);
    buffer_add(path, whole ? target : "/...", whole ? length : strlen("/..."));
    return whole;
}

static int move_to(struct walk *walk, int fd)
{
    if (fd < 0)
        return negative_errno();
    fd_close(&walk->lookup->fd);
    walk->lookup->fd = fd;
    return 0;
}

static int jump(struct walk *walk, int dir_fd, const char *link)
{
    int fd = openat(dir_fd, link, O_PATH | O_CLOEXEC);

    if (fd >= 0)
        walk->lookup->truncated |= !lookup_read_link(dir_fd, link, &walk->lookup->real);
    return move_to(walk, fd);
}

/* All the rest at once, as is possible for most names. Returns 1 if it has to be done by steps. */
static int leap(struct walk *walk)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};

    how.flags |= walk->flags & LOOKUP_FOLLOW ? 0 : O_NOFOLLOW;
    walk->may_leap = false;

    int r =
        move_to(walk, (int)syscall(SYS_openat2, walk->lookup->fd, walk->rest, &how, sizeof(how)));

    if (r < 0 && (r != -ENOENT || walk->flags & LOOKUP_FOLDER))
        return 1;
    path_extend(&walk->lookup->real, walk->rest, strlen(walk->rest));
    walk->rest = "";
    return r;
}

static int go_up(struct walk *walk)
{
    cleanup_buffer struct buffer root = {0};
    struct lookup *lookup = walk->lookup;

    lookup_read_link(walk->caller->proc_fd, walk->root_link, &root);
    if (text_equal(buffer_text(&root), buffer_text(&lookup->real)))
        return 0;
    if (!text_equal(buffer_text(&lookup->real), "/..."))
        path_extend(&lookup->real, "..", 2);
    return move_to(walk, openat(lookup->fd, "..", O_PATH | O_CLOEXEC));
}

/* A /proc that is not ours is taken to be that of the caller's own PID namespace. */
static long number_in_proc(const struct walk *walk, const char *field, pid_t ours)
{
    cleanup_buffer struct buffer status = {0};
    struct stat here, own;

    if (fstat(walk->lookup->fd, &here) < 0 || fstat(walk->caller->proc_fd, &own) < 0 ||
        here.st_dev == own.st_dev || process_read(walk->caller->thread, "status", &status) < 0)
        return ours;

    const char *line = strstr(buffer_text(&status), field);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;

    return last ? strtol(last, NULL, 10) : ours;
}

static int enter_self(struct walk *walk, bool thread)
{
    const struct caller *caller = walk->caller;
    char name[PROC_NAME_SIZE];

    buffer_printf(&walk->lookup->real, "/%ld", number_in_proc(walk, "\nNStgid:", caller->pid));
    text_format(name, sizeof(name), "%d", caller->pid);
    if (thread) {
        buffer_printf(&walk->lookup->real, "/task/%ld",
                      number_in_proc(walk, "\nNSpid:", caller->thread));
        text_append(name, sizeof(name), "/task/%d", caller->thread);
    }
    return move_to(walk, openat(caller->proc_fd, name, O_PATH | O_CLOEXEC));
}

static int follow(struct walk *walk, const char *name)
{
    int folder_fd = walk->lookup->fd;
    char target[PATH_MAX];
    struct statfs file_system;
    struct buffer spliced = {0};
    bool in_proc = fstatfs(folder_fd, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;

    if (++walk->links > LINKS_MAX)
        return -ELOOP;
    walk->may_leap = true;
    if (in_proc && (text_equal(name, "self") || text_equal(name, "thread-self")))
        return enter_self(walk, *name == 't');
    link_read(folder_fd, name, target);
    /* These lead to an object, whatever their text says; "mounts" and the like are plain. */
    if (in_proc && (!*target || *target == '/' || strchr(target, ':')))
        return jump(walk, folder_fd, name);
    buffer_printf(&spliced, "%s%s", target, walk->rest);
    buffer_free(&walk->spliced);
    walk->spliced = spliced;
    walk->rest = buffer_text(&walk->spliced);
    if (spliced.failed || !*target)
        return spliced.failed ? -ENOMEM : -EAGAIN;
    return *target == '/' ? jump(walk, walk->caller->proc_fd, walk->root_link) : 0;
}

static int step(struct walk *walk)
{
    struct lookup *lookup = walk->lookup;
    size_t length = strcspn(walk->rest, "/");
    char name[NAME_MAX + 1];
    struct stat status;

    if (!text_format(name, sizeof(name), "%.*s", (int)length, walk->rest))
        return -ENAMETOOLONG;
    walk->rest += length;
    if (text_equal(name, ".."))
        return go_up(walk);

    /* Asking for a folder has an automount made, as it would be for the caller. */
    int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC | (*walk->rest ? O_DIRECTORY : 0);
    cleanup_close int fd = openat(lookup->fd, name, flags);
    int r = fd < 0 ? negative_errno() : 0;
    bool may_be_link = *walk->rest ? r == -ENOTDIR : r == 0 && walk->flags & LOOKUP_FOLLOW;

    if (may_be_link && fstatat(lookup->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(status.st_mode))
        return follow(walk, name);
    path_extend(&lookup->real, name, length);
    lookup->missing =
        r == -ENOENT && walk->flags & LOOKUP_FOLDER && !walk->rest[strspn(walk->rest, "/")];
    if (lookup->missing)
        return 0;
    return r < 0 ? r : move_to(walk, fd_take(&fd));
}

static int walk_on(struct walk *walk)
{
    int r = 0;

    while (r >= 0 && *(walk->rest += strspn(walk->rest, "/")))
        r = walk->may_leap ? leap(walk) : step(walk);
    if (r < 0) {
        path_extend(&walk->lookup->real, walk->rest, strlen(walk->rest));
        fd_close(&walk->lookup->fd);
    }
    return r;
}

int lookup_find(struct lookup *lookup, const struct caller *caller, int dir_fd, const char *name,
                unsigned flags)
{
    struct walk walk = {lookup, caller, flags, .rest = name, .may_leap = true};
    char start[PROC_NAME_SIZE];

    if (flags & LOOKUP_IN_ROOT)
        caller_name_fd(caller, dir_fd, walk.root_link);
    else
        caller_name_root(caller, walk.root_link);
    if (*name != '/')
        caller_name_fd(caller, dir_fd, start);

    int r = jump(&walk, caller->proc_fd, *name == '/' ? walk.root_link : start);

    if (r < 0)
        return r == -ENOENT && *name != '/' && dir_fd != AT_FDCWD ? -EBADF : -EPERM;
    /* A pipe or a socket is no place to start from. */
    if (*buffer_text(&lookup->real) != '/') {
        buffer_clear(&lookup->real);
        buffer_add_text(&lookup->real, "/...");
        lookup->truncated = true;
    }
    buffer_add(&lookup->named, lookup->real.data, lookup->real.length);
    path_extend(&lookup->named, name, strlen(name));
    r = walk_on(&walk);
    buffer_free(&walk.spliced);
    /* -EPERM is kept for a caller that is out of our sight. */
    return lookup->named.failed || lookup->real.failed ? -ENOMEM : r == -EPERM ? -EACCES : r;
}

void lookup_free(struct lookup *lookup)
{
    fd_close(&lookup->fd);
    buffer_free(&lookup->named);
    buffer_free(&lookup->real);
}
