/* Listing, freezing and killing the processes of a cgroup and of those beneath it. */
#include "cgroup/internal.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"

/* Descriptors held at once while killing by pid. */
#define KILL_BATCH 256

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the cgroups are */
int subtree_visit(int dir_fd, int (*visit)(int dir_fd, void *userdata), void *userdata)
{
    struct stat status;

    /* A directory's link count tells, without reading it, that it has no subdirectory. */
    if (fstat(dir_fd, &status) == 0 && status.st_nlink == 2)
        return visit(dir_fd, userdata);

    cleanup_closedir DIR *dir = directory_list(dir_fd);

    if (!dir)
        return negative_errno();
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".") ||
            text_equal(entry->d_name, ".."))
            continue;

        /* A nested job may be removing its cgroup just now. */
        cleanup_close int child = openat(dir_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (child >= 0 && subtree_visit(child, visit, userdata) == -ENOMEM)
            return -ENOMEM;
    }
    return visit(dir_fd, userdata);
}

int members_add(int dir_fd, void *pids)
{
    cleanup_buffer struct buffer text = {0};
    int r = file_read_all(dir_fd, "cgroup.procs", &text);

    return r < 0 ? r : pids_parse(pids, buffer_text(&text));
}

int members_move(const struct pids *pids, int to_fd)
{
    for (size_t i = 0; i < pids->count; i++) {
        int r = file_printf(to_fd, "cgroup.procs", "%d", pids->items[i]);

        if (r < 0 && r != -ESRCH)
            return r;
    }
    return 0;
}

int cgroup_list(const struct cgroup *cgroup, struct pids *pids)
{
    if (cgroup->directory_count == 0)
        return -ENOTSUP;

    int r = subtree_visit(cgroup->directories[0].fd, members_add, pids);

    /* Once it is empty, a manager may remove it, with the unit that it is or is beneath. */
    return r == -ENOENT || r == -ENODEV ? 0 : r;
}

const struct directory *cgroup_freezer(const struct cgroup *cgroup)
{
    return cgroup->roles[ROLE_UNIFIED] ? cgroup->roles[ROLE_UNIFIED] : cgroup->roles[ROLE_FREEZER];
}

int directory_freeze(const struct directory *directory, bool frozen)
{
    if (directory->unified)
        return file_printf(directory->fd, "cgroup.freeze", "%d", frozen);
    return file_printf(directory->fd, "freezer.state", "%s", frozen ? "FROZEN" : "THAWED");
}

bool directory_is_frozen(const struct directory *directory)
{
    char text[64] = "";

    if (!directory->unified)
        return file_read_text(directory->fd, "freezer.state", text, sizeof(text)) == 0 &&
               !text_after(text, "THAWED");
    return file_read_text(directory->fd, "cgroup.freeze", text, sizeof(text)) == 0 && *text == '1';
}

bool cgroup_can_freeze(const struct cgroup *cgroup)
{
    const struct directory *freezer = cgroup_freezer(cgroup);

    return freezer && faccessat(freezer->fd, freezer->unified ? "cgroup.freeze" : "freezer.state",
                                W_OK, AT_EACCESS) == 0;
}

int cgroup_freeze(struct cgroup *cgroup, bool frozen)
{
    if (!cgroup_freezer(cgroup))
        return -ENOTSUP;
    return cgroup_is_foreign(cgroup) ? foreign_freeze(cgroup, frozen)
                                     : directory_freeze(cgroup_freezer(cgroup), frozen);
}

/* A pid that is still listed after its pidfd was opened has not passed to a stranger. */
static void kill_batch(int dir_fd, const pid_t *pids, size_t count)
{
    cleanup_pids struct pids still = {0};
    int pidfds[KILL_BATCH];

    for (size_t i = 0; i < count; i++)
        pidfds[i] = pidfd_open(pids[i], 0);
    members_add(dir_fd, &still);
    pids_sort(&still);
    for (size_t i = 0; i < count; i++) {
        if (pidfds[i] >= 0 && pids_sorted_contain(&still, pids[i]))
            pidfd_send_signal(pidfds[i], SIGKILL, NULL, 0);
        fd_close(&pidfds[i]);
    }
}

static int kill_members(int dir_fd, void *unused)
{
    cleanup_pids struct pids pids = {0};
    int r = members_add(dir_fd, &pids);

    for (size_t done = 0; done < pids.count; done += KILL_BATCH)
        kill_batch(dir_fd, pids.items + done, MIN(pids.count - done, KILL_BATCH));
    /* On v1 even SIGKILL waits for a thaw. */
    file_printf(dir_fd, "freezer.state", "THAWED");
    return r;
}

int subtree_kill(int dir_fd)
{
    if (file_printf(dir_fd, "cgroup.kill", "1") == 0)
        return 0;
    /* Else each death would make room for a fork loop's next child. */
    file_printf(dir_fd, "pids.max", "0");
    return subtree_visit(dir_fd, kill_members, NULL);
}

int cgroup_kill(const struct cgroup *cgroup)
{
    if (cgroup->directory_count == 0)
        return -ENOTSUP;
    /* Its owner may start something new in it, so its pids.max stays. */
    if (cgroup_is_foreign(cgroup)) {
        int r = file_printf(cgroup->directories[0].fd, "cgroup.kill", "1");

        if (r < 0 && cgroup->roles[ROLE_FREEZER])
            subtree_visit(cgroup->roles[ROLE_FREEZER]->fd, kill_members, NULL);
        return r;
    }
    if (cgroup->roles[ROLE_PIDS])
        file_printf(cgroup->roles[ROLE_PIDS]->fd, "pids.max", "0");

    int r = subtree_kill(cgroup->directories[0].fd);

    if (cgroup->roles[ROLE_FREEZER])
        subtree_kill(cgroup->roles[ROLE_FREEZER]->fd);
    return r;
}
