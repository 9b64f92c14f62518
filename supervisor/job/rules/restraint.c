/*
 * Throttles and freezes, of the whole job or of one process with its descendants. Such a family
 * is put in a pen if the job has a cgroup; else it is stopped and continued by signals.
 */
#include "job/supervisor.h"

/* A fork during a move leaves a child outside, for the next round. */
#define MOVE_ROUNDS_MAX 8

static struct restraint *find(struct restraints *all, pid_t pid)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].pid == pid)
            return &all->items[i];
    return NULL;
}

static struct restraint *find_or_add(struct restraints *all, pid_t pid, uint64_t start_ticks)
{
    struct restraint *restraint = find(all, pid);

    if (restraint ||
        array_reserve(&all->items, &all->capacity, all->count + 1, sizeof(*restraint)) < 0)
        return restraint;
    restraint = &all->items[all->count++];
    *restraint = (struct restraint){.pid = pid, .start_ticks = start_ticks, .pacer.restarts = true};
    return restraint;
}

/* The lowest of the throttles that are in force. */
static uint64_t cpu_rate(const struct supervisor *supervisor, const struct restraint *restraint)
{
    uint64_t rate = UNLIMITED;

    for (size_t i = 0; restraint && i < restraint->throttles.count; i++)
        rate = MIN(rate,
                   supervisor->options->rules.items[restraint->throttles.items[i]]->throttle_rate);
    return rate;
}

static bool lives(const struct restraint *restraint)
{
    struct process_identity identity;

    return process_identify(restraint->pid, &identity) == 0 &&
           identity.start_ticks == restraint->start_ticks;
}

static int fill_pen(struct restraint *restraint)
{
    int r = 1;

    for (int round = 0; r > 0 && round < MOVE_ROUNDS_MAX && lives(restraint); round++) {
        cleanup_tree struct tree family = {0};
        cleanup_pids struct pids pids = {0};

        r = tree_list(restraint->pid, &family);
        pids_add(&pids, restraint->pid);
        for (size_t i = 0; i < family.count; i++)
            pids_add(&pids, family.members[i].pid);
        r = r < 0 ? r : pen_take(restraint->pen, &pids);
    }
    return r;
}

static void stop_family(struct supervisor *supervisor, struct restraint *restraint)
{
    restraint->paused = true;
    if (lives(restraint))
        members_stop_family(supervisor, restraint->pid, &restraint->stopped);
}

static void continue_family(struct restraint *restraint)
{
    restraint->paused = false;
    tree_continue(&restraint->stopped);
}

static void enforce_on_family(struct supervisor *supervisor, struct restraint *restraint)
{
    bool fresh = !restraint->pen && !restraint->by_signal;

    if (fresh)
        restraint->pen = pen_new(supervisor->cgroup, restraint->pid);
    if (restraint->pen &&
        pen_set(restraint->pen, cpu_rate(supervisor, restraint), restraint->frozen) == 0 &&
        (!fresh || fill_pen(restraint) >= 0))
        return;
    pen_free(pointer_take(&restraint->pen));
    restraint->by_signal = true;
    members_prepare_stop(supervisor);
    if (!restraint->frozen) {
        continue_family(restraint);
        return;
    }
    /* A stop that is another's to undo would not last. */
    pause_end(supervisor);
    for (size_t i = 0; i < supervisor->restraints.count; i++)
        if (!supervisor->restraints.items[i].frozen)
            continue_family(&supervisor->restraints.items[i]);
    stop_family(supervisor, restraint);
}

int restraints_apply_cpu(struct supervisor *supervisor, struct error *error)
{
    supervisor->limits[LIMIT_CPU] = MIN(supervisor->options->limits[LIMIT_CPU],
                                        cpu_rate(supervisor, find(&supervisor->restraints, 0)));
    return limits_apply(supervisor, LIMIT_CPU, error);
}

static void discard(struct restraints *all, struct restraint *restraint)
{
    pen_free(restraint->pen);
    continue_family(restraint);
    tree_free(&restraint->stopped);
    pids_free(&restraint->throttles);
    *restraint = all->items[--all->count];
}

/* This may free the restraint, and move another into its place. */
static void enforce(struct supervisor *supervisor, struct restraint *restraint)
{
    bool needed = restraint->frozen || restraint->throttles.count > 0;

    if (restraint->pid == 0)
        restraints_apply_cpu(supervisor, &(struct error){0});
    else if (needed)
        enforce_on_family(supervisor, restraint);
    if (!needed)
        discard(&supervisor->restraints, restraint);
    timer_hasten(supervisor->monitor.timer, 0);
}

void restraints_throttle(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks,
                         const struct rule *rule)
{
    struct restraint *restraint = find_or_add(&supervisor->restraints, pid, start_ticks);

    if (restraint && pids_add(&restraint->throttles, (pid_t)rule->position) == 0)
        enforce(supervisor, restraint);
}

bool restraints_lift(struct supervisor *supervisor, pid_t pid, const struct rule *rule)
{
    struct restraint *restraint = find(&supervisor->restraints, pid);

    for (size_t i = 0; restraint && i < restraint->throttles.count; i++) {
        if (restraint->throttles.items[i] != (pid_t)rule->position)
            continue;
        restraint->throttles.items[i] = restraint->throttles.items[--restraint->throttles.count];
        enforce(supervisor, restraint);
        return true;
    }
    return false;
}

