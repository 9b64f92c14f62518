#include "trace/muster.h"

/* One list can miss a child whose parent exits as it is read. */
#define CALM_ROUNDS 3

int muster_list(struct muster *muster, const struct trace_handlers *handlers)
{
    muster->calm_rounds = muster->surprised || muster->rounds == 0 ? 0 : muster->calm_rounds + 1;
    muster->position = 0;
    muster->surprised = false;
    muster->rounds++;
    return handlers->list(handlers->userdata, &muster->processes, &muster->glimpsed);
}

void muster_start_round(struct muster *muster)
{
    for (size_t i = 0; i < muster->followed.count; i++)
        pids_add(&muster->settled, muster->followed.items[i]);
    muster->followed.count = 0;
    pids_sort(&muster->settled);
}

/* A process that was there and is in no list may have forked before it went. */
static void settle_glimpsed(struct muster *muster)
{
    muster_start_round(muster);
    for (size_t i = 0; i < muster->glimpsed.count; i++) {
        pid_t pid = muster->glimpsed.items[i];

        muster->surprised |= !pids_sorted_contain(&muster->settled, pid) &&
                             !pids_sorted_contain(&muster->missed, pid);
    }
    for (size_t i = 0; i < muster->glimpsed.count; i++)
        pids_add(&muster->missed, muster->glimpsed.items[i]);
    muster->glimpsed.count = 0;
    pids_sort(&muster->missed);
}

int muster_next(struct muster *muster)
{
    while (muster->position < muster->processes.count) {
        const struct tree_member *process = &muster->processes.members[muster->position++];

        if (pids_sorted_contain(&muster->settled, process->pid))
            continue;
        pids_add(&muster->followed, process->pid);

        int pidfd = tree_member_lives(process)
                        ? process_hold(process->pid, process->identity.start_ticks)
                        : -ESRCH;

        if (pidfd >= 0 || tree_member_still_lives(process))
            return pidfd == -ENOENT ? -ESRCH : pidfd;
        muster->surprised = true;
    }
    settle_glimpsed(muster);
    return -ENOENT;
}

bool muster_is_complete(const struct muster *muster)
{
    return !muster->surprised && muster->calm_rounds + 1 >= CALM_ROUNDS;
}

const struct tree_member *muster_current(const struct muster *muster)
{
    return &muster->processes.members[muster->position - 1];
}

void muster_free(struct muster *muster)
{
    tree_free(&muster->processes);
    pids_free(&muster->settled);
    pids_free(&muster->followed);
    pids_free(&muster->glimpsed);
    pids_free(&muster->missed);
    *muster = (struct muster){0};
}
