#include "tracer/anchor.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "util/text.h"

/* Mounting is all that the tracer needs CAP_SYS_ADMIN for, given the two that replace it for eBPF.
 */
static void drop_admin(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    uint32_t replacements = CAP_TO_MASK(CAP_BPF) | CAP_TO_MASK(CAP_PERFMON);

    if (syscall(SYS_capget, &header, sets) < 0 ||
        (sets[CAP_TO_INDEX(CAP_BPF)].effective & replacements) != replacements)
        return;
    sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].permitted &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    syscall(SYS_capset, &header, sets);
}

void anchor_open(struct anchor *anchor)
{
    cleanup_close int context = fsopen("bpf", FSOPEN_CLOEXEC);

    *anchor = (struct anchor){-1, -1};
    /* Its top is root's, and the tracer may not be. No job can climb there from the handle. */
    if (context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "mode", "0777", 0) == 0 &&
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        anchor->mount_fd = fsmount(context, FSMOUNT_CLOEXEC, 0);
    if (anchor->mount_fd >= 0 && mkdirat(anchor->mount_fd, "handle", 0) == 0)
        anchor->handle_fd = openat(anchor->mount_fd, "handle", O_PATH | O_CLOEXEC);
    drop_admin();
}

int anchor_pin(const struct anchor *anchor, const struct bpf_link *link, const char *name)
{
    char path[96];

    if (anchor->handle_fd < 0)
        return -ENOTSUP;
    text_format(path, sizeof(path), "/proc/self/fd/%d/%s", anchor->mount_fd, name);
    return bpf_obj_pin(bpf_link__fd(link), path) < 0 && errno != EEXIST ? negative_errno() : 0;
}

void anchor_unpin(const struct anchor *anchor, const char *name)
{
    if (anchor->mount_fd >= 0)
        unlinkat(anchor->mount_fd, name, 0);
}
