/* Removing a job's cgroups, from nothing but the list of their directories. */
#include "cgroup/internal.h"

#include <sys/inotify.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define DESTROY_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define SCOPE_END_TIMEOUT_USEC (3 * USEC_PER_SEC)
#define RETRY_USEC 2000

bool location_is_named(const char *path, const char *job_id, const char *suffix)
{
    const char *rest = text_after(path_base(path), NAME_PREFIX);

    rest = rest ? text_after(rest, job_id) : NULL;
    return rest && text_equal(rest, suffix);
}

static int remove_children(int dir_fd, void *unused)
{
    cleanup_closedir DIR *dir = directory_list(dir_fd);

    if (!dir)
        return negative_errno();
    for (struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_type == DT_DIR)
            unlinkat(dir_fd, entry->d_name, AT_REMOVEDIR);
    return 0;
}

static int remove_tree(const char *path, void *kills)
{
    cleanup_close int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : negative_errno();
    if (!fd_is_cgroup(fd) || rmdir(path) == 0)
        return 0;
    subtree_visit(fd, remove_children, NULL);
    if (rmdir(path) == 0 || errno == ENOENT)
        return 0;

    int r = negative_errno();

    if (*(bool *)kills)
        subtree_kill(fd);
    return r;
}

int location_visit(const char *job_id, const char *location, const char *suffix,
                   int (*visit)(const char *path, void *userdata), void *userdata)
{
    cleanup_free char *copy = strdup(location);
    int result = copy ? 0 : -ENOMEM;

    for (char *rest = copy, *path; (path = strsep(&rest, "\n"));) {
        int r = location_is_named(path, job_id, suffix) ? visit(path, userdata) : 0;

        /* Whoever manages the cgroup above may have removed it under our hands. */
        if (r < 0 && (access(path, F_OK) == 0 || errno != ENOENT))
            result = r;
    }
    return result;
}

char *location_find_scope(const char *job_id, const char *location)
{
    cleanup_free char *scope = strndup(location, strcspn(location, "\n"));
    char *slash = scope ? strrchr(scope, '/') : NULL;

    if (!slash)
        return NULL;
    *slash = '\0';
    return location_is_named(scope, job_id, SCOPE_SUFFIX) ? pointer_take(&scope) : NULL;
}

/*
 * With the supervisor dead, systemd removes the scope as soon as the job has died too. It gives up
 * if a directory vanishes under it, so it gets the first turn.
 */
static void leave_to_systemd(const char *job_id, const char *location, bool kills)
{
    cleanup_free char *scope = location_find_scope(job_id, location);
    cleanup_close int fd = scope ? open(scope, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    char name[64], events[128];
    uint64_t populated = 1;

    text_format(name, sizeof(name), NAME_PREFIX "%s" REFUGE_SUFFIX "/cgroup.events", job_id);
    if (fd >= 0 && file_read_text(fd, name, events, sizeof(events)) == 0)
        field_find(events, "populated", &populated);
    text_format(name, sizeof(name), NAME_PREFIX "%s/cgroup.kill", job_id);
    if (!populated && (!kills || file_printf(fd, name, "1") == 0))
        cgroup_await_scope_end(job_id, location);
}

static int remove_all(const char *job_id, const char *location, bool kills)
{
    uint64_t deadline = clock_now_usec() + DESTROY_TIMEOUT_USEC;

    /* v1 has no event for a cgroup that has become empty, so this polls. */
    for (;; usleep(RETRY_USEC)) {
        int r = location_visit(job_id, location, "", remove_tree, &kills);

        if (r == 0)
            r = location_visit(job_id, location, REFUGE_SUFFIX, refuge_leave, NULL);
        if ((r != -EBUSY && r != -ENODEV && r != -ENOENT) || clock_now_usec() >= deadline)
            return r;
    }
}

int cgroup_destroy(const char *job_id, const char *location)
{
    leave_to_systemd(job_id, location, true);
    return remove_all(job_id, location, true);
}

int cgroup_remove_empty(const char *job_id, const char *location, bool scope_ends)
{
    if (scope_ends)
        leave_to_systemd(job_id, location, false);
    return remove_all(job_id, location, false);
}

void cgroup_await_scope_end(const char *job_id, const char *location)
{
    uint64_t deadline = clock_now_usec() + SCOPE_END_TIMEOUT_USEC;
    cleanup_free char *scope = location_find_scope(job_id, location);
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
