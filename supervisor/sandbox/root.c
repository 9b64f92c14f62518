/*
 * Init's switch to an image's root. The image is never written, not even for a mount point: the
 * root is a tmpfs with the image's entries mounted in it, and so is each folder on the way to a
 * place that the image lacks. A symlink of the image's that is in the way is left out, and so
 * cannot lead a mount astray.
 *
 * A tier's runtime needs the host's programs. It gets a root of its own with the job's at
 * SANDBOX_GUEST, where init stays to keep the guards.
 */
#include <sys/mount.h>
#include <sys/syscall.h>

#include "sandbox/internal.h"
#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

/* Any folder of the host's would do, once the places have been taken from it. */
#define BENCH "/dev"
#define BENCH_IMAGE BENCH "/image"
#define BENCH_GUEST BENCH SANDBOX_GUEST
#define SEALED (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* The type of the image's file, if no symlink leads to it; else 0. */
static mode_t type_in_image(const char *path)
{
    char whole[PATH_MAX];
    cleanup_close int fd =
        text_format(whole, sizeof(whole), BENCH_IMAGE "%s", path) ? mounts_open(whole) : -1;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static bool has_point(const struct layout *layout, const struct place *place)
{
    mode_t type = type_in_image(place->path);
    bool is_file = place_is_bound(place) && !S_ISDIR(place->status.st_mode);

    if (place->kind == PLACE_LINK)
        return type != 0;
    if (place->kind == PLACE_HIDE &&
        (place + 1 == layout->places + layout->count || !path_within(place[1].path, place->path)))
        return true;
    return type == (is_file ? S_IFREG : S_IFDIR);
}

static int list_missing(const struct layout *layout, struct strings *missing)
{
    int r = 0;

    for (const struct place *place = layout->places;
         r == 0 && place < layout->places + layout->count; place++)
        if (place->in_image && !has_point(layout, place))
            r = strings_add(missing, place->path);
    if (r == 0 && layout->makes_folder)
        r = strings_add(missing, layout->folder);
    return r;
}

/* Shows one entry of a folder in another, as it is. */
static int mirror(const char *from, const char *to, uint64_t attributes)
{
    cleanup_close int from_fd = mounts_open(from);
    char target[PATH_MAX];
    struct stat status;

    if (from_fd < 0 || fstat(from_fd, &status) < 0)
        return from_fd == -ENOENT || from_fd == -EACCES ? 0 : negative_errno();
    if (S_ISLNK(status.st_mode))
        return link_read(from_fd, "", target) && symlink(target, to) == 0 ? 0 : negative_errno();
    if ((S_ISDIR(status.st_mode) ? mkdir(to, 0755) : mknod(to, S_IFREG, 0)) < 0)
        return negative_errno();

    cleanup_close int to_fd = mounts_open(to);

    return mounts_bind(from_fd, to_fd, attributes);
}

static bool leads_to_any(const char *path, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], path))
            return true;
    return false;
}

/* Adds to `folders` those of its own that have to be filled in turn. */
static int fill_folder(const char *folder, const struct strings *missing, struct strings *folders)
{
    char from[PATH_MAX], to[PATH_MAX];

    text_format(from, sizeof(from), BENCH_IMAGE "%s", folder);

    cleanup_closedir DIR *dir = opendir(from);
    int r = dir ? 0 : negative_errno();

    for (const struct dirent *entry; r == 0 && dir && (entry = readdir(dir));) {
        const char *path = to + strlen(BENCH_GUEST);

        if (word_listed(". ..", entry->d_name))
            continue;
        if (!text_format(from, sizeof(from), BENCH_IMAGE "%s/%s", folder, entry->d_name) ||
            !text_format(to, sizeof(to), BENCH_GUEST "%s/%s", folder, entry->d_name))
            return -ENAMETOOLONG;
        if (!leads_to_any(path, missing))
            r = mirror(from, to, SEALED);
        else if (type_in_image(path) == S_IFDIR && !strings_contain(missing, path))
            r = mkdir(to, 0755) < 0 ? negative_errno() : strings_add(folders, path);
    }
    return r;
}

static int fill_root(const struct layout *layout)
{
    cleanup_strings struct strings missing = {0};
    cleanup_strings struct strings folders = {0};
    int r = list_missing(layout, &missing);

    if (r == 0)
        r = strings_add(&folders, "");
    for (size_t i = 0; r == 0 && i < folders.count; i++)
        r = fill_folder(folders.items[i], &missing, &folders);
    return r;
}

