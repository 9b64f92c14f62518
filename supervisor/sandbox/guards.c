/*
 * A mount over a file falls off when the host replaces that file, as `sed -i` and `git config` do,
 * and a folder on the way to it could be renamed by the job. So each is watched, and each pinned.
 */
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "sandbox/internal.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

static bool is_guard(const struct place *place)
{
    return place->kind == PLACE_HIDE || place->kind == PLACE_PROTECT;
}

static bool is_mounted(int fd)
{
    struct statx status;

    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool is_writable(int fd)
{
    struct statvfs status;

    return fstatvfs(fd, &status) < 0 || !(status.f_flag & ST_RDONLY);
}

/*
 * A folder cannot be renamed while something is mounted on it anywhere in the namespace. Doing that
 * backstage, on a copy, spares the job a mount boundary, across which it could not rename files. A
 * job that makes namespaces could leave the backstage behind, so it does get the boundary.
 */
static int pin(struct guards *guards, int fd)
{
    struct stat status;
    char key[48];

    if (is_mounted(fd) || !is_writable(fd))
        return 0;
    if (fstat(fd, &status) < 0)
        return negative_errno();
    if (!S_ISDIR(status.st_mode))
        return 0;
    if (guards->sandbox->request.nests)
        return mounts_bind(fd, fd, 0);
    text_format(key, sizeof(key), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    if (strings_contain(&guards->pinned, key))
        return 0;

    cleanup_close int pile_fd = mounts_open(BACKSTAGE "/pins");
    int r = mounts_bind(fd, pile_fd, MOUNT_ATTR_RDONLY);
    cleanup_close int copy_fd = r < 0 ? r : mounts_open(BACKSTAGE "/pins");

    r = copy_fd < 0 ? copy_fd : mounts_mask(copy_fd);
    return r < 0 ? r : strings_add(&guards->pinned, key);
}

/* A file that has gone since it was opened is no fault: its successor gets its own turn. */
static int unless_gone(int r)
{
    return r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -EACCES ? 0 : r;
}

/* Each folder is watched before the next is looked for, so that none can be made unseen. */
static int secure_way(struct guards *guards, const struct place *place)
{
    char path[PATH_MAX];

    text_format(path, sizeof(path), "%s", place->path);
    for (char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        char *end = slash + (slash == path);
        char kept = *end;

        *end = '\0';

        cleanup_close int fd = mounts_open(path);
        int r = fd < 0 ? fd : pin(guards, fd);

        if (r < 0)
            return unless_gone(r);
        if (inotify_add_watch(guards->watch_fd, path,
                              IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW) < 0)
            guards->polls |= errno != ENOENT && errno != ENOTDIR;
        *end = kept;
    }
    return 0;
}

static int link_to_copy(size_t position, int fd)
{
    char path[PATH_MAX];

    text_format(path, sizeof(path), COPY_LINK, position);

    cleanup_close int link_fd = mounts_open(path);

    return mounts_bind(link_fd, fd, MOUNT_ATTR_RDONLY);
}

/* At first, a mount on a file can only be the host's own. Folders have had theirs by then. */
static int apply(const struct sandbox *sandbox, const struct place *place, bool first)
{
    const struct layout *layout = sandbox->request.layout;
    cleanup_close int fd = mounts_open(place->path);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return unless_gone(fd < 0 ? fd : negative_errno());
    if (is_mounted(fd) && (!first || S_ISDIR(status.st_mode)))
        return 0;
    if (place->copy)
        return unless_gone(link_to_copy((size_t)(place - layout->places), fd));
    if (place->kind == PLACE_PRIVATE && S_ISDIR(status.st_mode))
        return unless_gone(mounts_renew(sandbox, place, fd));
    return unless_gone(place->kind != PLACE_PROTECT && !S_ISLNK(status.st_mode)
                           ? mounts_mask(fd)
                           : mounts_bind(fd, fd, MOUNT_ATTR_RDONLY));
}

static int apply_all(struct guards *guards, bool first, struct error *error)
{
    const struct layout *layout = guards->sandbox->request.layout;

    for (const struct place *place = layout->places; place < layout->places + layout->count;
         place++) {
        int r = place->guarded ? secure_way(guards, place) : 0;

        if (r == 0 && (first ? is_guard(place) : place->guarded))
            r = apply(guards->sandbox, place, first);
        if (r < 0)
            return error_system(error, r, "cannot keep %s %s", place->path,
                                place->kind == PLACE_PROTECT ? "read-only" : "hidden");
    }
    return 0;
}

int guards_open(struct guards *guards, const struct sandbox *sandbox, struct error *error)
{
    const struct layout *layout = sandbox->request.layout;
    bool any = false;

    for (size_t i = 0; i < layout->count; i++)
        any |= layout->places[i].guarded;
    *guards = (struct guards){.sandbox = sandbox,
                              .watch_fd = any ? inotify_init1(IN_CLOEXEC | IN_NONBLOCK) : -1};
    return apply_all(guards, true, error);
}

int guards_renew(struct guards *guards, struct error *error)
{
    return apply_all(guards, false, error);
}

static bool is_on_some_way(const struct layout *layout, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < layout->count; i++)
        for (const char *at = layout->places[i].path; layout->places[i].guarded && at;
             at = strchr(at + 1, '/'))
            if (strncmp(at + 1, name, length) == 0 && strchr("/", at[1 + length]))
                return true;
    return false;
}

bool guards_take_changes(struct guards *guards)
{
    char events[65536] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t length = read(guards->watch_fd, events, sizeof(events));

    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);

        /* One without a name says that some were lost, or that a folder has gone. */
        if (event->len == 0 || is_on_some_way(guards->sandbox->request.layout, event->name))
            return true;
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    return false;
}
