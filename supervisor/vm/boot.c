#include "vm/boot.h"

#include <glob.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"
#include "vm/initramfs.h"
#include "vm/qemu.h"

#define PORT_WAIT_USEC (20 * USEC_PER_SEC)
#define PORT_POLL_USEC 2000
#define NEW_ROOT "/host"
/* In devtmpfs, which the job's own /dev covers. */
#define CACHED_ROOT "/dev/cached"
#define EXPORT_OPTIONS "trans=virtio,version=9p2000.L,msize=512000,access=any"

static int mount_at(const char *source, const char *path, const char *type, unsigned long flags,
                    const char *options, struct error *error)
{
    mkdir(path, 0755);
    return mount(source, path, type, flags, options) < 0
               ? error_errno(error, "the guest's kernel cannot mount %s", type)
               : 0;
}

static int load_modules(struct error *error)
{
    char path[32];

    for (unsigned i = 0;; i++) {
        text_format(path, sizeof(path), INITRAMFS_MODULE_FORMAT, i);

        cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            return 0;
        if (syscall(SYS_finit_module, fd, "", 0) < 0)
            return error_errno(error, "the guest's kernel refuses its modules");
    }
}

/* Until the driver has heard from QEMU, the port is missing, and then reads as ended. */
static int open_connected_port(void)
{
    glob_t found;

    if (glob("/dev/vport*p1", 0, NULL, &found) != 0)
        return -1;

    cleanup_close int fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
    struct pollfd watched = {fd, POLLOUT, 0};

    globfree(&found);
    return fd >= 0 && poll(&watched, 1, 0) > 0 && !(watched.revents & POLLHUP) ? fd_take(&fd) : -1;
}

int boot_open_port(struct error *error)
{
    int r = mount_at("dev", "/dev", "devtmpfs", MS_NOSUID, NULL, error);

    if (r == 0)
        r = load_modules(error);
    if (r < 0)
        return r;
    for (uint64_t deadline = clock_now_usec() + PORT_WAIT_USEC; clock_now_usec() < deadline;
         usleep(PORT_POLL_USEC))
        if ((r = open_connected_port()) >= 0)
            return r;
    return error_set(error, -ENODEV,
                     "the guest's kernel has no virtio serial port; if it needs modules, keep them "
                     "in lib/modules beside its folder");
}

int boot_enter_root(struct error *error)
{
    static const char *const own[][2] = {{"/proc", "proc"},
                                         {"/sys", "sysfs"},
                                         {"/sys/fs/cgroup", "cgroup2"},
                                         {"/dev/pts", "devpts"}};
    /* With no cache at all, a file could not be mapped for writing. */
    int r = mount_at(VM_FRESH_TAG, NEW_ROOT, "9p", MS_NOSUID | MS_NODEV,
                     EXPORT_OPTIONS ",cache=mmap", error);

    if (r < 0)
        return r;
    if (chdir(NEW_ROOT) < 0 || mount("/dev", "dev", NULL, MS_MOVE, NULL) < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_errno(error, "the guest cannot enter its root");
    r = mount_at(VM_CACHED_TAG, CACHED_ROOT, "9p", MS_NOSUID | MS_NODEV | MS_RDONLY,
                 EXPORT_OPTIONS ",cache=loose", error);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(own); i++)
        r = mount_at(own[i][1], own[i][0], own[i][1], MS_NOSUID | MS_NOEXEC, NULL, error);
    return r;
}

/* It only saves time, so a failure is none. */
void boot_cache_folder(const char *path)
{
    char source[PATH_MAX];
    struct stat status;

    text_format(source, sizeof(source), CACHED_ROOT "%s", path);
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        mount(source, path, NULL, MS_BIND, NULL);
}
