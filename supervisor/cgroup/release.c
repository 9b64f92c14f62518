/* Undoing what an adoption did to cgroups, from its ledger alone. Nothing here kills. */
#include "cgroup/internal.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

/* Beside the job's cgroup, in its scope: for the processes that have no way back. */
#define RELEASED_NAME "released"
/* An exiting process cannot be moved, and keeps its cgroup until it has freed its memory. */
#define EMPTY_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define RETRY_USEC 2000
#define ANCESTORS_MAX 1000

struct release {
    const char *job_id;
    struct buffer location;
    json_t *processes; /* by pid */
    const json_t *first_homes;
    json_t *files, *properties; /* the last entry for each */
    const json_t *delegated;
    struct pids stranded;
    struct buffer refuge;
    bool nested;
};

static void release_free(struct release *release)
{
    buffer_free(&release->location);
    buffer_free(&release->refuge);
    pids_free(&release->stranded);
    json_decref(release->processes);
    json_decref(release->files);
    json_decref(release->properties);
}

static void sort_entries(struct release *release, const json_t *ledger, bool after_crash)
{
    release->processes = json_object();
    release->files = json_object();
    release->properties = json_object();
    for (size_t i = 0; i < json_array_size(ledger); i++) {
        json_t *entry = json_array_get(ledger, i);
        json_t *homes = json_object_get(entry, "homes");
        const char *file = json_get_text(
            entry, after_crash && json_object_get(entry, "freezer") ? "freezer" : "file");

        json_get_bytes(entry, "location", &release->location);
        if (json_object_get(entry, "delegated"))
            release->delegated = json_object_get(entry, "delegated");
        if (json_object_get(entry, "first_homes"))
            release->first_homes = json_object_get(entry, "first_homes");
        if (json_object_get(entry, "at_rest")) {
            json_object_del(release->files, "cgroup.freeze");
            json_object_del(release->files, "freezer.state");
        }
        if (homes)
            json_object_set(release->processes, count_format(json_get_quantity(entry, "pid")).text,
                            entry);
        if (*file)
            json_object_set(release->files, file, entry);
        if (json_object_get(entry, "unit"))
            json_object_set(release->properties, json_get_text(entry, "property"), entry);
        /* An earlier try got this far, and what it restored may have been changed again since. */
        if (json_object_get(entry, "undone")) {
            json_object_clear(release->files);
            json_object_clear(release->properties);
        }
    }
}

static int open_cgroup(const json_t *path)
{
    cleanup_buffer struct buffer raw = {0};
    cleanup_close int fd = json_to_bytes(path, &raw)
                               ? open(buffer_text(&raw), O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                               : -1;

    return fd >= 0 && fd_is_cgroup(fd) ? fd_take(&fd) : -1;
}

static int restore_file(const char *name, const json_t *entry)
{
    cleanup_close int fd = open_cgroup(json_object_get(entry, "directory"));
    struct stat status;

    /* A cgroup of the same name is another one. */
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != json_get_quantity(entry, "inode"))
        return 0;
    return file_printf(fd, path_base(name), "%s", json_get_text(entry, "text"));
}

static void restore_files(json_t *files, struct strings *remarks)
{
    const char *name;
    const json_t *entry;
    char remark[PATH_MAX];

    /* v1 checks each value against the others, so one may be refused until another is back. */
    json_object_foreach (files, name, entry)
        restore_file(name, entry);
    json_object_foreach (files, name, entry) {
        int r = restore_file(name, entry);

        text_format(remark, sizeof(remark), "%s/%s could not be set back: %s",
                    json_get_text(entry, "directory"), name, strerror(-r));
        if (r < 0 && r != -ENODEV && r != -ENOENT)
            strings_add(remarks, remark);
    }
}

/* Visits the job's own cgroups, deepest first. Returns whether it passed over a nested job's. */
static bool visit_own(int job_fd, int (*visit)(int dir_fd, void *userdata), void *userdata)
{
    cleanup_closedir DIR *dir = directory_list(job_fd);
    bool nested = false;

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *id = text_after(entry->d_name, NAME_PREFIX);

        if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".") ||
            text_equal(entry->d_name, ".."))
            continue;

        cleanup_close int child = openat(job_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (id && job_id_starts(id))
            nested = true;
        else if (child >= 0)
            subtree_visit(child, visit, userdata);
    }
    visit(job_fd, userdata);
    return nested;
}

static int lift(int dir_fd, void *unused)
{
    struct statfs file_system = {0};

    fstatfs(dir_fd, &file_system);
    directory_lift_limits(
        &(struct directory){.unified = file_system.f_type == CGROUP2_SUPER_MAGIC, .fd = dir_fd});
    return 0;
}

static int take_controllers_back(int dir_fd, void *unused)
{
    return controllers_switch(dir_fd, false);
}

/* Each hierarchy is a file system of its own. */
static int open_home_among(const json_t *homes, dev_t device)
{
    for (size_t i = 0; i < json_array_size(homes); i++) {
        cleanup_close int fd = open_cgroup(json_array_get(homes, i));
        struct stat status;

        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device)
            return fd_take(&fd);
    }
    return -1;
}

