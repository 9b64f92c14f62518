/*
 * The processes of one `halter exec`. An orphan's parent no longer says whose it is, and a job may
 * have no cgroup to subdivide, so they are known by the mark that they inherit.
 */
#include "job/exec/exec.h"
#include "util/mark.h"

/* Once the command is reaped, its pid may come to name another's session. */
static bool bears_sign(const struct exec *exec, pid_t pid)
{
    if (!exec->result.command_ended && (pid == exec->spawn.pid || getsid(pid) == exec->spawn.pid))
        return true;
    return exec->mark && mark_read(pid) == exec->mark;
}

/* A process can lose the mark, as under sudo, so those below a marked one count too. */
bool exec_owns(const struct exec *exec, pid_t pid)
{
    for (struct process_identity above = {.ppid = pid}; above.ppid > 1 && above.ppid != getpid();)
        if (bears_sign(exec, above.ppid))
            return true;
        else if (process_identify(above.ppid, &above) < 0)
            break;
    return false;
}

static void search(struct exec *exec)
{
    cleanup_tree struct tree job = {0};

    members_list(exec->supervisor, &job);
    for (size_t i = 0; i < job.count; i++)
        if (bears_sign(exec, job.members[i].pid))
            tree_add(&exec->processes, &job.members[i]);
    tree_renew(&exec->processes, true);
}

void exec_list(struct exec *exec)
{
    sandbox_hold_dead(exec->supervisor->sandbox, true);
    search(exec);
    sandbox_hold_dead(exec->supervisor->sandbox, false);
}

/* What halter has stopped is halter's to continue. */
static void resume(struct exec *exec)
{
    struct supervisor *supervisor = exec->supervisor;
    struct pause *pause = &supervisor->pause;

    for (size_t i = exec->processes.count; i-- > 0;) {
        const struct tree_member *member = &exec->processes.members[i];

        if (restraints_have_stopped(supervisor, member->pid))
            continue;
        if (pause->active && pause->by_signal)
            tree_add(&pause->stopped, member);
        else
            process_signal(member->pid, member->identity.start_ticks, SIGCONT);
    }
}

static void resume_group(struct exec *exec)
{
    struct tree *processes = &exec->processes;
    size_t kept = 0;

    exec_list(exec);
    for (size_t i = 0; i < processes->count; i++)
        if (getpgid(processes->members[i].pid) == exec->spawn.pid)
            processes->members[kept++] = processes->members[i];
    processes->count = kept;
    resume(exec);
}

void exec_forward(struct exec *exec, int signal, bool to_group)
{
    if (sigaddset(&exec->forwarded, signal) < 0)
        return;
    if (signal == SIGCONT)
        resume_group(exec);
    /* It has no group of its own until it is released. */
    else if (!to_group || kill(-exec->spawn.pid, signal) < 0)
        kill(exec->spawn.pid, signal);
}

void exec_terminate(struct exec *exec)
{
    exec_list(exec);
    for (size_t i = 0; i < exec->processes.count; i++) {
        const struct tree_member *member = &exec->processes.members[i];

        /* A terminal's leader would pass it on, and the command get it twice. */
        if (member->pid != exec->spawn.pid || !exec->spawn.request.own_terminal)
            process_signal(member->pid, member->identity.start_ticks, SIGTERM);
    }
    resume(exec);
}

/*
 * A signal to a group also reaches a process that forks and exits too fast to be seen alive. The
 * command began a session, so its groups hold no other process.
 */
static void kill_groups(const struct exec *exec)
{
    cleanup_pids struct pids groups = {0};

    for (size_t i = 0; i < exec->processes.count; i++) {
        const struct tree_member *member = &exec->processes.members[i];
        /* A command that is still held is in our own session and group. */
        pid_t group = getsid(member->pid) == getsid(0) ? 0 : getpgid(member->pid);
        struct process_identity now;

        if (group > 1 && group != exec->supervisor->relay.group &&
            process_identify(member->pid, &now) == 0 &&
            now.start_ticks == member->identity.start_ticks)
            pids_add(&groups, group);
    }
    pids_sort(&groups);
    for (size_t i = 0; i < groups.count; i++)
        kill(-groups.items[i], SIGKILL);
}

/* All are stopped first, or a fork loop would fill each place as it fell free. */
void exec_kill(struct exec *exec)
{
    cleanup_tree struct tree stopped = {0};

    sandbox_hold_dead(exec->supervisor->sandbox, true);
    for (int round = 0; round < STOP_ROUNDS_MAX; round++) {
        search(exec);
        if (tree_stop_each(&exec->processes, &stopped) == 0)
            break;
    }
    kill_groups(exec);
    sandbox_hold_dead(exec->supervisor->sandbox, false);
    for (size_t i = 0; i < exec->processes.count; i++)
        process_signal(exec->processes.members[i].pid,
                       exec->processes.members[i].identity.start_ticks, SIGKILL);
}
