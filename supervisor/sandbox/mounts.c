/* The host's mounts are made read-only where they stand, and the places are mounted over them. */
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "sandbox/internal.h"
#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define EMPTY_FILE BACKSTAGE "/empty"
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
/* Files cost the kernel memory that a tmpfs's size does not count. */
#define BYTES_AN_INODE 1024
#define RUNTIME_TMP_BYTES (16U << 20)

static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty"};
static const char *const device_links[][2] = {
    {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
};

int mounts_open(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

    return fd < 0 ? negative_errno() : (int)fd;
}

static int restrict_tree(int fd, struct mount_attr attributes)
{
    return mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof(attributes)) < 0
               ? negative_errno()
               : 0;
}

static int copy_tree(int fd, uint64_t attributes)
{
    cleanup_close int tree_fd =
        fd < 0
            ? -1
            : open_tree(fd, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (tree_fd < 0)
        return fd < 0 ? fd : negative_errno();

    int r = restrict_tree(tree_fd, (struct mount_attr){.attr_set = attributes});
    return r < 0 ? r : fd_take(&tree_fd);
}

static int attach(int tree_fd, int to_fd)
{
    if (tree_fd < 0 || to_fd < 0)
        return MIN(tree_fd, to_fd);
    return move_mount(tree_fd, "", to_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0
               ? negative_errno()
               : 0;
}

int mounts_bind(int from_fd, int to_fd, uint64_t attributes)
{
    cleanup_close int tree_fd = copy_tree(from_fd, attributes);

    return attach(tree_fd, to_fd);
}

/* `options` is as for mount(8). */
static int make_file_system(const char *type, const char *options, unsigned attributes)
{
    cleanup_close int context = fsopen(type, FSOPEN_CLOEXEC);
    char list[160];
    int r = context < 0 ? -1 : fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0);

    text_format(list, sizeof(list), "%s", options);
    for (char *rest = list, *value; r == 0 && *options && (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");

        r = fsconfig(context, FSCONFIG_SET_STRING, key, value, 0);
    }
    if (r == 0)
        r = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    if (r == 0)
        r = fsmount(context, FSMOUNT_CLOEXEC, attributes);
    return r < 0 ? negative_errno() : r;
}

int mounts_mask(int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return negative_errno();

    cleanup_close int cover_fd =
        S_ISDIR(status.st_mode) ? make_file_system("tmpfs", "mode=755", INERT | MOUNT_ATTR_RDONLY)
                                : mounts_open(EMPTY_FILE);

    return S_ISDIR(status.st_mode) ? attach(cover_fd, fd)
                                   : mounts_bind(cover_fd, fd, INERT | MOUNT_ATTR_RDONLY);
}

static int lend(const struct sandbox *sandbox, const struct place *place, int tree_fd,
                struct error *error)
{
    struct mount_attr loan = {
        .attr_set = MOUNT_ATTR_IDMAP,
        .userns_fd = (unsigned)sandbox->loan_fds[place - sandbox->request.layout->places]};

    /* What is mounted further down may be of a kind that cannot be lent. */
    if (restrict_tree(tree_fd, loan) == 0 ||
        mount_setattr(tree_fd, "", AT_EMPTY_PATH, &loan, sizeof(loan)) == 0 ||
        (place->kind == PLACE_WRITE && identity_may(sandbox->identity, &place->status, S_IWOTH)))
        return 0;
    return error_set(error, -ENOTSUP,
                     "root's job runs under an id of its own, and the file system of %s cannot "
                     "lend it files; give --user, with a folder of that user's",
                     place->path);
}

/* Taken first, while the host's files are in sight and its mounts can be written. */
static int copy_place(const struct sandbox *sandbox, const struct place *place, struct error *error)
{
    cleanup_close int fd = mounts_open(place->source ? place->source : place->path);
    cleanup_close int tree_fd = copy_tree(
        fd, MOUNT_ATTR_NOSUID | (path_within(place->path, "/dev") ? 0U : MOUNT_ATTR_NODEV) |
                (place->kind == PLACE_READ ? MOUNT_ATTR_RDONLY : 0U));

    if (tree_fd < 0)
        return error_system(error, tree_fd, "cannot take %s from the host", place->path);

    int r = place->lent ? lend(sandbox, place, tree_fd, error) : 0;
    return r < 0 ? r : fd_take(&tree_fd);
}

static int make_file(const char *path, mode_t mode)
{
    return mknod(path, S_IFREG | mode, 0) < 0 && errno != EEXIST ? negative_errno() : 0;
}

/* The job has to be able to add to the folders that we make in its home and in /tmp. */
static int make_folders(const struct sandbox *sandbox, const char *path, bool with_last)
{
    char partial[PATH_MAX];

    if (!text_format(partial, sizeof(partial), "%s%s", path, with_last ? "/" : ""))
        return -ENAMETOOLONG;
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(partial, F_OK) < 0 &&
            (mkdir(partial, 0755) < 0 ||
             lchown(partial, sandbox->identity->uid, sandbox->identity->gid) < 0))
            return negative_errno();
    }
    return 0;
}

