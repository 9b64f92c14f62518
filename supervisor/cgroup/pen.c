/* A pen: a cgroup within the job's, to throttle or freeze some of its processes alone. */
#include "cgroup/internal.h"

#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

struct pen {
    const struct cgroup *cgroup;
    char name[24];
    /* Where it has the CPU controller and where it freezes, which on v2 is one and the same. */
    struct directory directories[2];
    const struct directory *parents[2];
    size_t count;
    const struct directory *cpu, *freezer;
};

static const struct directory *add_directory(struct pen *pen, const struct directory *parent)
{
    if (!parent)
        return NULL;
    if (pen->count == 1 && pen->parents[0] == parent)
        return &pen->directories[0];
    if (mkdirat(parent->fd, pen->name, 0755) < 0 && errno != EEXIST)
        return NULL;

    int fd = openat(parent->fd, pen->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    pen->parents[pen->count] = parent;
    pen->directories[pen->count] = (struct directory){.unified = parent->unified, .fd = fd};
    return &pen->directories[pen->count++];
}

struct pen *pen_new(const struct cgroup *cgroup, pid_t owner)
{
    const struct directory *cpu = cgroup->roles[ROLE_CPU];
    const struct directory *freezer = cgroup_freezer(cgroup);
    struct pen *pen = freezer && !cgroup_is_foreign(cgroup) ? calloc(1, sizeof(*pen)) : NULL;

    if (!pen)
        return NULL;
    pen->cgroup = cgroup;
    text_format(pen->name, sizeof(pen->name), "pen-%d", owner);
    if (cpu && cpu->unified && file_printf(cpu->fd, "cgroup.subtree_control", "+cpu") < 0)
        cpu = NULL;
    pen->freezer = add_directory(pen, freezer);
    pen->cpu = add_directory(pen, cpu);
    return pen;
}

int pen_take(struct pen *pen, const struct pids *pids)
{
    cleanup_pids struct pids loose = {0};
    cleanup_pids struct pids penned = {0};
    int moved = 0;

    if (!pen->freezer || members_add(pen->parents[0]->leaf_fd, &loose) < 0 ||
        members_add(pen->freezer->fd, &penned) < 0)
        return -ENOTSUP;
    pids_sort(&loose);
    pids_sort(&penned);
    for (size_t i = 0; i < pids->count; i++) {
        struct process_identity identity;
        pid_t pid = pids->items[i];

        if (pids_sorted_contain(&penned, pid))
            continue;
        /* One that is in another pen, or in a nested job, must not be taken out of that. */
        if (!pids_sorted_contain(&loose, pid)) {
            if (process_identify(pid, &identity) == 0 && !identity.dying)
                return -EBUSY;
            continue;
        }
        for (size_t j = 0; j < pen->count; j++) {
            int r = file_printf(pen->directories[j].fd, "cgroup.procs", "%d", pid);

            if (r < 0 && r != -ESRCH)
                return r;
        }
        moved++;
    }
    return moved;
}

int pen_set(struct pen *pen, uint64_t cpu_rate, bool frozen)
{
    int r = pen->cpu ? directory_set_cpu(pen->cpu, cpu_rate) : 0;

    /* Frozen on v1, a process does not even die of SIGKILL, and its parent would wait for ever. */
    if (!pen->freezer || (frozen && !pen->freezer->unified) || (!pen->cpu && cpu_rate != UNLIMITED))
        return -ENOTSUP;
    return r < 0 ? r : directory_freeze(pen->freezer, frozen);
}

uint64_t pen_throttled_usec(const struct pen *pen)
{
    return directory_throttled_usec(pen->cpu);
}

void pen_free(struct pen *pen)
{
    if (!pen)
        return;
    pen_set(pen, UNLIMITED, false);
    for (size_t i = 0; i < pen->count; i++) {
        cleanup_pids struct pids penned = {0};

        members_add(pen->directories[i].fd, &penned);
        members_move(&penned, pen->parents[i]->leaf_fd);
        close(pen->directories[i].fd);
        /* If a fork has slipped in, the pen stays, without limits, until the job's cgroup goes. */
        unlinkat(pen->parents[i]->fd, pen->name, AT_REMOVEDIR);
    }
    free(pen);
}
