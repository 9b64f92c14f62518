/* Making a job's directories in the cgroup file system, on v2, v1 or a hybrid of the two. */
#include "cgroup/internal.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "util/enclosure.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

/* --cgroup-parent is a path within the hierarchies, or a directory beneath one of their mounts. */
static const char *within_hierarchies(const struct hierarchies *all, const char *parent)
{
    for (size_t i = 0; i < all->count; i++) {
        const char *below = path_within(parent, all->items[i].mount);

        if (below)
            return below;
    }
    return parent;
}

/* Returns whether the wanted parent exists in this hierarchy; if not, our own cgroup serves. */
static bool choose_parent(const struct hierarchy *hierarchy, const char *wanted,
                          struct buffer *parent)
{
    if (wanted) {
        buffer_add_text(parent, hierarchy->mount);
        path_extend(parent, wanted, strlen(wanted));
        if (path_within(buffer_text(parent), hierarchy->mount) &&
            access(buffer_text(parent), F_OK) == 0)
            return true;
        buffer_clear(parent);
    }
    buffer_add_text(parent, hierarchy->own);
    if (parent->failed || !text_ends_with(parent->data, "/" LEAF_NAME))
        return false;

    /* In another job's leaf, the new job goes beside the leaf. */
    size_t length = parent->length - strlen("/" LEAF_NAME);
    const char *slash = memrchr(parent->data, '/', length);

    if (slash && text_after(slash + 1, NAME_PREFIX))
        buffer_truncate(parent, length);
    return false;
}

static int open_directory(struct directory *directory, const char *path, bool with_leaf)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

    if (mkdir(path, 0755) < 0)
        return negative_errno();
    directory->fd = open(path, flags);
    if (directory->fd < 0 || (with_leaf && mkdirat(directory->fd, LEAF_NAME, 0755) < 0))
        return negative_errno();
    directory->leaf_fd = openat(directory->fd, with_leaf ? LEAF_NAME : ".", flags);
    if (directory->leaf_fd < 0)
        return negative_errno();
    /* On v1, a thread that moves itself by `tasks` skips a global lock that can take 20 ms. */
    directory->join_fd = openat(directory->leaf_fd, directory->unified ? "cgroup.procs" : "tasks",
                                O_WRONLY | O_CLOEXEC);
    return directory->join_fd < 0 ? negative_errno() : 0;
}

/* A move needs write access to the nearest cgroup above both its ends. */
bool may_move_between(const char *from, const char *to)
{
    cleanup_free char *common = strdup(to);
    char procs[PATH_MAX];
    char *slash;

    while (common && !path_within(from, common) && (slash = strrchr(common, '/')))
        *slash = '\0';
    return common && text_format(procs, sizeof(procs), "%s/cgroup.procs", common) &&
           faccessat(AT_FDCWD, procs, W_OK, AT_EACCESS) == 0;
}

static int explain_failure(int code, const char *parent, struct error *error)
{
    static const char remedy[] =
        "run as root or under systemd, or name a delegated cgroup with --cgroup-parent";
    struct statvfs mount;

    /* Whoever lacks the permission as well is told only that. */
    if (code == -EROFS ||
        (code == -EACCES && statvfs(parent, &mount) == 0 && mount.f_flag & ST_RDONLY))
        return error_set(error, code, "the cgroup %s is read-only; %s", parent,
                         enclosure_remedy(WANT_CGROUP, remedy));
    if (code == -EACCES || code == -EPERM)
        return error_set(error, code, "the cgroup %s is not this user's to change; %s", parent,
                         remedy);
    return error_system(error, code, "cannot make a cgroup in %s", parent);
}

/* The roles that a v2 cgroup has controllers for. The others get their excuse. */
static unsigned offered_roles(struct cgroup *cgroup, const char *parent)
{
    char path[PATH_MAX];
    char offered[256];
    unsigned roles = 0;

    text_format(path, sizeof(path), "%s/cgroup.controllers", parent);
    file_read_text(AT_FDCWD, path, offered, sizeof(offered));
    for (enum role role = ROLE_PIDS; role <= ROLE_IO; role++) {
        const char *name = role_controller(role, true);

        if (word_listed(offered, name))
            roles |= 1U << role;
        else if (cgroup->in_scope && geteuid() != 0)
            error_format(&cgroup->missing[role], 0,
                         "your systemd user manager has no %s controller; add it to Delegate= with "
                         "`sudo systemctl edit user@.service`",
                         name);
        else
            error_format(&cgroup->missing[role], 0,
                         "the cgroup %s has no %s controller; enable it in cgroup.subtree_control "
                         "of the cgroups above",
                         parent, name);
    }
    return roles;
}

