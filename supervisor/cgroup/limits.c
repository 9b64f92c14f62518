/* Writing limits, in the words of v2 and of v1. */
#include "cgroup/internal.h"

#include <inttypes.h>
#include <sys/sysinfo.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define CPU_PERIOD_USEC 100000
#define CPU_QUOTA_MIN_USEC 1000
#define PIDS_MAX 4194304

static bool host_has_swap(void)
{
    struct sysinfo info;

    return sysinfo(&info) < 0 || info.totalswap > 0;
}

static int set_memory(const struct directory *directory, const uint64_t *limits,
                      struct error *error)
{
    uint64_t memory = limits[LIMIT_MEMORY];
    uint64_t total = limits_total_memory(limits);
    int fd = directory->fd;
    int r;

    if (directory->unified) {
        r = file_printf(fd, "memory.max", "%" PRIu64, memory);
        if (r == 0)
            r = file_printf(fd, "memory.swap.max", "%" PRIu64, total - memory);
    } else {
        /* A parent can hand down a setting that makes the job hang at its limit. */
        file_printf(fd, "memory.oom_control", "0");
        /* The total may never be below the memory, so it is lifted out of the way first. */
        file_printf(fd, "memory.memsw.limit_in_bytes", "-1");
        r = file_printf(fd, "memory.limit_in_bytes", "%" PRIu64, memory);
        if (r == 0)
            r = file_printf(fd, "memory.memsw.limit_in_bytes", "%" PRIu64, total);
    }
    if (r == -ENOENT && host_has_swap())
        return error_set(error, r,
                         "this kernel does not count swap by cgroup; boot with swapaccount=1");
    return r < 0 && r != -ENOENT ? error_system(error, r, "the kernel refused the limit") : 0;
}

static int set_cpu(const struct directory *directory, uint64_t share)
{
    uint64_t period = CPU_PERIOD_USEC;

    if (share * period / PERCENT_FULL < CPU_QUOTA_MIN_USEC)
        period *= 10;

    uint64_t quota = share * period / PERCENT_FULL;

    if (directory->unified)
        return file_printf(directory->fd, "cpu.max", "%" PRIu64 " %" PRIu64, quota, period);

    int r = file_printf(directory->fd, "cpu.cfs_period_us", "%" PRIu64, period);
    if (r == 0)
        r = file_printf(directory->fd, "cpu.cfs_quota_us", "%" PRIu64, quota);
    /* v1 refuses a quota above that of a cgroup higher up, which then holds the job to less. */
    return r == -EINVAL ? 0 : r;
}

static int set_disk(const struct directory *directory, const char *device, bool write,
                    uint64_t bytes)
{
    if (directory->unified)
        return file_printf(directory->fd, "io.max", "%s %cbps=%" PRIu64, device, write ? 'w' : 'r',
                           bytes);
    return file_printf(directory->fd,
                       write ? "blkio.throttle.write_bps_device" : "blkio.throttle.read_bps_device",
                       "%s %" PRIu64, device, bytes);
}

/* The kernel throttles by device, so each disk gets the limit. */
static int set_io(const struct directory *directory, bool write, uint64_t bytes,
                  struct error *error)
{
    cleanup_closedir DIR *disks = opendir("/sys/block");
    bool any = false;

    for (struct dirent *entry; disks && (entry = readdir(disks));) {
        char path[NAME_MAX + 8], device[32];
        uint64_t sectors = 0;

        text_format(path, sizeof(path), "%s/size", entry->d_name);
        file_read_number(dirfd(disks), path, &sectors);
        text_format(path, sizeof(path), "%s/dev", entry->d_name);
        if (sectors == 0 || file_read_text(dirfd(disks), path, device, sizeof(device)) < 0)
            continue;
        device[strcspn(device, "\n")] = '\0';

        int r = set_disk(directory, device, write, bytes);
        if (r < 0 && r != -ENODEV)
            return error_system(error, r, "the kernel cannot throttle the disk %s", entry->d_name);
        any |= r == 0;
    }
    if (!any)
        return error_set(error, -ENODEV, "no disk is listed in /sys/block; mount sysfs");
    if (write && !directory->unified)
        return error_set(error, -ENOTSUP,
                         "cgroup v1 cannot throttle buffered writes; boot the host with cgroup v2");
    return 0;
}

static enum role role_of(enum limit limit)
{
    switch (limit) {
    case LIMIT_MEMORY:
        return ROLE_MEMORY;
    case LIMIT_CPU:
        return ROLE_CPU;
    case LIMIT_PIDS:
        return ROLE_PIDS;
    case LIMIT_IO_READ:
    case LIMIT_IO_WRITE:
        return ROLE_IO;
    default:
        return ROLE_COUNT;
    }
}

bool cgroup_takes_limit(enum limit limit)
{
    return role_of(limit) != ROLE_COUNT;
}

int cgroup_set_limit(struct cgroup *cgroup, const uint64_t limits[LIMIT_COUNT], enum limit limit,
                     struct error *error)
{
    enum role role = role_of(limit);

    if (role == ROLE_COUNT)
        return error_set(error, -EINVAL, "a cgroup does not hold this kind of limit");

    const struct directory *directory = cgroup->roles[role];
    if (!directory) {
        *error = cgroup->directory_count > 0 ? cgroup->missing[role] : cgroup->absence;
        return -ENOTSUP;
    }
    if (role == ROLE_MEMORY)
        return set_memory(directory, limits, error);
    if (role == ROLE_IO)
        return set_io(directory, limit == LIMIT_IO_WRITE, limits[limit], error);

    int r = role == ROLE_CPU
                ? set_cpu(directory, limits[limit])
                : file_printf(directory->fd, "pids.max", "%" PRIu64, MIN(limits[limit], PIDS_MAX));
    return r < 0 ? error_system(error, r, "the kernel refused the limit") : 0;
}
