/* Pausing a whole job: by the cgroup's freezer, which the job cannot notice, or else by signals. */
#include "job/supervisor.h"

void pause_begin(struct supervisor *supervisor)
{
    struct pause *pause = &supervisor->pause;

    if (pause->active)
        return;
    pause->active = true;
    pause->by_signal = cgroup_freeze(supervisor->cgroup, true) < 0;
    if (pause->by_signal)
        tree_signal(getpid(), SIGSTOP, &pause->stopped);
}

void pause_end(struct supervisor *supervisor)
{
    struct pause *pause = &supervisor->pause;

    if (!pause->active)
        return;
    pause->active = false;
    if (!pause->by_signal)
        cgroup_freeze(supervisor->cgroup, false);

    /* Children first, so that no shell wakes to find its child stopped. */
    for (size_t i = pause->stopped.count; i-- > 0;) {
        const struct tree_member *member = &pause->stopped.members[i];

        /* One that was stopped already, by Ctrl-Z for instance, stays so. */
        if (member->identity.state != 'T')
            process_signal(member->pid, member->identity.start_ticks, SIGCONT);
    }
    pause->stopped.count = 0;
}
