#include "util/fate.h"

#include <sys/ioctl.h>

#include "util/text.h"

/* The first version of the kernel's struct pidfd_info, which Debian 12's headers lack. */
struct exit_info {
    uint64_t mask;
    uint64_t cgroup_id;
    uint32_t ids[11];
    int32_t status;
};

#define GET_INFO _IOWR(0xFF, 11, struct exit_info)
#define INFO_EXIT (1U << 3)

/* The last field of its stat, which reads as 0 to anyone who could not have traced it. */
static int read_zombie(const struct tree_member *process)
{
    cleanup_buffer struct buffer line = {0};
    struct process_identity identity;

    if ((!process_is_capable(CAP_SYS_PTRACE) && process_user(process->pid) != geteuid()) ||
        process_read(process->pid, "stat", &line) < 0 ||
        process_identity_parse(buffer_text(&line), &identity) < 0 ||
        identity.start_ticks != process->identity.start_ticks || !process_is_dead(&identity))
        return FATE_UNKNOWN;
    return (int)strtol(strrchr(line.data, ' '), NULL, 10);
}

int fate_find(const struct tree_member *process, int pidfd)
{
    struct exit_info info = {.mask = INFO_EXIT};
    int status = read_zombie(process);

    if (status != FATE_UNKNOWN)
        return status;
    return ioctl(pidfd, GET_INFO, &info) == 0 && info.mask & INFO_EXIT ? info.status : FATE_UNKNOWN;
}