bool restraints_is_frozen(struct supervisor *supervisor, pid_t pid)
{
    const struct restraint *restraint = find(&supervisor->restraints, pid);

    return pid == 0 ? supervisor->pause.frozen : restraint && restraint->frozen;
}

void restraints_freeze(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks)
{
    struct restraint *restraint =
        pid ? find_or_add(&supervisor->restraints, pid, start_ticks) : NULL;

    if (restraint) {
        restraint->frozen = true;
        enforce(supervisor, restraint);
    }
    if (pid)
        return;
    for (size_t i = 0; i < supervisor->restraints.count; i++)
        if (!supervisor->restraints.items[i].frozen)
            continue_family(&supervisor->restraints.items[i]);
    supervisor->pause.frozen = supervisor->result.frozen = true;
    pause_begin(supervisor);
    timer_hasten(supervisor->monitor.timer, 0);
}

bool restraints_thaw(struct supervisor *supervisor)
{
    struct restraints *all = &supervisor->restraints;
    bool any = supervisor->pause.frozen;

    supervisor->pause.frozen = supervisor->result.frozen = false;
    pause_end(supervisor);
    for (size_t i = all->count; i-- > 0;) {
        if (!all->items[i].frozen)
            continue;
        any = true;
        all->items[i].frozen = false;
        enforce(supervisor, &all->items[i]);
    }
    return any;
}

void restraints_forget(struct supervisor *supervisor, pid_t pid)
{
    struct restraint *restraint = find(&supervisor->restraints, pid);

    if (restraint)
        discard(&supervisor->restraints, restraint);
}

void restraints_release(struct supervisor *supervisor)
{
    struct restraints *all = &supervisor->restraints;
    bool throttled = find(all, 0) != NULL;

    supervisor->pause.frozen = false;
    pause_end(supervisor);
    while (all->count > 0)
        discard(all, &all->items[0]);
    if (throttled)
        restraints_apply_cpu(supervisor, &(struct error){0});
}

bool restraints_have_stopped(const struct supervisor *supervisor, pid_t pid)
{
    for (size_t i = 0; i < supervisor->restraints.count; i++)
        if (tree_has(&supervisor->restraints.items[i].stopped, pid))
            return true;
    return tree_has(&supervisor->pause.stopped, pid);
}

static int compare_pids(const void *pid, const void *process)
{
    return *(const pid_t *)pid - ((const struct process_sample *)process)->pid;
}

static struct process_sample *sample_find(const struct sample *sample, pid_t pid)
{
    if (sample->process_count == 0)
        return NULL;
    return bsearch(&pid, sample->processes, sample->process_count, sizeof(struct process_sample),
                   compare_pids);
}

static uint64_t family_cpu_usec(const struct sample *sample, pid_t root)
{
    uint64_t total = 0;

    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *above = &sample->processes[i];

        for (size_t steps = 0; above && above->pid != root && steps < sample->process_count;
             steps++)
            above = sample_find(sample, above->ppid);
        total += above && above->pid == root ? sample->processes[i].family_cpu_usec : 0;
    }
    return total;
}

void restraints_measure(struct supervisor *supervisor, struct sample *sample)
{
    sample->withheld_rate = 0;
    for (size_t i = 0; i < supervisor->restraints.count; i++) {
        struct restraint *restraint = &supervisor->restraints.items[i];
        struct process_sample *process = sample_find(sample, restraint->pid);
        struct withholding *withholding = &restraint->withholding;
        uint64_t now = sample->time_usec;

        if (restraint->pid == 0 && supervisor->hold.limits[LIMIT_CPU])
            sample->withheld_rate =
                withholding_estimate(withholding, now, sample->cpu_usec, supervisor->pause.active);
        else if (restraint->pid == 0)
            sample->withheld_rate =
                withholding_count(withholding, now, cgroup_throttled_usec(supervisor->cgroup));
        else if (process && restraint->pen)
            process->withheld_rate =
                withholding_count(withholding, now, pen_throttled_usec(restraint->pen));
        else if (process)
            process->withheld_rate =
                withholding_estimate(withholding, now, process->cpu_usec, restraint->paused);
    }
}

uint64_t restraints_pace(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t delay = USEC_NEVER;

    for (size_t i = 0; !supervisor->pause.frozen && i < supervisor->restraints.count; i++) {
        struct restraint *restraint = &supervisor->restraints.items[i];
        uint64_t pause = USEC_NEVER;

        if (!restraint->by_signal)
            continue;
        if (!restraint->frozen)
            pause = pacer_update(&restraint->pacer, sample->time_usec,
                                 family_cpu_usec(sample, restraint->pid),
                                 cpu_rate(supervisor, restraint) * (USEC_PER_SEC / PERCENT_FULL));
        if (pause > 0)
            stop_family(supervisor, restraint);
        else
            continue_family(restraint);
        delay = MIN(delay, pause > 0 ? MIN(pause, PAUSE_CHECK_USEC) : PACE_USEC);
    }
    return delay;
}
