/* Writing limits, in the words of v2 and of v1. */
#include "cgroup/internal.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define CPU_PERIOD_USEC 100000
#define CPU_QUOTA_MIN_USEC 1000
#define PIDS_MAX 4194304

bool host_has_swap(void)
{
    struct sysinfo info;

    return sysinfo(&info) < 0 || info.totalswap > 0;
}

/* No limit is "max" to v2 and to the pids controller, and -1 to the rest of v1. */
static int write_limit(int dir_fd, const char *name, uint64_t value, const char *no_limit)
{
    if (value == UNLIMITED)
        return file_printf(dir_fd, name, "%s", no_limit);
    return file_printf(dir_fd, name, "%" PRIu64, value);
}

/* The total may never be below the memory, so the order depends on the direction. */
static int set_v1_memory(int fd, uint64_t memory, uint64_t total)
{
    uint64_t total_before = 0;
    int r = 0;

    if (file_read_number(fd, "memory.memsw.limit_in_bytes", &total_before) == 0 &&
        total > total_before)
        r = write_limit(fd, "memory.memsw.limit_in_bytes", total, "-1");
    if (r == 0)
        r = write_limit(fd, "memory.limit_in_bytes", memory, "-1");
    return r < 0 ? r : write_limit(fd, "memory.memsw.limit_in_bytes", total, "-1");
}

static int set_memory(const struct directory *directory, uint64_t memory, uint64_t swap,
                      struct error *error)
{
    int fd = directory->fd;
    int r;

    if (directory->unified) {
        /* Swap first, or a job that is over its new limit would be pushed out to it. */
        int swap_set = write_limit(fd, "memory.swap.max", swap, "max");

        r = write_limit(fd, "memory.max", memory, "max");
        r = r < 0 ? r : swap_set;
    } else {
        r = set_v1_memory(fd, memory,
                          memory == UNLIMITED || swap == UNLIMITED ? UNLIMITED : memory + swap);
    }
    if (r == -EBUSY)
        return error_set(error, r, "cgroup v1 takes no limit below what the job holds already");
    if (r == -ENOENT && host_has_swap())
        return error_set(error, r,
                         "this kernel does not count swap by cgroup; boot with swapaccount=1");
    return r < 0 && r != -ENOENT ? error_system(error, r, "the kernel refused the limit") : 0;
}

int directory_set_cpu(const struct directory *directory, uint64_t share)
{
    const char *file = directory->unified ? "cpu.max" : "cpu.cfs_quota_us";
    uint64_t period = CPU_PERIOD_USEC;
    struct stat status;

    if (share == UNLIMITED)
        return write_limit(directory->fd, file, share, directory->unified ? "max" : "-1");
    if (share * period / PERCENT_FULL < CPU_QUOTA_MIN_USEC)
        period *= 10;

    uint64_t quota = share * period / PERCENT_FULL;

    if (directory->unified)
        return file_printf(directory->fd, file, "%" PRIu64 " %" PRIu64, quota, period);

    /* v1 checks each write against the cgroups above and below, and a blank passes any check. */
    file_printf(directory->fd, file, "-1");

    int r = file_printf(directory->fd, "cpu.cfs_period_us", "%" PRIu64, period);
    if (r == 0)
        r = file_printf(directory->fd, file, "%" PRIu64, quota);
    /* With none below, the objection is from one above, which then holds the job to less. */
    return r == -EINVAL && fstat(directory->fd, &status) == 0 && status.st_nlink == 2 ? 0 : r;
}