static int make_point(const struct sandbox *sandbox, const struct place *place)
{
    bool is_folder =
        place->kind != PLACE_LINK && (!place_is_bound(place) || S_ISDIR(place->status.st_mode));
    int r = make_folders(sandbox, place->path, is_folder);

    if (r < 0 || is_folder)
        return r;
    if (place->kind != PLACE_LINK)
        return make_file(place->path, 0);
    return symlink(place->copy ? place->copy : place->source, place->path) < 0 && errno != EEXIST
               ? negative_errno()
               : 0;
}

static int add_device(int dev_fd, int node_fd, const char *name)
{
    if (mknodat(dev_fd, name, S_IFREG, 0) < 0)
        return negative_errno();

    cleanup_close int point_fd = openat(dev_fd, name, O_PATH | O_CLOEXEC);

    return attach(node_fd, point_fd < 0 ? negative_errno() : point_fd);
}

static int fill_devices(int dev_fd, const int *node_fds)
{
    cleanup_close int terminals_fd =
        make_file_system("devpts", "ptmxmode=666,mode=620", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    int r = mkdirat(dev_fd, "pts", 0755) < 0 ? negative_errno() : 0;
    cleanup_close int point_fd = mounts_open("/dev/pts");

    if (r == 0)
        r = attach(terminals_fd, point_fd);
    for (size_t i = 0; r == 0 && i <= ARRAY_SIZE(devices); i++)
        if (node_fds[i] >= 0 || is_shortage(node_fds[i]))
            r = add_device(dev_fd, node_fds[i], i < ARRAY_SIZE(devices) ? devices[i] : "console");
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(device_links); i++)
        r = symlinkat(device_links[i][1], dev_fd, device_links[i][0]) < 0 ? negative_errno() : 0;
    return r;
}

/* The last is the caller's terminal, for which ttyname has to find some name. */
static void copy_devices(int *node_fds)
{
    cleanup_close int dev_fd = mounts_open("/dev");
    const char *terminal = NULL;

    for (int fd = 0; !terminal && fd <= STDERR_FILENO; fd++)
        terminal = ttyname(fd);
    for (size_t i = 0; i <= ARRAY_SIZE(devices); i++) {
        const char *name = i < ARRAY_SIZE(devices) ? devices[i] : terminal;
        cleanup_close int fd = name && dev_fd >= 0 ? openat(dev_fd, name, O_PATH | O_CLOEXEC) : -1;

        if (fd < 0 && name)
            fd = dev_fd < 0 ? dev_fd : negative_errno();
        node_fds[i] = copy_tree(fd, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY);
    }
}

static int make_own(const struct sandbox *sandbox, const struct place *place)
{
    const struct identity *identity = sandbox->identity;
    uintmax_t bytes = text_equal(place->path, SANDBOX_RUNTIME_TMP) ? RUNTIME_TMP_BYTES
                                                                   : sandbox->request.tmp_bytes;
    bool common = path_within(place->path, "/dev") || text_equal(path_base(place->path), "tmp");
    char options[160];

    if (place->kind == PLACE_PROCESSES)
        return make_file_system("proc", "", INERT | MOUNT_ATTR_NOEXEC);
    if (place->kind != PLACE_PRIVATE)
        return make_file_system("tmpfs", "mode=755", INERT);
    text_format(options, sizeof(options), "mode=%s,uid=%u,gid=%u,size=%ju,nr_inodes=%ju",
                common ? "1777" : "700", identity->uid, identity->gid, bytes,
                bytes / BYTES_AN_INODE);
    return make_file_system("tmpfs", options, INERT);
}

int mounts_renew(const struct sandbox *sandbox, const struct place *place, int fd)
{
    cleanup_close int tree_fd = make_own(sandbox, place);

    return attach(tree_fd, fd);
}

/* A hidden folder may have places in it, so it is made like an empty one. The guards do the rest.
 */
static bool is_skeleton(const struct place *place)
{
    return place->kind == PLACE_EMPTY || place->kind == PLACE_DEVICES || place->kind == PLACE_HIDE;
}

static int mount_place(const struct sandbox *sandbox, const struct place *place, int *tree_fd)
{
    int r = place->needs_point ? make_point(sandbox, place) : 0;

    if (r < 0 || place->kind == PLACE_LINK || place->kind == PLACE_PROTECT)
        return r;

    cleanup_close int point_fd = mounts_open(place->path);
    struct stat status;

    if (place->kind == PLACE_HIDE &&
        (point_fd < 0 || (fstat(point_fd, &status) == 0 && !S_ISDIR(status.st_mode))))
        return 0;
    /* What we cannot reach, the job cannot. */
    if (place->kind == PLACE_EMPTY && point_fd == -EACCES)
        return 0;
    if (!place_is_bound(place))
        *tree_fd = make_own(sandbox, place);
    return attach(*tree_fd, point_fd);
}

