/* Pausing a whole job: by the cgroup's freezer, which the job cannot notice, or else by signals. */
#include "job/supervisor.h"

void pause_begin(struct supervisor *supervisor)
{
    struct pause *pause = &supervisor->pause;

    if (!pause->active)
        pause->by_signal = cgroup_freeze(supervisor->cgroup, true) < 0;
    pause->active = true;
    /* Anyone can undo a stop, and the freezer does not reach a stray, so each call looks again. */
    if (pause->by_signal)
        tree_stop(getpid(), &pause->stopped);
    for (size_t i = 0; !pause->by_signal && pause->frozen && i < supervisor->monitor.strays.count;
         i++)
        if (process_descends_from(supervisor->monitor.strays.items[i], getpid()) > 0)
            tree_stop(supervisor->monitor.strays.items[i], &pause->stopped);
}

void pause_end(struct supervisor *supervisor)
{
    struct pause *pause = &supervisor->pause;

    if (!pause->active || pause->frozen)
        return;
    pause->active = false;
    if (!pause->by_signal)
        cgroup_freeze(supervisor->cgroup, false);
    tree_continue(&pause->stopped);
}
