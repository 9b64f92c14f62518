/*
 * A process can move itself to another cgroup, as `systemd-run --scope` does. It is still in the
 * job by descent, so it is still traced, sampled and killed, but the kernel's limits lose it.
 */
#include "job/supervisor.h"
#include "util/log.h"

#define SEARCH_INTERVAL_USEC (900 * USEC_PER_MSEC)
#define REASON "a process left the job's cgroup, so the kernel's limits no longer hold for it"

void strays_note(struct supervisor *supervisor, const struct actor *actor, uint64_t time_usec)
{
    struct pids *strays = &supervisor->monitor.strays;
    struct event gap = {
        .kind = EVENT_GAP, .time_usec = time_usec, .actor = *actor, .gap = {UNMEASURED, REASON}};

    if (pids_sorted_contain(strays, actor->pid))
        return;
    if (strays->count == 0)
        log_notice("process %d (%s) left the job's cgroup, and with it the kernel's limits",
                   actor->pid, actor->comm);
    pids_add(strays, actor->pid);
    pids_sort(strays);
    journal_event(supervisor, &gap);
}

void strays_search(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};
    cleanup_pids struct pids members = {0};

    /* In this order, a process that is born meanwhile is in the second list only. */
    if (cgroup_absence(supervisor->cgroup) || cgroup_is_foreign(supervisor->cgroup) ||
        supervisor->spawn.channel_fd >= 0 || roll_walk(supervisor, &tree) < 0 ||
        cgroup_list(supervisor->cgroup, &members) < 0)
        return;
    pids_sort(&members);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_member *member = &tree.members[i];
        struct actor actor = actor_make(member->pid, member->identity.ppid, member->identity.comm);

        /* A stray's children did not leave: they were never in. */
        if (!pids_sorted_contain(&members, member->pid) && tree_member_lives(member) &&
            (pids_sorted_contain(&members, actor.ppid) ||
             (supervisor->monitor.strays.count == 0 && !tree_has(&tree, actor.ppid))) &&
            !execs_are_starting(supervisor, member->pid) &&
            cgroup_has_lost(supervisor->cgroup, member->pid))
            strays_note(supervisor, &actor, job_time_usec(supervisor));
    }
}

void strays_watch(struct supervisor *supervisor, const struct sampler_input *input)
{
    struct monitor *monitor = &supervisor->monitor;

    /*
     * A trace reports a move, but not a birth in another cgroup. Either takes the job some CPU,
     * so a job that has used none since the last search needs no new one.
     */
    if (input->time_usec < monitor->strays_due_usec ||
        input->cgroup_cpu_usec == monitor->strays_cpu_usec)
        return;
    if (roll_may_have_strays(supervisor))
        strays_search(supervisor);
    monitor->strays_cpu_usec = input->cgroup_cpu_usec;
    monitor->strays_due_usec = input->time_usec + MIN(input->time_usec, SEARCH_INTERVAL_USEC);
}
