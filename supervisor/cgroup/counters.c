/* What the kernel counts for a cgroup, and its word that memory has run out. */
#include "cgroup/internal.h"

#include <sys/eventfd.h>

#include "util/file.h"
#include "util/json.h"
#include "util/loop.h"
#include "util/text.h"

static int open_counter(const struct directory *directory, const char *v2_name, const char *v1_name)
{
    if (!directory)
        return -1;
    return openat(directory->fd, directory->unified ? v2_name : v1_name, O_RDONLY | O_CLOEXEC);
}

/* A field of the file, or with no key its only number. */
static uint64_t read_counter(int fd, const char *key)
{
    char text[512];
    uint64_t value;

    if (fd < 0 || fd_read_text(fd, text, sizeof(text)) < 0)
        return UNMEASURED;
    if (!key)
        return strtoull(text, NULL, 10);
    return field_find(text, key, &value) < 0 ? UNMEASURED : value;
}

static uint64_t since(uint64_t now, uint64_t earlier)
{
    return now == UNMEASURED || earlier == UNMEASURED ? now : less(now, earlier);
}

static uint64_t read_cpu_usec(const struct cgroup *cgroup)
{
    if (cgroup->roles[ROLE_UNIFIED])
        return read_counter(cgroup->cpu_fd, "usage_usec");

    uint64_t nsec = read_counter(cgroup->cpu_fd, NULL);
    return nsec == UNMEASURED ? UNMEASURED : nsec / 1000;
}

uint64_t cgroup_cpu_usec(const struct cgroup *cgroup)
{
    return since(read_cpu_usec(cgroup), cgroup->earlier_cpu_usec);
}

uint64_t directory_throttled_usec(const struct directory *directory)
{
    cleanup_close int fd = open_counter(directory, "cpu.stat", "cpu.stat");

    if (fd < 0 || directory->unified)
        return read_counter(fd, "throttled_usec");

    uint64_t nsec = read_counter(fd, "throttled_time");
    return nsec == UNMEASURED ? UNMEASURED : nsec / 1000;
}

uint64_t cgroup_throttled_usec(const struct cgroup *cgroup)
{
    return directory_throttled_usec(cgroup->roles[ROLE_CPU]);
}

uint64_t cgroup_stall_usec(const struct cgroup *cgroup)
{
    cleanup_close int fd = open_counter(cgroup->roles[ROLE_UNIFIED], "memory.pressure", "");
    char text[256];
    /* The first line is for the time in which some process waited. */
    const char *total =
        fd >= 0 && fd_read_text(fd, text, sizeof(text)) == 0 ? strstr(text, "total=") : NULL;

    return since(total ? strtoull(total + strlen("total="), NULL, 10) : UNMEASURED,
                 cgroup->earlier_stall_usec);
}

uint64_t cgroup_memory_bytes(const struct cgroup *cgroup)
{
    return read_counter(cgroup->memory_fd, NULL);
}

uint64_t cgroup_peak_memory_bytes(const struct cgroup *cgroup)
{
    /* An adopted job's peak is from before its start, or lacks what it held then. */
    if (cgroup->intake.first_pid || cgroup_is_foreign(cgroup))
        return UNMEASURED;

    cleanup_close int fd =
        open_counter(cgroup->roles[ROLE_MEMORY], "memory.peak", "memory.max_usage_in_bytes");

    return read_counter(fd, NULL);
}

uint64_t cgroup_peak_threads(const struct cgroup *cgroup)
{
    cleanup_close int fd = cgroup_is_foreign(cgroup)
                               ? -1
                               : open_counter(cgroup->roles[ROLE_PIDS], "pids.peak", "pids.peak");

    return read_counter(fd, NULL);
}

