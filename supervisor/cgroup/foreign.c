/* A cgroup that is another's, such as a service's or a container's, supervised where it is. */
#include "cgroup/internal.h"

#include <sys/stat.h>

#include "util/ledger.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

#define COMPARISONS_MAX 5

static const char *const *limit_files(enum limit limit, bool unified)
{
    static const char *const files[LIMIT_COUNT][2][3] = {
        [LIMIT_MEMORY] = {{"memory.limit_in_bytes"}, {"memory.max"}},
        [LIMIT_SWAP] = {{"memory.memsw.limit_in_bytes"}, {"memory.swap.max"}},
        [LIMIT_CPU] = {{"cpu.cfs_period_us", "cpu.cfs_quota_us"}, {"cpu.max"}},
        [LIMIT_PIDS] = {{"pids.max"}, {"pids.max"}},
    };

    return files[limit][unified];
}

static int list_sorted(int dir_fd, struct pids *pids)
{
    int r = subtree_visit(dir_fd, members_add, pids);

    pids_sort(pids);
    return r;
}

/* On v1 the same path may name other processes in another hierarchy. They come and go meanwhile. */
static bool hold_the_same(int first_fd, int second_fd)
{
    for (int tries = 0; tries < COMPARISONS_MAX; tries++) {
        cleanup_pids struct pids first = {0};
        cleanup_pids struct pids second = {0};

        if (list_sorted(first_fd, &first) == 0 && list_sorted(second_fd, &second) == 0 &&
            first.count == second.count && first.count > 0 &&
            memcmp(first.items, second.items, first.count * sizeof(pid_t)) == 0)
            return true;
    }
    return false;
}

static unsigned controlled_roles(const struct cgroup *cgroup, int fd)
{
    char offered[256] = "";
    unsigned roles = 0;

    file_read_text(fd, "cgroup.controllers", offered, sizeof(offered));
    for (enum role role = ROLE_PIDS; role <= ROLE_CPU; role++)
        if (word_listed(offered, role_controller(role, true)) || cgroup->foreign.is_unit)
            roles |= 1U << role;
    return roles;
}

