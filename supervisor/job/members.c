/* The job's processes: the supervisor's descendants, or for an adopted job its roster. */
#include "job/adoption/adoption.h"

/* A sandbox's init is ours, not the job's. */
static int list_descendants(const struct supervisor *supervisor, struct tree *tree)
{
    int r = tree_list(getpid(), tree);
    size_t kept = 0;

    for (size_t i = 0; i < tree->count; i++)
        if (!sandbox_is_init(supervisor->sandbox, tree->members[i].pid))
            tree->members[kept++] = tree->members[i];
    tree->count = kept;
    return r;
}

int members_list(struct supervisor *supervisor, struct tree *tree)
{
    if (!supervisor->adoption)
        return list_descendants(supervisor, tree);

    int r = following_list(supervisor);
    return r < 0 ? r : tree_copy(&supervisor->adoption->roster, tree);
}

static bool is_on_roster(const struct adoption *adoption, pid_t pid,
                         const struct process_identity *identity)
{
    const struct tree_member *member = tree_find(&adoption->roster, pid);

    return member && member->identity.start_ticks == identity->start_ticks;
}

int members_contain(struct supervisor *supervisor, pid_t pid)
{
    struct process_identity identity;

    if (!supervisor->adoption)
        return process_descends_from(pid, getpid());

    bool held = supervisor->cgroup && cgroup_holds(supervisor->cgroup, pid);
    int r = process_identify(pid, &identity);

    if (r < 0 || held || !supervisor->cgroup || cgroup_is_foreign(supervisor->cgroup))
        return r < 0 ? r : held;
    if (is_on_roster(supervisor->adoption, pid, &identity))
        return 1;
    r = following_list(supervisor);
    return r < 0 ? r : is_on_roster(supervisor->adoption, pid, &identity);
}

bool members_is_command(const struct supervisor *supervisor, pid_t pid)
{
    const struct adoption *adoption = supervisor->adoption;

    for (size_t i = 0; adoption && i < adoption->elder_count; i++)
        if (adoption->elders[i].named && adoption->elders[i].process.pid == pid)
            return true;
    return pid == supervisor->spawn.pid;
}

static bool lives(pid_t pid)
{
    struct process_identity identity;

    return process_identify(pid, &identity) == 0 && !identity.dying;
}

bool members_command_lives(const struct supervisor *supervisor)
{
    const struct adoption *adoption = supervisor->adoption;

    for (size_t i = 0; adoption && i < adoption->elder_count; i++)
        if (adoption->elders[i].named && !lives(adoption->elders[i].process.pid))
            return false;
    return !supervisor->result.command_ended && (adoption || lives(supervisor->spawn.pid));
}

void members_prepare_stop(struct supervisor *supervisor)
{
    if (supervisor->adoption && following_list(supervisor) == 0)
        release_note_stop(supervisor);
}

void members_stop(struct supervisor *supervisor, struct tree *stopped)
{
    if (!supervisor->adoption) {
        tree_stop(getpid(), stopped);
        return;
    }
    for (int round = 0; round < STOP_ROUNDS_MAX; round++) {
        members_prepare_stop(supervisor);
        if (tree_stop_each(&supervisor->adoption->roster, stopped) == 0)
            return;
    }
}

/* The descendants of a service's process can be in other units, such as users' sessions. */
static void stop_held(struct supervisor *supervisor, pid_t pid, struct tree *family,
                      struct tree *stopped)
{
    for (int round = 0; round < STOP_ROUNDS_MAX; round++) {
        size_t kept = 0;

        tree_list(pid, family);
        for (size_t i = 0; i < family->count; i++)
            if (cgroup_holds(supervisor->cgroup, family->members[i].pid))
                family->members[kept++] = family->members[i];
        family->count = kept;
        if (tree_stop_each(family, stopped) == 0)
            return;
    }
}

void members_stop_below(struct supervisor *supervisor, pid_t pid, struct tree *family)
{
    cleanup_tree struct tree stopped = {0};

    if (cgroup_is_foreign(supervisor->cgroup))
        stop_held(supervisor, pid, family, &stopped);
    else
        tree_signal(pid, SIGSTOP, family);
}

void members_stop_family(struct supervisor *supervisor, pid_t pid, struct tree *stopped)
{
    cleanup_tree struct tree family = {0};

    if (!cgroup_is_foreign(supervisor->cgroup)) {
        tree_stop(pid, stopped);
        return;
    }
    if (tree_add(&family, &(struct tree_member){pid}) == 0 && tree_renew(&family, false) == 0)
        tree_stop_each(&family, stopped);
    stop_held(supervisor, pid, &family, stopped);
}

/*
 * With no cgroup, a child that is forked just before its parent dies would be out of sight, so all
 * are stopped first. The elders are not, since a shell would see that.
 */
static void kill_roster(struct supervisor *supervisor)
{
    const struct tree *roster = &supervisor->adoption->roster;
    cleanup_tree struct tree stopped = {0};

    for (int round = 0; round < STOP_ROUNDS_MAX; round++) {
        cleanup_tree struct tree younger = {0};
        cleanup_pids struct pids all = {0};

        members_prepare_stop(supervisor);
        tree_pids(roster, &all);
        for (size_t i = 0; cgroup_absence(supervisor->cgroup) && i < roster->count; i++)
            if (pids_sorted_contain(&all, roster->members[i].identity.ppid))
                tree_add(&younger, &roster->members[i]);
        if (tree_stop_each(&younger, &stopped) == 0)
            break;
    }
    for (size_t i = 0; i < roster->count; i++)
        process_signal(roster->members[i].pid, roster->members[i].identity.start_ticks, SIGKILL);
}

void members_kill(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};

    if (supervisor->adoption)
        kill_roster(supervisor);
    else
        tree_signal(getpid(), SIGKILL, &tree);
}
