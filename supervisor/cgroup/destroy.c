/* Removing a job's cgroups, from nothing but the list of their directories. */
#include "cgroup/internal.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define DESTROY_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define SCOPE_END_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define RETRY_USEC 2000

/* The list may come from a file, so nothing is touched unless it bears the job's name. */
static bool is_named(const char *path, const char *job_id, const char *suffix)
{
    const char *rest = text_after(path_base(path), NAME_PREFIX);

    rest = rest ? text_after(rest, job_id) : NULL;
    return rest && text_equal(rest, suffix);
}

static int remove_children(int dir_fd, void *unused)
{
    cleanup_close int copy = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_closedir DIR *dir = copy < 0 ? NULL : fdopendir(copy);

    if (!dir)
        return negative_errno();
    fd_take(&copy);
    for (struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_type == DT_DIR)
            unlinkat(dir_fd, entry->d_name, AT_REMOVEDIR);
    return 0;
}

static int remove_tree(const char *path)
{
    struct statfs file_system;
    cleanup_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || fstatfs(fd, &file_system) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    if (file_system.f_type != CGROUP_SUPER_MAGIC && file_system.f_type != CGROUP2_SUPER_MAGIC)
        return 0;
    if (rmdir(path) == 0)
        return 0;
    subtree_visit(fd, remove_children, NULL);
    if (rmdir(path) == 0 || errno == ENOENT)
        return 0;

    int r = negative_errno();
    subtree_kill(fd);
    return r;
}

/* Applies `remove` to each of the job's directories with this suffix; gives the last failure. */
static int remove_each(const char *job_id, const char *location, const char *suffix,
                       int (*remove)(const char *path))
{
    cleanup_free char *copy = strdup(location);
    int result = copy ? 0 : -ENOMEM;

    for (char *rest = copy, *path; (path = strsep(&rest, "\n"));) {
        int r = is_named(path, job_id, suffix) ? remove(path) : 0;

        /* Whoever manages the cgroup above may have removed it under our hands. */
        if (r < 0 && (access(path, F_OK) == 0 || errno != ENOENT))
            result = r;
    }
    return result;
}

/* The directory of the scope that the job is in, or NULL. The caller frees it. */
static char *find_scope(const char *job_id, const char *location)
{
    cleanup_free char *scope = strndup(location, strcspn(location, "\n"));
    char *slash = scope ? strrchr(scope, '/') : NULL;

    if (!slash)
        return NULL;
    *slash = '\0';
    return is_named(scope, job_id, SCOPE_SUFFIX) ? pointer_take(&scope) : NULL;
}

/*
 * With the supervisor dead, systemd removes the scope as soon as the job has died too. It gives up
 * if a directory vanishes under it, so it gets the first turn.
 */
static void leave_to_systemd(const char *job_id, const char *location)
{
    cleanup_free char *scope = find_scope(job_id, location);
    cleanup_close int fd = scope ? open(scope, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    char name[64], events[128];
    uint64_t populated = 1;

    text_format(name, sizeof(name), NAME_PREFIX "%s" REFUGE_SUFFIX "/cgroup.events", job_id);
    if (fd >= 0 && file_read_text(fd, name, events, sizeof(events)) == 0)
        field_find(events, "populated", &populated);
    text_format(name, sizeof(name), NAME_PREFIX "%s/cgroup.kill", job_id);
    if (!populated && file_printf(fd, name, "1") == 0)
        cgroup_await_scope_end(job_id, location);
}

int cgroup_destroy(const char *job_id, const char *location)
{
    leave_to_systemd(job_id, location);

    uint64_t deadline = clock_now_usec() + DESTROY_TIMEOUT_USEC;
    int r;

    /* v1 has no event for a cgroup that has become empty, so this polls. */
    for (;; usleep(RETRY_USEC)) {
        r = remove_each(job_id, location, "", remove_tree);
        if (r == 0)
            r = remove_each(job_id, location, REFUGE_SUFFIX, refuge_leave);
        if ((r != -EBUSY && r != -ENODEV && r != -ENOENT) || clock_now_usec() >= deadline)
            return r;
    }
}

void cgroup_await_scope_end(const char *job_id, const char *location)
{
    uint64_t deadline = clock_now_usec() + SCOPE_END_TIMEOUT_USEC;
    cleanup_free char *scope = find_scope(job_id, location);
    char slice[PATH_MAX], events[4096];

    if (!scope)
        return;
    text_format(slice, sizeof(slice), "%s/..", scope);

    cleanup_close int fd = inotify_init1(IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, slice, IN_DELETE) < 0)
        return;
    while (access(scope, F_OK) == 0 && fd_wait_readable(fd, deadline) > 0 &&
           read(fd, events, sizeof(events)) > 0)
        continue;
}
