/* Moving running processes into the job's cgroup, with a note of where each one was. */
#include "cgroup/internal.h"

#include "util/ledger.h"
#include "util/path.h"
#include "util/text.h"

bool cgroup_holds(const struct cgroup *cgroup, pid_t pid)
{
    CLEANUP(hierarchies_free) struct hierarchies all = {0};

    if (cgroup->directory_count == 0 || hierarchies_read(pid, &all) < 0)
        return false;

    const char *home = home_find(&all, &cgroup->directories[0]);
    return home && path_within(home, cgroup->directories[0].path);
}

/* systemd ends a unit whose cgroup is empty. */
static int keep_occupied(struct cgroup *cgroup, const struct directory *directory, const char *home)
{
    struct intake *intake = &cgroup->intake;

    if (!directory->unified || !cgroup_has_systemd() || path_within(directory->path, home) ||
        !may_move_between(directory->path, home))
        return 0;

    cleanup_close int fd = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    pid_t pid =
        fd < 0 ? negative_errno() : intake->handlers.make_placeholder(intake->handlers.userdata);

    return pid <= 0 ? pid : file_printf(fd, "cgroup.procs", "%d", pid);
}

static int prepare_to_leave(struct cgroup *cgroup, const struct directory *directory,
                            const char *home, struct error *error)
{
    if (strings_contain(&cgroup->intake.homes, home))
        return 0;

    int r = home_check(cgroup, directory, home, error);

    if (r < 0)
        return r;
    r = strings_add(&cgroup->intake.homes, home);
    if (r == 0)
        r = keep_occupied(cgroup, directory, home);
    return r < 0 ? error_system(error, r, "cannot keep its place in %s", home) : 0;
}

static int move(struct cgroup *cgroup, const struct directory *directory, pid_t pid,
                struct error *error)
{
    int r = file_printf(directory->leaf_fd, "cgroup.procs", "%d", pid);

    /* Between a login session and the user's own manager, only the system's may move a process. */
    if (r == -EACCES && cgroup->in_scope)
        return scope_take(cgroup, directory, pid, error);
    return r < 0 ? error_system(error, r, "cannot move it to the cgroup %s", directory->path) : 0;
}

int cgroup_take(struct cgroup *cgroup, pid_t pid, uint64_t start_ticks, struct error *error)
{
    CLEANUP(hierarchies_free) struct hierarchies all = {0};
    cleanup_json json_t *homes = json_array();
    unsigned outside = 0;

    if (cgroup->directory_count == 0 || cgroup_is_foreign(cgroup))
        return 0;

    int r = hierarchies_read(pid, &all);

    if (r < 0)
        return error_system(error, r, "cannot find its cgroup");
    for (size_t i = 0; r == 0 && i < cgroup->directory_count; i++) {
        const struct directory *directory = &cgroup->directories[i];
        const char *home = home_find(&all, directory);

        if (!home)
            return error_set(error, -EXDEV,
                             "its cgroup is out of halter's sight, so there would be no way back");
        if (path_within(home, directory->path))
            continue;
        outside |= 1U << i;
        json_array_append_new(homes, json_text(home));
        r = prepare_to_leave(cgroup, directory, home, error);
    }
    if (r < 0 || !outside)
        return r;
    r = ledger_note(cgroup->ledger_fd, json_pack("{si sI sO}", "pid", pid, "start",
                                                 (json_int_t)start_ticks, "homes", homes));
    if (r < 0)
        return error_system(error, r, "cannot note its way back");
    for (size_t i = 0; r == 0 && i < cgroup->directory_count; i++) {
        /* A cgroup takes no pidfd, so this is as close to the move as a check can be. */
        cleanup_close int pidfd = outside & 1U << i ? process_hold(pid, start_ticks) : -1;

        if (outside & 1U << i)
            r = pidfd < 0 ? error_system(error, pidfd, "cannot hold it")
                          : move(cgroup, &cgroup->directories[i], pid, error);
    }
    return r < 0 ? r : 1;
}

static int give_controllers(struct cgroup *cgroup, const char *parent, struct error *error)
{
    cleanup_close int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_pids struct pids occupants = {0};

    /* The root has no type. It may hold processes, and what it hands down is there to stay. */
    if (faccessat(fd, "cgroup.type", F_OK, 0) < 0)
        return controllers_switch(fd, true);
    if (cgroup_is_containers(cgroup->intake.first_pid))
        return error_set(error, -EBUSY,
                         "its cgroup is a container's; --container sets limits on that");
    /* systemd would take them back at its next reload, and could start nothing in it until then. */
    if (!home_is_delegated(parent))
        return error_set(
            error, -EBUSY,
            "its cgroup is that of a unit without Delegate=; use the systemd driver, or --unit");
    if (members_add(fd, &occupants) == 0 && occupants.count > 0)
        return -EBUSY;

    int r = ledger_note(cgroup->ledger_fd, json_pack("{so}", "delegated", json_text(parent)));
    return r < 0 ? r : controllers_switch(fd, true);
}

static void settle_controllers(struct cgroup *cgroup)
{
    const struct directory *directory = cgroup->roles[ROLE_UNIFIED];
    cleanup_free char *parent =
        strndup(directory->path, (size_t)(path_base(directory->path) - 1 - directory->path));
    struct error error = {0};
    int r = parent ? give_controllers(cgroup, parent, &error) : -ENOMEM;

    if (r < 0 && !error.text[0])
        delegate_explain(r, parent ? parent : "", &error);
    if (r < 0)
        cgroup_excuse_roles(cgroup, cgroup->intake.awaited_roles, &error);
    else
        cgroup_assign_roles(cgroup, directory, cgroup->intake.awaited_roles);
    cgroup->intake.awaited_roles = 0;
}

int cgroup_settle(struct cgroup *cgroup, struct error *error)
{
    uint64_t none[LIMIT_COUNT];

    cgroup->intake.bus = sd_bus_close_unref(cgroup->intake.bus);
    if (cgroup->intake.awaited_roles)
        settle_controllers(cgroup);
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        none[i] = UNLIMITED;
    for (enum limit limit = LIMIT_MEMORY; limit <= LIMIT_PIDS; limit++) {
        int r =
            cgroup->ceilings[limit] == UNLIMITED
                ? 0
                : cgroup_set_limit(cgroup, none, limit == LIMIT_SWAP ? LIMIT_MEMORY : limit, error);

        if (r < 0)
            return error_wrap(error, r, "a limit that process %d was under would not hold",
                              cgroup->intake.first_pid);
    }
    return 0;
}

uint64_t cgroup_inherited_memory(const struct cgroup *cgroup)
{
    uint64_t memory = cgroup_is_foreign(cgroup) ? UNLIMITED : cgroup->ceilings[LIMIT_MEMORY];
    uint64_t swap = host_has_swap() ? cgroup->ceilings[LIMIT_SWAP] : 0;

    return memory == UNLIMITED || swap == UNLIMITED ? UNLIMITED : memory + swap;
}
