#include "util/process.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PPID = 4,
    STAT_GROUP = 5,
    STAT_FOREGROUND = 8,
    STAT_FLAGS = 9,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_PENDING = 31,
};

int process_identity_parse(const char *stat_line, struct process_identity *identity)
{
    /* The name may hold spaces and parentheses, so it ends at the last ')'. */
    const char *name = strchr(stat_line, '(');
    const char *field = strrchr(stat_line, ')');
    uint64_t values[STAT_PENDING + 1] = {0};

    if (!name || !field || field < name || field[1] != ' ')
        return -EINVAL;
    *identity = (struct process_identity){.state = field[2]};
    text_format(identity->comm, sizeof(identity->comm), "%.*s", (int)(field - name - 1), name + 1);
    for (int i = STAT_STATE; i <= STAT_PENDING; i++) {
        field = strchr(field + 1, ' ');
        if (!field)
            return -EINVAL;
        values[i] = strtoull(field + 1, NULL, 10);
    }
    identity->ppid = (pid_t)values[STAT_PPID];
    identity->start_ticks = values[STAT_START];
    identity->threads = values[STAT_THREADS];
    identity->forked = values[STAT_FLAGS] & PF_FORKNOEXEC;
    identity->kernel_thread = values[STAT_FLAGS] & PF_KTHREAD;
    identity->foreground = values[STAT_GROUP] && values[STAT_GROUP] == values[STAT_FOREGROUND];
    /* The flags are those of the first thread, which may exit long before the others. */
    identity->dying = ((values[STAT_FLAGS] & PF_EXITING) && values[STAT_THREADS] <= 1) ||
                      (values[STAT_PENDING] & (1U << (SIGKILL - 1)));
    return 0;
}

int process_identify(pid_t pid, struct process_identity *identity)
{
    char path[32];
    char line[1024];

    text_format(path, sizeof(path), "/proc/%d/stat", pid);

    int r = file_read_text(AT_FDCWD, path, line, sizeof(line));
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;
    return process_identity_parse(line, identity);
}

int process_descends_from(pid_t pid, pid_t ancestor)
{
    enum {
        TRIES = 16
    };

    /* If one between the two exits meanwhile, its children have a new parent: start again. */
    for (int tries = 0; tries < TRIES; tries++) {
        struct process_identity above = {.ppid = pid};
        int r = 0;

        while (r == 0 && above.ppid > 0 && above.ppid != ancestor)
            r = process_identify(above.ppid, &above);
        /* A process that is being reaped shows no parent. */
        if (r == 0 && above.state != 'X')
            return above.ppid == ancestor;
    }
    return -ESRCH;
}

static uint64_t tick_usec(void)
{
    return USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t process_ticks_now(void)
{
    return clock_boot_usec() / tick_usec();
}

uint64_t process_age_usec(uint64_t start_ticks)
{
    return less(clock_boot_usec(), start_ticks * tick_usec());
}

bool process_is_older_than(const struct process_identity *identity, uint64_t usec)
{
    return identity->start_ticks * tick_usec() + usec <= clock_boot_usec() + tick_usec();
}

int process_read(pid_t pid, const char *name, struct buffer *out)
{
    char path[64];

    text_format(path, sizeof(path), "/proc/%d/%s", pid, name);
    return file_read_all(AT_FDCWD, path, out);
}

int process_read_cgroups(pid_t pid, struct buffer *out)
{
    struct process_identity identity;
    char path[NAME_MAX + 16];

    if (pid == getpid() || process_identify(pid, &identity) < 0 || identity.state != 'Z')
        return process_read(pid, "cgroup", out);
    text_format(path, sizeof(path), "/proc/%d/task", pid);

    cleanup_closedir DIR *tasks = opendir(path);
    uint64_t tid;

    for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
        text_format(path, sizeof(path), "%s/cgroup", entry->d_name);
        if (text_to_number(entry->d_name, &tid) == 0 && tid != (uint64_t)pid &&
            file_read_all(dirfd(tasks), path, out) == 0)
            return 0;
    }
    return -ESRCH;
}

uid_t process_user(pid_t pid)
{
    cleanup_buffer struct buffer status = {0};
    uint64_t uid;

    return process_read(pid, "status", &status) < 0 ||
                   field_find(buffer_text(&status), "Uid", &uid) < 0
               ? (uid_t)-1
               : (uid_t)uid;
}

bool process_is_capable(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32;
}

bool process_lives(pid_t pid, uint64_t start_ticks)
{
    struct process_identity now;

    return process_identify(pid, &now) == 0 && !now.dying && now.start_ticks == start_ticks;
}

int process_hold(pid_t pid, uint64_t start_ticks)
{
    struct process_identity identity;
    /* Opened first: if the check then passes, the descriptor holds the right process. */
    cleanup_close int pidfd = pidfd_open(pid, 0);

    if (pidfd < 0)
        return negative_errno();

    int r = process_identify(pid, &identity);
    if (r < 0)
        return r;
    return identity.start_ticks == start_ticks ? fd_take(&pidfd) : -ESRCH;
}

int process_signal(pid_t pid, uint64_t start_ticks, int signal)
{
    cleanup_close int pidfd = process_hold(pid, start_ticks);

    if (pidfd < 0)
        return pidfd;
    return pidfd_send_signal(pidfd, signal, NULL, 0) < 0 ? negative_errno() : 0;
}

static bool procfs_is_ours(void)
{
    cleanup_buffer struct buffer status = {0};

    if (file_read_all(AT_FDCWD, "/proc/self/status", &status) < 0)
        return false;

    /* NSpid has a number for each namespace from that of /proc down to ours. */
    const char *line = strstr(buffer_text(&status), "\nNSpid:\t");
    return !line || line[8 + strcspn(line + 8, "\t\n")] != '\t';
}

int process_check_procfs(struct error *error)
{
    if (procfs_is_ours())
        return 0;
    return error_set(error, -ESRCH,
                     "/proc does not show this PID namespace, so a job's processes could not be "
                     "told from others; mount one, as `unshare --mount-proc` does");
}

int process_pid_namespace(uint32_t *inode)
{
    struct stat status;

    if (stat("/proc/self/ns/pid", &status) < 0)
        return negative_errno();
    *inode = (uint32_t)status.st_ino;
    return 0;
}

int pids_add(struct pids *pids, pid_t pid)
{
    int r = array_reserve(&pids->items, &pids->capacity, pids->count + 1, sizeof(pid_t));

    if (r == 0)
        pids->items[pids->count++] = pid;
    return r;
}

int pids_parse(struct pids *pids, const char *text)
{
    for (;;) {
        char *end;
        long pid = strtol(text, &end, 10);

        if (end == text)
            return 0;
        if (pid > 0 && pids_add(pids, (pid_t)pid) < 0)
            return -ENOMEM;
        text = end;
    }
}

int pids_compare(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

void pids_sort(struct pids *pids)
{
    size_t kept = 0;

    if (pids->count == 0)
        return;
    qsort(pids->items, pids->count, sizeof(pid_t), pids_compare);
    for (size_t i = 0; i < pids->count; i++)
        if (kept == 0 || pids->items[i] != pids->items[kept - 1])
            pids->items[kept++] = pids->items[i];
    pids->count = kept;
}

bool pids_sorted_contain(const struct pids *pids, pid_t pid)
{
    return pids->count > 0 && bsearch(&pid, pids->items, pids->count, sizeof(pid), pids_compare);
}

void pids_free(struct pids *pids)
{
    free(pids->items);
    *pids = (struct pids){0};
}