/* It is done in its turn, so that a writable place further in is mounted afterwards. */
static int protect_folder(const struct place *place)
{
    cleanup_close int fd = S_ISDIR(place->status.st_mode) ? mounts_open(place->path) : -1;

    return fd < 0 ? 0 : mounts_bind(fd, fd, MOUNT_ATTR_RDONLY);
}

/* The guards mount these over the host's files. */
static int make_copy_links(const struct layout *layout)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].copy && text_format(path, sizeof(path), COPY_LINK, i) &&
            symlink(layout->places[i].copy, path) < 0)
            return negative_errno();
    return 0;
}

static int prepare_backstage(const struct sandbox *sandbox)
{
    struct stat status;
    int r = make_folders(sandbox, BACKSTAGE, false);

    if (r < 0)
        return r;
    if (mkdir(BACKSTAGE, 0) < 0 || mkdir(BACKSTAGE "/pins", 0) < 0 || stat("/run", &status) < 0)
        return negative_errno();
    sandbox->shared->run_device = status.st_dev;
    r = make_file(EMPTY_FILE, 0444);
    if (r == 0)
        r = make_copy_links(sandbox->request.layout);
    if (r == 0)
        r = make_file(SANDBOX_JOB_FILE, 0644);
    if (r == 0)
        r = file_printf(AT_FDCWD, SANDBOX_JOB_FILE, "%s", sandbox->request.job_id);
    if (r < 0)
        return r;

    struct sockaddr_un address = {AF_UNIX, SANDBOX_DOOR};

    return bind(sandbox->door_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
                   listen(sandbox->door_fd, SOMAXCONN) < 0
               ? negative_errno()
               : 0;
}

static int mount_all(const struct sandbox *sandbox, int *tree_fds, const int *node_fds,
                     struct error *error)
{
    const struct layout *layout = sandbox->request.layout;
    struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY};

    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        int r = place->kind == PLACE_PROTECT ? protect_folder(place)
                                             : mount_place(sandbox, place, &tree_fds[i]);

        if (r == 0 && place->kind == PLACE_DEVICES)
            r = fill_devices(tree_fds[i], node_fds);
        if (r < 0)
            return error_system(error, r, "cannot mount %s", place->path);
    }

    int r = prepare_backstage(sandbox);

    if (r == 0 && layout->root && !layout->staged)
        r = root_write_launcher();
    for (size_t i = 0; r == 0 && i < layout->count; i++)
        if (is_skeleton(&layout->places[i]) && tree_fds[i] >= 0 &&
            mount_setattr(tree_fds[i], "", AT_EMPTY_PATH, &sealed, sizeof(sealed)) < 0)
            r = negative_errno();
    return r < 0 ? error_system(error, r, "cannot set up /run") : 0;
}

/* The descriptors are left for init to close, with all the others that it does not need. */
int mounts_build(const struct sandbox *sandbox, struct error *error)
{
    const struct layout *layout = sandbox->request.layout;
    cleanup_free int *tree_fds = calloc(layout->count, sizeof(int));
    cleanup_close int root_fd = mounts_open("/");
    int node_fds[ARRAY_SIZE(devices) + 1];
    int r =
        tree_fds ? restrict_tree(root_fd, (struct mount_attr){.propagation = MS_PRIVATE}) : -ENOMEM;

    if (r < 0)
        return error_system(error, r, "cannot take a copy of the mounts");
    umask(0);
    copy_devices(node_fds);
    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];

        tree_fds[i] = place_is_bound(place) ? copy_place(sandbox, place, error) : -1;
        if (place_is_bound(place) && tree_fds[i] < 0)
            return tree_fds[i];
    }
    r = restrict_tree(root_fd, (struct mount_attr){.attr_set = INERT | MOUNT_ATTR_RDONLY});
    if (r < 0)
        return error_system(error, r, "cannot make the host's files read-only");
    r = layout->root ? root_enter(sandbox, error) : 0;
    if (r == 0)
        r = mount_all(sandbox, tree_fds, node_fds, error);
    if (r == 0 && layout->root)
        r = root_finish(sandbox, root_fd, error);
    /* A runtime serves files from a namespace of its own, which later guards have to reach. */
    if (r == 0 && sandbox->request.nests &&
        layout_find(layout, SANDBOX_RUNTIME_TMP)->kind == PLACE_PRIVATE &&
        mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_errno(error, "cannot share the mounts");
    return r;
}
