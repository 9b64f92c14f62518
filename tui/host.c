#include "host.h"

#include <pwd.h>
#include <sys/stat.h>
#include <time.h>

#include "halter/job_id.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

static void measure_cpu(struct host *host)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        FIELDS = 8 /* those after these are counted in them already */
    };
    char text[256];
    uint64_t busy = 0, all = 0;
    char *field = text + strlen("cpu");

    if (file_read_text(AT_FDCWD, "/proc/stat", text, sizeof(text)) < 0 || !text_after(text, "cpu"))
        return;
    for (int i = 0; i < FIELDS; i++) {
        uint64_t ticks = strtoull(field, &field, 10);

        all += ticks;
        busy += i == IDLE || i == IO_WAIT ? 0 : ticks;
    }
    if (host->all_ticks > 0 && all > host->all_ticks && busy >= host->busy_ticks)
        host->cpu_rate =
            MIN((busy - host->busy_ticks) * PERCENT_FULL / (all - host->all_ticks), PERCENT_FULL);
    host->busy_ticks = busy;
    host->all_ticks = all;
}

static uint64_t measure_pressure(const char *path)
{
    char text[256];
    const char *figure = file_read_text(AT_FDCWD, path, text, sizeof(text)) < 0
                             ? NULL
                             : text_after(text, "some avg10=");

    return figure ? (uint64_t)(strtod(figure, NULL) * 100) : UNMEASURED;
}

void host_measure(struct host *host)
{
    static const char *const paths[PRESSURE_KINDS] = {"/proc/pressure/cpu", "/proc/pressure/memory",
                                                      "/proc/pressure/io"};
    char text[512];
    uint64_t total, available;

    if (host->all_ticks == 0)
        host->cpu_rate = UNMEASURED;
    host->wall_usec = clock_wall_usec();
    measure_cpu(host);
    host->cores = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    host->used_bytes = host->total_bytes = UNMEASURED;
    if (file_read_text(AT_FDCWD, "/proc/meminfo", text, sizeof(text)) >= 0 &&
        field_find(text, "MemTotal", &total) == 0 &&
        field_find(text, "MemAvailable", &available) == 0) {
        host->total_bytes = total * KIB;
        host->used_bytes = (total - MIN(available, total)) * KIB;
    }
    for (enum pressure kind = 0; kind < PRESSURE_KINDS; kind++)
        host->pressures[kind] = measure_pressure(paths[kind]);
    getloadavg(host->loads, ARRAY_SIZE(host->loads));
}

int picker_open(struct picker *picker, struct error *error)
{
    picker_close(picker);

    /* Not tree_list_host: its look at each process would keep the key waiting. */
    cleanup_closedir DIR *dir = opendir("/proc");
    int r = dir ? 0 : negative_errno();
    uint64_t pid;

    for (struct dirent *entry; dir && r == 0 && (entry = readdir(dir));)
        if (text_to_number(entry->d_name, &pid) == 0)
            r = pids_add(&picker->found, (pid_t)pid);
    return r < 0 ? error_system(error, r, "cannot list the processes") : 0;
}

/* NULL for a kernel thread, and for a process that has ended. */
static char *read_command(int process_fd)
{
    char words[1024];
    cleanup_close int fd = openat(process_fd, "cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, words, sizeof(words) - 1);

    while (length > 0 && !words[length - 1])
        length--;
    for (ssize_t i = 0; i < length; i++)
        words[i] = (char)(words[i] ? words[i] : ' ');
    return length > 0 ? strndup(words, (size_t)length) : NULL;
}

static uint64_t read_rss_bytes(int process_fd)
{
    char text[128];
    const char *resident =
        file_read_text(process_fd, "statm", text, sizeof(text)) < 0 ? NULL : strchr(text, ' ');

    return resident ? (uint64_t)strtoull(resident, NULL, 10) * (uint64_t)getpagesize() : UNMEASURED;
}

static void name_user(struct picker *picker, struct candidate *candidate, uid_t uid)
{
    /* Looking a user up reads a file at best, and neighbours mostly have the same. */
    if (picker->count > 0 && picker->last_uid == uid) {
        memcpy(candidate->user, picker->items[picker->count - 1].user, sizeof(candidate->user));
        return;
    }

    const struct passwd *user = getpwuid(uid);

    text_format(candidate->user, sizeof(candidate->user), "%s",
                user ? user->pw_name : count_format(uid).text);
    picker->last_uid = uid;
}

static void consider(struct picker *picker, pid_t pid)
{
    struct candidate candidate = {pid};
    struct stat status;
    char path[32];

    text_format(path, sizeof(path), "/proc/%d", pid);

    cleanup_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (pid == getpid() || process_identify(pid, &candidate.identity) < 0 ||
        text_after(candidate.identity.comm, SUPERVISOR_COMM_PREFIX) || fd < 0 ||
        fstat(fd, &status) < 0 ||
        array_reserve(&picker->items, &picker->capacity, picker->count + 1, sizeof(candidate)) < 0)
        return;
    candidate.command = read_command(fd);
    if (!candidate.command)
        return;
    candidate.rss_bytes = read_rss_bytes(fd);
    candidate.age_usec = process_age_usec(candidate.identity.start_ticks);
    name_user(picker, &candidate, status.st_uid);
    picker->items[picker->count++] = candidate;
}

bool picker_work(struct picker *picker, uint64_t deadline_usec)
{
    const struct pids *found = &picker->found;

    /* From the highest pid down, since the newest processes are the first on show. */
    while (picker->read < found->count && clock_now_usec() < deadline_usec)
        consider(picker, found->items[found->count - ++picker->read]);
    return picker->read < found->count;
}

void picker_close(struct picker *picker)
{
    for (size_t i = 0; i < picker->count; i++)
        free(picker->items[i].command);
    free(picker->items);
    pids_free(&picker->found);
    *picker = (struct picker){0};
}
