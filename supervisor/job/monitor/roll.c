/*
 * Which processes a sample is to read. A walk of the tree opens three files for each, so while the
 * trace has told of every fork, a large job's list is only brought up to date.
 */
#include <sys/resource.h>

#include "job/adoption/adoption.h"

#define BLOCK_BYTES 512
/* Up to here a walk takes under a millisecond, and does not wait for a backlog of events. */
#define SMALL_JOB 32
#define NEWCOMERS_MAX 4096
/* The tree is still walked, for a thousandth of the time. */
#define WALK_REST_FACTOR 1000

bool roll_is_told(const struct supervisor *supervisor)
{
    return supervisor->trace && trace_client_is_fed(supervisor->trace) && !supervisor->adoption &&
           !supervisor->monitor.roll.has_gap;
}

static bool may_skip_walk(const struct supervisor *supervisor)
{
    return roll_is_told(supervisor) &&
           job_time_usec(supervisor) < supervisor->monitor.roll.walk_due_usec;
}

void roll_take_event(struct supervisor *supervisor, const struct event *event)
{
    struct roll *roll = &supervisor->monitor.roll;

    if (event->kind == EVENT_GAP && !event->actor.pid)
        roll->has_gap = true;
    else if (event->kind != EVENT_FORK)
        return;
    else if (roll->newcomers.count >= NEWCOMERS_MAX ||
             pids_add(&roll->newcomers, event->actor.pid) < 0)
        roll->walk_due_usec = 0;
    roll->has_grown = true;
    monitor_rouse(supervisor);
}

int roll_walk(struct supervisor *supervisor, struct tree *tree)
{
    struct roll *roll = &supervisor->monitor.roll;
    uint64_t began = job_time_usec(supervisor);
    int r = members_list(supervisor, tree);

    roll->walk_due_usec = r < 0 || tree->count <= SMALL_JOB
                              ? 0
                              : began + (job_time_usec(supervisor) - began) * WALK_REST_FACTOR;
    return r;
}

bool roll_may_have_strays(struct supervisor *supervisor)
{
    struct roll *roll = &supervisor->monitor.roll;
    bool may = !may_skip_walk(supervisor);

    if (roll->is_by_descent)
        return true;
    for (size_t i = 0; !may && i < roll->newcomers.count; i++)
        may = cgroup_has_lost(supervisor->cgroup, roll->newcomers.items[i]);
    roll->newcomers.count = 0;
    return may;
}

/* Parents stay ahead of their children, since they were forked first. */
static int add_newcomers(struct supervisor *supervisor, const struct pids *walked,
                         struct pids *pids)
{
    struct pids *newcomers = &supervisor->monitor.roll.newcomers;
    size_t waiting = 0;

    for (size_t i = 0; i < newcomers->count; i++) {
        pid_t pid = newcomers->items[i];
        const struct reading *known = sampler_find(supervisor->monitor.sampler, pid);
        struct process_identity identity;

        if (!known && pids_sorted_contain(walked, pid))
            continue;

        int r = process_identify(pid, &identity);

        /* If it has the pid of one that has ended, this sample takes it for a stranger. */
        if (r < 0 ? r != -ESRCH : known && known->process.start_ticks != identity.start_ticks)
            newcomers->items[waiting++] = pid;
        else if (r == 0 && !known && members_contain(supervisor, pid) > 0 &&
                 pids_add(pids, pid) < 0)
            return -ENOMEM;
    }
    newcomers->count = waiting;
    return 0;
}

/* A walk can miss a process whose parent exits meanwhile, so it only adds to what is known. */
static int list_by_descent(struct supervisor *supervisor, struct pids *pids)
{
    const struct roll *roll = &supervisor->monitor.roll;
    cleanup_tree struct tree tree = {0};
    cleanup_pids struct pids walked = {0};
    int r = roll->is_by_descent && may_skip_walk(supervisor) ? 0 : roll_walk(supervisor, &tree);

    for (size_t i = 0; r == 0 && i < tree.count; i++)
        r = pids_add(pids, tree.members[i].pid);
    if (r < 0 || !roll_is_told(supervisor))
        return r;
    r = tree_pids(&tree, &walked);
    for (size_t i = 0; r == 0 && i < roll->pids.count; i++)
        if (!pids_sorted_contain(&walked, roll->pids.items[i]) &&
            sampler_find(supervisor->monitor.sampler, roll->pids.items[i]))
            r = pids_add(pids, roll->pids.items[i]);
    return r < 0 ? r : add_newcomers(supervisor, &walked, pids);
}

static void add_reaped(const struct supervisor *supervisor, struct sampler_input *input)
{
    struct rusage reaped = {0};

    getrusage(RUSAGE_CHILDREN, &reaped);
    sandbox_add_usage(supervisor->sandbox, &reaped);
    input->reaped_cpu_usec = timeval_usec(reaped.ru_utime) + timeval_usec(reaped.ru_stime);
    input->reaped_read_bytes = (uint64_t)reaped.ru_inblock * BLOCK_BYTES;
    input->reaped_written_bytes = (uint64_t)reaped.ru_oublock * BLOCK_BYTES;
}

/* The cgroup's list is cheaper, but only the tree has strays, and an order that totals need. */
int roll_call(struct supervisor *supervisor, bool needs_order, struct sampler_input *input)
{
    struct roll *roll = &supervisor->monitor.roll;
    cleanup_pids struct pids pids = {0};
    bool by_descent = needs_order || input->cgroup_cpu_usec == UNMEASURED ||
                      supervisor->monitor.strays.count > 0 ||
                      (supervisor->adoption && supervisor->adoption->has_headless);

    if (by_descent)
        add_reaped(supervisor, input);

    int r =
        by_descent ? list_by_descent(supervisor, &pids) : cgroup_list(supervisor->cgroup, &pids);

    if (r < 0)
        return r;

    struct pids earlier = roll->pids;

    roll->pids = pids;
    pids = earlier;
    roll->is_by_descent = input->parents_first = by_descent;
    roll->has_grown = by_descent && roll_is_told(supervisor) && roll->newcomers.count > 0;
    input->pids = &roll->pids;
    input->carried = by_descent && roll_is_told(supervisor);
    return 0;
}

void roll_forget(struct supervisor *supervisor)
{
    supervisor->monitor.roll.walk_due_usec = 0;
    supervisor->monitor.roll.has_grown = true;
    monitor_rouse(supervisor);
}