static int add_directory(struct cgroup *cgroup, const struct cgroup_request *request,
                         const struct hierarchy *hierarchy, const char *parent, struct error *error)
{
    struct directory *directory = &cgroup->directories[cgroup->directory_count];
    bool unified = hierarchy->roles & 1U << ROLE_UNIFIED;
    unsigned controlled = unified ? offered_roles(cgroup, parent) : 0;
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/%s", parent, cgroup->name) ? 0 : -ENAMETOOLONG;

    *directory = (struct directory){hierarchy->id, unified, -1, -1, -1};
    if (r == 0 && faccessat(AT_FDCWD, parent, W_OK, AT_EACCESS) < 0)
        r = negative_errno();
    if (r == 0 && unified && request->parent && !may_move_between(hierarchy->own, parent))
        return error_set(error, -EACCES,
                         "this user may not move a process from %s to %s; start halter inside the "
                         "delegated cgroup",
                         hierarchy->own, parent);
    if (r == 0)
        r = cgroup_announce(cgroup, request, path);
    if (r == 0)
        r = open_directory(directory, path, controlled != 0);
    if (r < 0) {
        fd_close(&directory->fd);
        fd_close(&directory->leaf_fd);
        r = explain_failure(r, parent, error);
        cgroup_excuse_roles(cgroup, controlled | hierarchy->roles, error);
        return r;
    }
    directory->path = strdup(path);
    if (!directory->path)
        return error_memory(error);
    if (controlled && request->adoptee && !request->parent) {
        cgroup->intake.awaited_roles = controlled;
        controlled = 0;
    }
    if (controlled && delegate_controllers(cgroup, request, parent, error) < 0) {
        cgroup_excuse_roles(cgroup, controlled, error);
        controlled = 0;
    }
    cgroup_assign_roles(cgroup, directory, controlled | hierarchy->roles);
    cgroup->directory_count++;
    return 0;
}

static bool is_real_time(pid_t pid)
{
    int policy = sched_getscheduler(pid);

    /* An adopted process has the policy itself, whatever its children get. */
    if (pid && policy > 0)
        policy &= ~SCHED_RESET_ON_FORK;
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* With real-time group scheduling, a new CPU cgroup has no time to give, and takes no such task. */
static void pass_over_real_time_groups(struct hierarchies *all)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < all->count; i++)
        if (text_format(path, sizeof(path), "%s/cpu.rt_runtime_us", all->items[i].own) &&
            access(path, F_OK) == 0)
            hierarchies_remove(all, i--);
}

int direct_create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
    CLEANUP(hierarchies_free) struct hierarchies all = {0};
    struct buffer parents[ROLE_COUNT] = {{0}};
    int r = hierarchies_read(request->adoptee, &all);

    if (r < 0)
        return error_system(error, r, "cannot find the cgroup file systems");
    for (enum role role = ROLE_PIDS; role < ROLE_COUNT; role++)
        error_format(&cgroup->missing[role], 0, "this host has no %s cgroup controller mounted",
                     role_controller(role, false));

    bool real_time = is_real_time(request->adoptee);

    if (real_time)
        pass_over_real_time_groups(&all);

    const char *wanted = request->parent ? within_hierarchies(&all, request->parent) : NULL;
    bool found = !wanted;

    for (size_t i = 0; i < all.count; i++)
        found |= choose_parent(&all.items[i], wanted, &parents[i]);
    r = error_set(error, -ENOENT, "no cgroup file system is mounted; mount one at /sys/fs/cgroup");
    if (!found)
        r = error_set(error, -ENOENT, "--cgroup-parent: there is no cgroup '%s'", request->parent);
    for (size_t i = 0; i < all.count; i++) {
        if (found)
            r = parents[i].failed
                    ? error_memory(error)
                    : add_directory(cgroup, request, &all.items[i], parents[i].data, error);
        buffer_free(&parents[i]);
    }
    if (real_time) {
        cgroup->roles[ROLE_CPU] = NULL;
        cgroup->intake.awaited_roles &= ~(1U << ROLE_CPU);
        error_format(&cgroup->missing[ROLE_CPU], 0,
                     "a cgroup does not limit the CPU of real-time processes; run the job under "
                     "`chrt --other 0`");
    }
    return cgroup->directory_count > 0 ? 0 : r;
}