static int add_directory(struct cgroup *cgroup, const struct hierarchy *hierarchy,
                         bool has_controllers)
{
    cleanup_buffer struct buffer path = {0};
    bool unified = hierarchy->roles & 1U << ROLE_UNIFIED;

    buffer_printf(&path, "%s%s", hierarchy->mount, cgroup->foreign.path.data);

    cleanup_close int fd = open(buffer_text(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    if (cgroup->directory_count > 0 && !hold_the_same(cgroup->directories[0].fd, fd))
        return -ESRCH;
    cgroup->foreign.is_unit |= unified && has_controllers && unit_owns(cgroup->foreign.path.data);

    struct directory *directory = &cgroup->directories[cgroup->directory_count++];
    unsigned controlled = unified ? controlled_roles(cgroup, fd) : 0;

    *directory =
        (struct directory){hierarchy->id, unified, fd_take(&fd), -1, -1, pointer_take(&path.data)};
    cgroup_assign_roles(cgroup, directory, hierarchy->roles | controlled);
    return 0;
}

/* Returns the position of the hierarchy that the path is a directory of, or their number. */
static size_t split_path(const struct hierarchies *all, const char *given, struct buffer *path)
{
    cleanup_free char *real = realpath(given, NULL);

    for (size_t i = 0; real && i < all->count; i++) {
        const char *below = path_within(real, all->items[i].mount);

        if (below) {
            path_extend(path, below, strlen(below));
            return i;
        }
    }
    path_extend(path, given, strlen(given));
    return all->count;
}

static int add_directories(struct cgroup *cgroup, const struct cgroup_request *request,
                           const struct hierarchies *all)
{
    size_t named = split_path(all, request->foreign, &cgroup->foreign.path);
    bool as_unit = all->count == 1 && request->driver != CGROUP_DRIVER_DIRECT;

    if (cgroup->foreign.path.failed)
        return -ENOMEM;
    if (named < all->count) {
        int r = add_directory(cgroup, &all->items[named], as_unit);

        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < all->count; i++)
        if (i != named)
            add_directory(cgroup, &all->items[i], as_unit);
    return cgroup->directory_count > 0 ? 0 : -ENOENT;
}

static int note_file(const struct cgroup *cgroup, const struct directory *directory,
                     const char *key, const char *name)
{
    char text[64];
    struct stat status;

    if (fstat(directory->fd, &status) < 0 ||
        file_read_text(directory->fd, name, text, sizeof(text)) < 0)
        return 0;
    return ledger_note(cgroup->ledger_fd, json_pack("{ss so sI ss}", key, name, "directory",
                                                    json_text(directory->path), "inode",
                                                    (json_int_t)status.st_ino, "text", text));
}

int foreign_open(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
    CLEANUP(hierarchies_free) struct hierarchies all = {0};
    int r = hierarchies_read(0, &all);

    if (r == 0)
        r = add_directories(cgroup, request, &all);
    if (r == -ENOENT)
        return error_set(error, r,
                         "there is no cgroup '%s'; give a path as in /proc/PID/cgroup, or a "
                         "directory under /sys/fs/cgroup",
                         request->foreign);
    if (r < 0)
        return error_system(error, r, "cannot open the cgroup '%s'", request->foreign);
    /* A detached job must not depend on the session or service that started it. */
    if (request->companion && !request->nested && request->driver != CGROUP_DRIVER_NONE &&
        cgroup_has_systemd())
        scope_enter(request, &(struct error){0});
    cgroup->foreign.sets_limits = request->driver != CGROUP_DRIVER_NONE;
    for (enum role role = ROLE_PIDS; role < ROLE_COUNT; role++)
        error_format(&cgroup->missing[role], 0, "the cgroup %s has no %s controller of its own",
                     cgroup->foreign.path.data, role_controller(role, all.count == 1));
    r = ledger_note(cgroup->ledger_fd,
                    json_pack("{so}", "foreign", json_text(cgroup->directories[0].path)));
    return r < 0 ? error_system(error, r, "cannot note how to undo the adoption") : 0;
}

/* What its owner has frozen, as with `podman pause`, is not ours to thaw. */
int foreign_freeze(struct cgroup *cgroup, bool frozen)
{
    const struct directory *freezer = cgroup_freezer(cgroup);
    struct foreign *foreign = &cgroup->foreign;
    int r = 0;

    if (frozen ? directory_is_frozen(freezer) : !foreign->is_frozen_by_us)
        return 0;
    if (frozen && !foreign->has_noted_freeze)
        r = note_file(cgroup, freezer, "freezer",
                      freezer->unified ? "cgroup.freeze" : "freezer.state");
    if (r == 0)
        r = directory_freeze(freezer, frozen);
    foreign->has_noted_freeze |= r == 0;
    foreign->is_frozen_by_us = frozen && r == 0;
    return r;
}

bool cgroup_forget_freeze(struct cgroup *cgroup)
{
    bool noted = cgroup->foreign.has_noted_freeze;

    cgroup->foreign.has_noted_freeze = false;
    return noted;
}

static bool has_changed_hands(const struct cgroup *cgroup, enum limit limit)
{
    return !cgroup->foreign.changed[limit] ||
           directory_read_limit(cgroup->roles[limit_role(limit)], limit) !=
               cgroup->foreign.written[limit];
}

/* A value that we did not write is the owner's: a ceiling for now, and the one to go back to. */
static int learn_owners_limit(struct cgroup *cgroup, enum limit limit, bool *learned)
{
    const struct directory *directory = cgroup->roles[limit_role(limit)];
    int r = 0;

    *learned = has_changed_hands(cgroup, limit);
    if (!*learned)
        return 0;
    cgroup->ceilings[limit] = directory_read_limit(directory, limit);
    for (const char *const *name = limit_files(limit, directory->unified);
         r == 0 && *name && !cgroup->foreign.is_unit; name++)
        r = note_file(cgroup, directory, "file", *name);
    return r;
}

static int set_on_unit(struct cgroup *cgroup, const uint64_t *values, enum limit limit,
                       bool learned, struct error *error)
{
    const struct directory *directory = cgroup->roles[limit_role(limit)];
    const char *name = path_base(cgroup->foreign.path.data);
    int r = unit_set_limit(name, learned ? cgroup->ledger_fd : -1, limit, values[limit], error);

    /* A kernel that does not count swap, or a unit that the new limit has just ended. */
    if (r < 0 || limit == LIMIT_SWAP || faccessat(directory->fd, "cgroup.procs", F_OK, 0) < 0)
        return r;
    if (directory_read_limit(directory, limit) > values[limit])
        return error_set(error, -ENOTSUP, "systemd has no %s controller for %s",
                         role_controller(limit_role(limit), true), name);
    return 0;
}

int foreign_set_limit(struct cgroup *cgroup, const uint64_t *limits, enum limit limit,
                      struct error *error)
{
    /* Swap first, or what is over the new limit would be pushed out to it. */
    enum limit parts[] = {LIMIT_SWAP, limit};
    size_t first = limit == LIMIT_MEMORY ? 0 : 1;
    uint64_t values[LIMIT_COUNT];
    bool learned[2];
    int r = 0;

    if (limits[limit] == UNLIMITED && !cgroup->foreign.changed[limit])
        return 0;
    if (!cgroup->foreign.sets_limits)
        return error_set(error, -ENOTSUP, "--cgroup-driver is none");
    for (size_t i = first; r == 0 && i < 2; i++)
        r = learn_owners_limit(cgroup, parts[i], &learned[i]);
    if (r < 0)
        return error_system(error, r, "cannot note the limit that the cgroup has now");
    limits_under_ceilings(cgroup, limits, values);
    if (!cgroup->foreign.is_unit)
        r = directory_set_limit(cgroup->roles[limit_role(limit)], values, limit, error);
    for (size_t i = first; i < 2; i++) {
        if (r == 0 && cgroup->foreign.is_unit)
            r = set_on_unit(cgroup, values, parts[i], learned[i], error);
        cgroup->foreign.changed[parts[i]] = true;
        cgroup->foreign.written[parts[i]] =
            directory_read_limit(cgroup->roles[limit_role(limit)], parts[i]);
    }
    return r;
}

bool cgroup_limit_has_slipped(const struct cgroup *cgroup, enum limit limit)
{
    /* A cgroup that has been removed reads as having no limit. */
    return cgroup->foreign.changed[limit] &&
           faccessat(cgroup->directories[0].fd, "cgroup.procs", F_OK, 0) == 0 &&
           (has_changed_hands(cgroup, limit) ||
            (limit == LIMIT_MEMORY && has_changed_hands(cgroup, LIMIT_SWAP)));
}

int cgroup_describe_foreign(const struct cgroup *cgroup, unsigned *hierarchy, const char **path)
{
    *hierarchy = cgroup->directories[0].hierarchy;
    *path = cgroup->foreign.path.data;
    return cgroup->directories[0].fd;
}

int cgroup_find_container(pid_t pid, const char *id, struct buffer *path, struct error *error)
{
    cleanup_buffer struct buffer membership = {0};

    process_read_cgroups(pid, &membership);

    /* Its processes may be in a cgroup beneath the one that bears its id. */
    const char *found = strstr(buffer_text(&membership), id);

    if (!found)
        return error_set(error, -ENOENT,
                         "it has no cgroup of its own; `halter attach %d` adopts its processes",
                         pid);

    const char *start = found;

    while (start > membership.data && start[-1] != '\n')
        start--;
    start = strchr(start, '/');
    buffer_add(path, start, (size_t)(found + strcspn(found, "/\n") - start));
    return path->failed ? error_memory(error) : 0;
}
