/* Pausing a whole job: by the cgroup's freezer, which the job cannot notice, or else by signals. */
#include "job/supervisor.h"

void pause_begin(struct supervisor *supervisor)
{
    const struct pids *strays = &supervisor->monitor.strays;
    struct pause *pause = &supervisor->pause;

    if (!pause->active)
        pause->by_signal = cgroup_freeze(supervisor->cgroup, true) < 0;
    pause->active = true;
    if (pause->by_signal || pause->frozen)
        group_reclaim_terminal(supervisor);
    /* Anyone can undo a stop, and the freezer does not reach a stray, so each call looks again. */
    if (pause->by_signal)
        members_stop(supervisor, &pause->stopped);
    if (pause->by_signal || !pause->frozen || strays->count == 0)
        return;
    members_prepare_stop(supervisor);
    for (size_t i = 0; i < strays->count; i++)
        if (members_contain(supervisor, strays->items[i]) > 0)
            tree_stop(strays->items[i], &pause->stopped);
}

void pause_end(struct supervisor *supervisor)
{
    struct pause *pause = &supervisor->pause;

    if (!pause->active || pause->frozen)
        return;
    pause->active = false;
    group_lend_terminal(supervisor);
    if (!pause->by_signal)
        cgroup_freeze(supervisor->cgroup, false);
    tree_continue(&pause->stopped);
}
