/* Limits that the kernel cannot hold on this host, held from samples as nearly as can be. */
#include "job/supervisor.h"

#define PIDS_DELAY_USEC (10 * USEC_PER_MSEC)

static int by_size(const void *a, const void *b)
{
    const struct process_sample *first = a, *second = b;

    return (first->held_bytes < second->held_bytes) - (first->held_bytes > second->held_bytes);
}

static int by_youth(const void *a, const void *b)
{
    const struct process_sample *first = a, *second = b;

    if (first->start_ticks != second->start_ticks)
        return first->start_ticks < second->start_ticks ? 1 : -1;
    return second->pid - first->pid;
}

/* The processes that are not on their way out already, in this order. The caller frees them. */
static struct process_sample *rank(const struct sample *sample,
                                   int (*compare)(const void *, const void *), size_t *count)
{
    struct process_sample *ranked = calloc(sample->process_count + 1, sizeof(*ranked));

    *count = 0;
    for (size_t i = 0; ranked && i < sample->process_count; i++)
        if (process_lives(sample->processes[i].pid, sample->processes[i].start_ticks))
            ranked[(*count)++] = sample->processes[i];
    if (ranked)
        qsort(ranked, *count, sizeof(*ranked), compare);
    return ranked;
}

/* As the kernel would: the largest process dies, and the rest go on. */
static void hold_memory(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t limit = limits_held_memory(supervisor);
    bool inherited = limit < limits_total_memory(supervisor->limits);
    uint64_t held = 0;
    size_t count;

    if (sample->held_bytes <= limit)
        return;

    cleanup_free struct process_sample *ranked = rank(sample, by_size, &count);

    for (size_t i = 0; i < count; i++)
        held += ranked[i].held_bytes;
    for (size_t i = 0; i < count && held > limit; i++) {
        const struct process_sample *victim = &ranked[i];
        struct actor actor = actor_make(victim->pid, victim->ppid, victim->comm);
        struct deed deed = {"kill", limit_name(LIMIT_MEMORY), &actor, sample->time_usec,
                            TELL_OFFENDER};
        struct error reason;

        error_format(&reason, 0,
                     "Process %d (%s) was killed: the job held %s of memory, and %s %s.",
                     victim->pid, victim->comm, size_format(held).text,
                     inherited ? "the cgroup that it came from allows" : "--memory is",
                     size_format(limit).text);
        journal_action(supervisor, &deed, "%s", reason.text);
        execs_note_death(supervisor, victim->pid, 0, VERDICT_MEMORY, reason.text);
        if (process_signal(victim->pid, victim->start_ticks, SIGKILL) == 0) {
            supervisor->hold.oom_kills++;
            supervisor->hold.killed_command |= members_is_command(supervisor, victim->pid);
        }
        held -= victim->held_bytes;
    }
}

/* A fork cannot be refused after the event, so the newest processes die instead. */
static void hold_pids(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t limit = supervisor->limits[LIMIT_PIDS];
    uint64_t tasks = 0;
    size_t count, killed = 0;

    if (sample->threads <= limit)
        return;

    cleanup_free struct process_sample *ranked = rank(sample, by_youth, &count);

    for (size_t i = 0; i < count; i++)
        tasks += ranked[i].threads;
    for (size_t i = 0; i < count && tasks > limit; i++) {
        if (members_is_command(supervisor, ranked[i].pid))
            continue;
        killed += process_signal(ranked[i].pid, ranked[i].start_ticks, SIGKILL) == 0;
        tasks -= ranked[i].threads;
    }
    if (tasks > limit)
        ending_begin(supervisor, VERDICT_RULE, &(struct deed){.rule = limit_name(LIMIT_PIDS)},
                     "The job was killed: its command alone had %s threads, and --pids is %s.",
                     count_format(tasks).text, count_format(limit).text);

    /* A fork loop gets here a hundred times a second. */
    struct hold *hold = &supervisor->hold;

    if (killed > 0 && sample->time_usec >= hold->pids_quiet_until_usec) {
        hold->pids_quiet_until_usec = sample->time_usec + USEC_PER_SEC;
        journal_action(supervisor,
                       &(struct deed){"kill", limit_name(LIMIT_PIDS), .audience = TELL_OPERATOR},
                       "The newest processes were killed: the job had %s processes and threads, "
                       "and --pids is %s.",
                       count_format(sample->threads).text, count_format(limit).text);
    }
}

static uint64_t pace(struct supervisor *supervisor, const struct sample *sample, enum limit limit,
                     uint64_t total, uint64_t per_second)
{
    if (!supervisor->hold.limits[limit])
        return 0;
    return pacer_update(&supervisor->hold.pacers[limit], sample->time_usec, total, per_second);
}

static uint64_t hold_rates(struct supervisor *supervisor, const struct sample *sample)
{
    const uint64_t *limits = supervisor->limits;
    const bool *held = supervisor->hold.limits;

    if (supervisor->pause.frozen) {
        pause_begin(supervisor);
        return supervisor->pause.by_signal ? PAUSE_CHECK_USEC : USEC_NEVER;
    }
    if (!held[LIMIT_CPU] && !held[LIMIT_IO_READ] && !held[LIMIT_IO_WRITE]) {
        pause_end(supervisor);
        return USEC_NEVER;
    }

    uint64_t cpu = pace(supervisor, sample, LIMIT_CPU, sample->cpu_usec,
                        limits[LIMIT_CPU] * (USEC_PER_SEC / PERCENT_FULL));
    uint64_t read =
        pace(supervisor, sample, LIMIT_IO_READ, sample->read_bytes, limits[LIMIT_IO_READ]);
    uint64_t written =
        pace(supervisor, sample, LIMIT_IO_WRITE, sample->written_bytes, limits[LIMIT_IO_WRITE]);
    uint64_t pause = MAX(cpu, MAX(read, written));

    /* A job that has been told to end needs to run in order to do so. */
    if (pause == 0 || ending_has_begun(supervisor)) {
        pause_end(supervisor);
        if (supervisor->monitor.dozes && !held[LIMIT_IO_READ] && !held[LIMIT_IO_WRITE])
            return USEC_NEVER;
        return MAX(PACE_USEC, sampler_rest(supervisor->monitor.sampler));
    }
    pause_begin(supervisor);
    return MIN(pause, PAUSE_CHECK_USEC);
}

uint64_t hold_apply(struct supervisor *supervisor, const struct sample *sample)
{
    const bool *held = supervisor->hold.limits;

    hold_memory(supervisor, sample);
    if (held[LIMIT_PIDS])
        hold_pids(supervisor, sample);

    uint64_t delay = hold_rates(supervisor, sample);

    if (!held[LIMIT_PIDS])
        return delay;
    /* Over the limit there is no rest, whatever a sample costs: a fork loop takes none. */
    if (sample->threads > supervisor->limits[LIMIT_PIDS])
        return 0;
    return MIN(delay, MAX(PIDS_DELAY_USEC, sampler_rest(supervisor->monitor.sampler)));
}
