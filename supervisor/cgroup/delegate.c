/* On v2, a cgroup can give controllers to its children only while it holds no process itself. */
#include "cgroup/internal.h"

#include <sys/stat.h>

#include "halter/trace_protocol.h"
#include "util/enclosure.h"
#include "util/file.h"
#include "util/text.h"

/* "+cpu +pids", for each controller that we use and that is in `listed` but not in `except`. */
static void list_changes(char *changes, size_t size, char sign, const char *listed,
                         const char *except)
{
    changes[0] = '\0';
    for (enum role role = ROLE_PIDS; role <= ROLE_IO; role++) {
        const char *name = role_controller(role, true);

        if (word_listed(listed, name) && !word_listed(except, name))
            text_append(changes, size, "%c%s ", sign, name);
    }
}

static bool is_ours(const struct cgroup_request *request, pid_t pid)
{
    struct process_identity identity;

    if (pid == getpid() || pid == request->helpers[0] || pid == request->helpers[1])
        return true;
    /* A tracer that was started on demand begins life in its first client's cgroup. */
    return process_identify(pid, &identity) == 0 && text_equal(identity.comm, TRACER_COMM);
}

static int take_refuge(struct cgroup *cgroup, const struct cgroup_request *request,
                       const char *parent, const struct pids *occupants)
{
    char path[PATH_MAX];

    if (!text_format(path, sizeof(path), "%s/%s" REFUGE_SUFFIX, parent, cgroup->name))
        return -ENAMETOOLONG;
    /* In a scope there is nothing to put back: systemd removes it whole. */
    if (!cgroup->in_scope && cgroup_announce(cgroup, request, path) < 0)
        return -ENOMEM;
    if (mkdir(path, 0755) < 0)
        return negative_errno();

    cleanup_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : members_move(occupants, fd);
}

static int vacate(struct cgroup *cgroup, const struct cgroup_request *request, const char *parent,
                  int parent_fd)
{
    cleanup_pids struct pids occupants = {0};
    int r = members_add(parent_fd, &occupants);

    if (r < 0 || occupants.count == 0)
        return r;
    for (size_t i = 0; i < occupants.count; i++)
        if (!is_ours(request, occupants.items[i]))
            return -EBUSY;
    return take_refuge(cgroup, request, parent, &occupants);
}

/* Gives "" if there is nothing to change. */
static int plan_changes(int dir_fd, bool on, char *changes, size_t size)
{
    char offered[256], enabled[256];
    int r = file_read_text(dir_fd, "cgroup.controllers", offered, sizeof(offered));

    if (r == 0)
        r = file_read_text(dir_fd, "cgroup.subtree_control", enabled, sizeof(enabled));

    if (r == 0)
        list_changes(changes, size, on ? '+' : '-', on ? offered : enabled, on ? enabled : "");
    return r;
}

int controllers_switch(int dir_fd, bool on)
{
    char changes[64] = "";
    int r = plan_changes(dir_fd, on, changes, sizeof(changes));

    return r < 0 || !*changes ? r : file_printf(dir_fd, "cgroup.subtree_control", "%s", changes);
}

int delegate_explain(int code, const char *parent, struct error *error)
{
    if (code == -EBUSY)
        return error_set(
            error, code,
            "the cgroup %s holds other processes, so it cannot give controllers to a "
            "job; %s",
            parent,
            enclosure_remedy(WANT_EMPTY_CGROUP, "name an empty cgroup with --cgroup-parent"));
    return error_system(error, code, "cannot enable controllers in %s", parent);
}

int delegate_controllers(struct cgroup *cgroup, const struct cgroup_request *request,
                         const char *parent, struct error *error)
{
    char changes[64] = "";
    cleanup_close int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? negative_errno() : plan_changes(fd, true, changes, sizeof(changes));

    if (r == 0 && !*changes)
        return 0;
    /* The root is exempt from the rule, and is the one cgroup without a type. */
    if (r == 0 && faccessat(fd, "cgroup.type", F_OK, 0) == 0)
        r = vacate(cgroup, request, parent, fd);
    if (r == 0)
        r = file_printf(fd, "cgroup.subtree_control", "%s", changes);
    return r < 0 ? delegate_explain(r, parent, error) : 0;
}

int refuge_leave(const char *path, void *unused)
{
    cleanup_pids struct pids occupants = {0};
    struct stat status;
    cleanup_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : negative_errno();

    cleanup_close int parent_fd = openat(fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0 || fstat(parent_fd, &status) < 0)
        return negative_errno();

    /* With another cgroup beside the refuge, someone may have come to rely on the controllers. */
    int r = status.st_nlink > 3 ? -EBUSY : controllers_switch(parent_fd, false);

    if (r == 0)
        r = members_add(fd, &occupants);
    if (r == 0)
        members_move(&occupants, parent_fd);
    return rmdir(path) < 0 ? negative_errno() : 0;
}