static int set_disk(const struct directory *directory, const char *device, bool write,
                    uint64_t bytes)
{
    if (directory->unified && bytes == UNLIMITED)
        return file_printf(directory->fd, "io.max", "%s %cbps=max", device, write ? 'w' : 'r');
    if (directory->unified)
        return file_printf(directory->fd, "io.max", "%s %cbps=%" PRIu64, device, write ? 'w' : 'r',
                           bytes);
    return file_printf(directory->fd,
                       write ? "blkio.throttle.write_bps_device" : "blkio.throttle.read_bps_device",
                       "%s %" PRIu64, device, bytes == UNLIMITED ? 0 : bytes);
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

enum role limit_role(enum limit limit)
{
    switch (limit) {
    case LIMIT_MEMORY:
    case LIMIT_SWAP:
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
    return limit_role(limit) != ROLE_COUNT && limit != LIMIT_SWAP;
}

int directory_set_limit(const struct directory *directory, const uint64_t *values, enum limit limit,
                        struct error *error)
{
    enum role role = limit_role(limit);

    if (role == ROLE_MEMORY)
        return set_memory(directory, values[LIMIT_MEMORY], values[LIMIT_SWAP], error);
    if (role == ROLE_IO)
        return set_io(directory, limit == LIMIT_IO_WRITE, values[limit], error);

    int r = role == ROLE_CPU
                ? directory_set_cpu(directory, values[limit])
                : write_limit(directory->fd, "pids.max",
                              values[limit] > PIDS_MAX ? UNLIMITED : values[limit], "max");
    return r < 0 ? error_system(error, r, "the kernel refused the limit") : 0;
}

void directory_lift_limits(const struct directory *directory)
{
    uint64_t none[LIMIT_COUNT];

    for (size_t i = 0; i < LIMIT_COUNT; i++)
        none[i] = UNLIMITED;
    directory_freeze(directory, false);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (cgroup_takes_limit(limit))
            directory_set_limit(directory, none, limit, &(struct error){0});
}

/* v1 says "no limit" with -1, or with the most pages that it can count. */
static uint64_t read_limit(int dir_fd, const char *name, uint64_t *second)
{
    char text[64], *rest;

    if (file_read_text(dir_fd, name, text, sizeof(text)) < 0 || *text < '0' || *text > '9')
        return UNLIMITED;

    uint64_t value = strtoull(text, &rest, 10);

    if (second)
        *second = strtoull(rest, NULL, 10);
    return value > INT64_MAX / 2 ? UNLIMITED : value;
}

static uint64_t read_cpu(const struct directory *directory)
{
    uint64_t period = 0;
    uint64_t quota =
        read_limit(directory->fd, directory->unified ? "cpu.max" : "cpu.cfs_quota_us", &period);

    if (!directory->unified)
        period = read_limit(directory->fd, "cpu.cfs_period_us", NULL);
    return quota == UNLIMITED ? UNLIMITED : quota * PERCENT_FULL / MAX(period, 1);
}

uint64_t directory_read_limit(const struct directory *directory, enum limit limit)
{
    if (limit == LIMIT_CPU)
        return read_cpu(directory);
    if (limit == LIMIT_PIDS)
        return read_limit(directory->fd, "pids.max", NULL);
    if (directory->unified)
        return read_limit(directory->fd, limit == LIMIT_SWAP ? "memory.swap.max" : "memory.max",
                          NULL);

    uint64_t memory = read_limit(directory->fd, "memory.limit_in_bytes", NULL);
    uint64_t total = read_limit(directory->fd, "memory.memsw.limit_in_bytes", NULL);

    if (limit == LIMIT_MEMORY)
        return memory;
    return total == UNLIMITED ? UNLIMITED : total - MIN(memory, total);
}

void limits_under_ceilings(const struct cgroup *cgroup, const uint64_t *limits, uint64_t *values)
{
    memcpy(values, limits, LIMIT_COUNT * sizeof(*values));
    if (limits[LIMIT_MEMORY] != UNLIMITED)
        values[LIMIT_SWAP] = limits_total_memory(limits) - limits[LIMIT_MEMORY];
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        values[i] = MIN(values[i], cgroup->ceilings[i]);
}

int cgroup_set_limit(struct cgroup *cgroup, const uint64_t limits[LIMIT_COUNT], enum limit limit,
                     struct error *error)
{
    enum role role = limit_role(limit);
    uint64_t values[LIMIT_COUNT];

    if (!cgroup_takes_limit(limit))
        return error_set(error, -EINVAL, "a cgroup does not hold this kind of limit");
    if (role == ROLE_IO && cgroup_is_foreign(cgroup))
        return error_set(error, -ENOTSUP,
                         "halter leaves the disk limits of another's cgroup alone");

    const struct directory *directory = cgroup->roles[role];
    if (!directory) {
        *error = cgroup->directory_count > 0 ? cgroup->missing[role] : cgroup->absence;
        return -ENOTSUP;
    }
    if (cgroup_is_foreign(cgroup))
        return foreign_set_limit(cgroup, limits, limit, error);
    /* A parent can hand down a setting that makes the job hang at its limit. */
    if (role == ROLE_MEMORY && !directory->unified)
        file_printf(directory->fd, "memory.oom_control", "0");
    limits_under_ceilings(cgroup, limits, values);
    return directory_set_limit(directory, values, limit, error);
}