/* Root's job has an id of its own, under which it could not read all of root's image. */
static int take_image(const struct sandbox *sandbox)
{
    cleanup_close int fd = mounts_open(sandbox->request.layout->root);
    int tree_fd =
        fd < 0
            ? fd
            : open_tree(fd, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr loan = {.attr_set = MOUNT_ATTR_IDMAP,
                              .userns_fd = (unsigned)sandbox->root_loan_fd};

    if (tree_fd < 0)
        return negative_errno();
    if (sandbox->root_loan_fd >= 0)
        mount_setattr(tree_fd, "", AT_EMPTY_PATH, &loan, sizeof(loan));
    return tree_fd;
}

static int mount_tmpfs(const char *path)
{
    return mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755");
}

int root_enter(const struct sandbox *sandbox, struct error *error)
{
    const struct layout *layout = sandbox->request.layout;
    cleanup_close int image_fd = take_image(sandbox);
    int r = image_fd;

    if (r >= 0 && (mount_tmpfs(BENCH) < 0 || mkdir(BENCH_IMAGE, 0) < 0 ||
                   mkdir(BENCH_GUEST, 0) < 0 || mount_tmpfs(BENCH_GUEST) < 0 ||
                   move_mount(image_fd, "", AT_FDCWD, BENCH_IMAGE, MOVE_MOUNT_F_EMPTY_PATH) < 0))
        r = negative_errno();
    if (r >= 0)
        r = fill_root(layout);
    if (r >= 0 &&
        (umount2(BENCH_IMAGE, MNT_DETACH) < 0 || chroot(BENCH_GUEST) < 0 || chdir("/") < 0))
        r = negative_errno();
    for (size_t i = 0; r >= 0 && i < layout->count; i++)
        if (layout->places[i].in_image && layout->places[i].kind == PLACE_HIDE)
            directory_create(layout->places[i].path, 0755);
    if (r >= 0 && layout->makes_folder)
        r = directory_create(layout->folder, 0755);
    return r < 0 ? error_system(error, r, "cannot make %s the root", layout->root) : 0;
}

int root_write_launcher(void)
{
    static const char script[] =
        "#!/bin/sh\nexec " ROOT_LIBRARIES "/loader --library-path " ROOT_LIBRARIES
        " " ROOT_LIBRARIES "/halter \"$@\"\n";
    int r = directory_create(SANDBOX_PROGRAMS, 0755);
    cleanup_close int fd =
        r < 0 ? -1 : open(SANDBOX_PROGRAMS "/halter", O_WRONLY | O_CREAT | O_CLOEXEC, 0755);

    return fd < 0 ? negative_errno() : fd_write_all(fd, script, strlen(script));
}

static int furnish_stage(void)
{
    static const char *const of_host[] = {"/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr"};
    static const char *const of_job[] = {"/dev", "/proc", "/run", "/sys", "/tmp"};
    char from[PATH_MAX], to[PATH_MAX];
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(of_host); i++) {
        text_format(to, sizeof(to), BENCH "%s", of_host[i]);
        r = mirror(of_host[i], to, SEALED);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(of_job); i++) {
        text_format(from, sizeof(from), BENCH_GUEST "%s", of_job[i]);
        text_format(to, sizeof(to), BENCH "%s", of_job[i]);
        r = mirror(from, to, 0);
    }
    return r;
}

static int seal(const char *path)
{
    struct mount_attr sealed = {.attr_set = SEALED};

    return mount_setattr(AT_FDCWD, path, 0, &sealed, sizeof(sealed));
}

/* The host's mounts have stayed until now, since a new /proc can be mounted only beside an old one.
 */
int root_finish(const struct sandbox *sandbox, int host_fd, struct error *error)
{
    bool staged = sandbox->request.layout->staged;
    int r = seal("/") < 0 || fchdir(host_fd) < 0 || chroot(".") < 0 ? negative_errno() : 0;

    if (r == 0 && staged)
        r = furnish_stage();
    if (r == 0 && (seal(BENCH) < 0 || chdir(staged ? BENCH : BENCH_GUEST) < 0 ||
                   syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
                   (staged && chroot(SANDBOX_GUEST) < 0) || chdir("/") < 0))
        r = negative_errno();
    return r < 0 ? error_system(error, r, "cannot switch to the root %s",
                                sandbox->request.layout->root)
                 : 0;
}