static int add_v1_kills(int dir_fd, void *total)
{
    cleanup_close int fd = openat(dir_fd, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    uint64_t kills = read_counter(fd, "oom_kill");

    *(uint64_t *)total += kills == UNMEASURED ? 0 : kills;
    return 0;
}

static bool v1_reached_limit(int dir_fd)
{
    uint64_t limit, peak;

    return file_read_number(dir_fd, "memory.limit_in_bytes", &limit) == 0 &&
           file_read_number(dir_fd, "memory.max_usage_in_bytes", &peak) == 0 && peak >= limit;
}

/* A service's cgroup can be removed before we have read its last count. The one above has it too.
 */
static uint64_t count_v2_kills(struct cgroup *cgroup, const struct directory *directory)
{
    uint64_t above = read_counter(cgroup->parent_events_fd, "oom_kill");
    cleanup_close int fd = open_counter(directory, "memory.events", "");
    uint64_t kills = since(read_counter(fd, "oom_kill"), cgroup->earlier_oom_kills);

    if (kills == UNMEASURED && above != UNMEASURED &&
        faccessat(directory->fd, "cgroup.procs", F_OK, 0) < 0) {
        above = read_counter(cgroup->parent_events_fd, "oom_kill");
        kills = cgroup->oom_kills + since(above, cgroup->parent_oom_kills);
    }
    cgroup->parent_oom_kills = above;
    return kills;
}

uint64_t cgroup_oom_kills(struct cgroup *cgroup)
{
    const struct directory *directory = cgroup->roles[ROLE_MEMORY];
    uint64_t kills = 0;

    if (!directory)
        return UNMEASURED;
    if (directory->unified) {
        kills = count_v2_kills(cgroup, directory);
    } else {
        /* v1 counts a kill in the victim's cgroup only, and a nested job's may be gone by now. */
        subtree_visit(directory->fd, add_v1_kills, &kills);
        kills = since(kills, cgroup->earlier_oom_kills);
        if (kills == 0 && cgroup->oom_signalled && v1_reached_limit(directory->fd))
            kills = 1;
    }
    if (kills != UNMEASURED)
        cgroup->oom_kills = MAX(cgroup->oom_kills, kills);
    return cgroup->oom_kills;
}

static void on_memory_event(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct cgroup *cgroup = userdata;
    eventfd_t count;

    /* v2 also calls for each reclaim at the limit, which is no news. Reading rearms it. */
    if (cgroup->roles[ROLE_MEMORY]->unified) {
        uint64_t kills = read_counter(fd, "oom_kill");

        if (kills == UNMEASURED)
            loop_enable(source, false);
        if (kills == UNMEASURED || since(kills, cgroup->earlier_oom_kills) <= cgroup->oom_kills)
            return;
    } else {
        cgroup->oom_signalled |= eventfd_read(fd, &count) == 0;
    }
    cgroup->oom_notify(cgroup->oom_userdata);
}

static int open_v1_notifier(int dir_fd, int control_fd)
{
    cleanup_close int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int r = fd < 0 ? negative_errno()
                   : file_printf(dir_fd, "cgroup.event_control", "%d %d", fd, control_fd);

    return r < 0 ? r : fd_take(&fd);
}

int cgroup_watch_memory(struct cgroup *cgroup, struct loop *loop, void (*notify)(void *userdata),
                        void *userdata)
{
    const struct directory *directory = cgroup->roles[ROLE_MEMORY];

    if (!directory)
        return -ENOTSUP;

    cleanup_close int file_fd = open_counter(directory, "memory.events", "memory.oom_control");
    if (file_fd < 0)
        return negative_errno();

    cleanup_close int fd =
        directory->unified ? fd_take(&file_fd) : open_v1_notifier(directory->fd, file_fd);
    if (fd < 0)
        return fd;
    cgroup->oom_notify = notify;
    cgroup->oom_userdata = userdata;

    int r = loop_take_fd(loop, &cgroup->oom_source, &fd, directory->unified ? EPOLLPRI : EPOLLIN,
                         on_memory_event, cgroup);
    if (r < 0)
        return r;
    /* Ahead of the victim's SIGCHLD, so that the verdict knows of it. */
    loop_set_priority(cgroup->oom_source, LOOP_URGENT);
    return 0;
}

void counters_open(struct cgroup *cgroup)
{
    const struct directory *unified = cgroup->roles[ROLE_UNIFIED];
    const struct directory *memory = cgroup->roles[ROLE_MEMORY];

    /* These two are read at every sample, so they stay open. */
    cgroup->cpu_fd =
        open_counter(unified ? unified : cgroup->roles[ROLE_CPUACCT], "cpu.stat", "cpuacct.usage");
    /* Memory stays charged where it was first used, so a process that is moved in brings none. */
    if (!cgroup->intake.first_pid)
        cgroup->memory_fd = open_counter(memory, "memory.current", "memory.usage_in_bytes");
    if (!cgroup_is_foreign(cgroup))
        return;
    cgroup->parent_events_fd = open_counter(memory, "../memory.events", "");
    cgroup->earlier_oom_kills = cgroup_oom_kills(cgroup);
    cgroup->oom_kills = 0;
}

void cgroup_restart_clocks(struct cgroup *cgroup)
{
    cgroup->earlier_cpu_usec = cgroup->earlier_stall_usec = 0;
    cgroup->earlier_cpu_usec = cgroup_cpu_usec(cgroup);
    cgroup->earlier_stall_usec = cgroup_stall_usec(cgroup);
}