/* One that was born in the job goes where its nearest adopted ancestor does. */
static int open_home(const struct release *release, pid_t pid, int job_fd)
{
    struct process_identity identity;
    struct stat job;

    if (fstat(job_fd, &job) < 0)
        return -1;
    for (int steps = 0; steps < ANCESTORS_MAX && process_identify(pid, &identity) == 0; steps++) {
        const json_t *entry = json_object_get(release->processes, count_format((uint64_t)pid).text);
        int fd = json_get_quantity(entry, "start") == identity.start_ticks
                     ? open_home_among(json_object_get(entry, "homes"), job.st_dev)
                     : -1;

        if (fd >= 0)
            return fd;
        pid = identity.ppid;
    }
    return open_home_among(release->first_homes, job.st_dev);
}

static void strand(struct release *release, const char *job_path, pid_t pid)
{
    cleanup_free char *scope = location_find_scope(release->job_id, job_path);
    struct buffer *refuge = &release->refuge;

    buffer_clear(refuge);
    buffer_add(refuge, job_path, (size_t)(path_base(job_path) - 1 - job_path));
    if (scope) {
        buffer_add_text(refuge, "/" RELEASED_NAME);
        mkdir(buffer_text(refuge), 0755);
    }

    cleanup_close int fd = open(buffer_text(refuge), O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = file_printf(fd, "cgroup.procs", "%d", pid);

    if (r < 0) {
        buffer_clear(refuge);
        buffer_add_text(refuge, job_path);
    }
    if (r != -ESRCH)
        pids_add(&release->stranded, pid);
}

static void send_home(struct release *release, const char *job_path, int job_fd, pid_t pid)
{
    cleanup_close int fd = open_home(release, pid, job_fd);
    int r = fd < 0 ? -ENOENT : file_printf(fd, "cgroup.procs", "%d", pid);

    if (r < 0 && r != -ESRCH)
        strand(release, job_path, pid);
}

/* v2 lists a process where its first thread exited. Moving any other thread moves them all. */
static int add_threads(int dir_fd, void *pids)
{
    cleanup_buffer struct buffer text = {0};

    return file_read_all(dir_fd, "cgroup.threads", &text) < 0
               ? 0
               : pids_parse(pids, buffer_text(&text));
}

/* A process that forks while it is moved leaves its child for the next round. */
static void empty(struct release *release, const char *path, int fd)
{
    uint64_t deadline = clock_now_usec() + EMPTY_TIMEOUT_USEC;

    for (int round = 0; clock_now_usec() < deadline; round++) {
        cleanup_pids struct pids members = {0};

        visit_own(fd, members_add, &members);
        if (members.count == 0)
            visit_own(fd, add_threads, &members);
        if (members.count == 0 || text_equal(buffer_text(&release->refuge), path))
            return;
        if (round > 1)
            usleep(RETRY_USEC);
        for (size_t i = 0; i < members.count; i++)
            send_home(release, path, fd, members.items[i]);
    }
}

static int release_directory(const char *path, void *userdata)
{
    struct release *release = userdata;
    cleanup_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    cleanup_close int parent_fd = open_cgroup(release->delegated);
    struct stat parent;

    if (fd < 0 || !fd_is_cgroup(fd))
        return 0;

    bool nested = visit_own(fd, lift, NULL);

    /* A cgroup that hands controllers down takes no process, but a nested job needs them. */
    if (!nested && parent_fd >= 0 && fstat(parent_fd, &parent) == 0 && parent.st_nlink == 3) {
        visit_own(fd, take_controllers_back, NULL);
        controllers_switch(parent_fd, false);
    }
    release->nested |= nested;
    empty(release, path, fd);
    return 0;
}

static void remark_on_stranded(struct release *release, struct strings *remarks)
{
    cleanup_free char *scope =
        location_find_scope(release->job_id, buffer_text(&release->location));
    char remark[PATH_MAX];

    pids_sort(&release->stranded);

    bool one = release->stranded.count == 1;

    text_format(remark, sizeof(remark),
                "%zu process%s no way back to the cgroup that %s came from, and stay%s in %s, with "
                "no limits",
                release->stranded.count, one ? " has" : "es have", one ? "it" : "they",
                one ? "s" : "", scope ? path_base(scope) : buffer_text(&release->refuge));
    if (release->stranded.count > 0)
        strings_add(remarks, remark);
}

int cgroup_release(const char *job_id, const json_t *ledger, bool after_crash,
                   struct strings *remarks)
{
    CLEANUP(release_free) struct release release = {.job_id = job_id};

    sort_entries(&release, ledger, after_crash);
    restore_files(release.files, remarks);
    unit_restore(release.properties, remarks);

    const char *location = buffer_text(&release.location);

    location_visit(job_id, location, "", release_directory, &release);
    remark_on_stranded(&release, remarks);
    if (release.nested)
        strings_add(remarks,
                    "a job that was started inside this one goes on, under its own limits");
    if (release.nested || location_is_named(buffer_text(&release.refuge), job_id, ""))
        return -EBUSY;
    return cgroup_remove_empty(job_id, location, release.stranded.count == 0);
}

static int list_directory(const char *path, void *pids)
{
    cleanup_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? 0 : subtree_visit(fd, members_add, pids);
}

void cgroup_list_noted(const char *job_id, const json_t *ledger, struct pids *pids)
{
    cleanup_buffer struct buffer location = {0};

    for (size_t i = 0; i < json_array_size(ledger); i++) {
        const json_t *entry = json_array_get(ledger, i);
        cleanup_close int fd = open_cgroup(json_object_get(entry, "foreign"));

        if (fd >= 0)
            subtree_visit(fd, members_add, pids);
        json_get_bytes(entry, "location", &location);
    }
    location_visit(job_id, buffer_text(&location), "", list_directory, pids);
}
