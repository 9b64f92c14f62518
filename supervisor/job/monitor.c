/* Takes samples, as often as the nearest threshold calls for, and hands them to the rules. */
#include <sys/resource.h>

#include "job/adoption.h"
#include "util/log.h"

#define FIRST_SAMPLE_USEC (10 * USEC_PER_MSEC)
/* For rules on what cannot be foreseen, and for any that is waiting out its `for`. */
#define RULE_DELAY_USEC (50 * USEC_PER_MSEC)
#define RETRY_USEC (100 * USEC_PER_MSEC)
#define BLOCK_BYTES 512

static void raise_to(uint64_t *peak, uint64_t value)
{
    if (value != UNMEASURED && (*peak == UNMEASURED || value > *peak))
        *peak = value;
}

/* The cgroup's list is cheaper, but only the tree has strays, and an order that totals need. */
static int list_processes(struct supervisor *supervisor, bool needs_order, struct pids *pids,
                          struct sampler_input *input)
{
    cleanup_tree struct tree tree = {0};
    struct rusage reaped = {0};

    if (!needs_order && input->cgroup_cpu_usec != UNMEASURED &&
        supervisor->monitor.strays.count == 0 &&
        !(supervisor->adoption && supervisor->adoption->has_headless))
        return cgroup_list(supervisor->cgroup, pids);

    getrusage(RUSAGE_CHILDREN, &reaped);
    sandbox_add_usage(supervisor->sandbox, &reaped);
    input->reaped_cpu_usec = timeval_usec(reaped.ru_utime) + timeval_usec(reaped.ru_stime);
    input->reaped_read_bytes = (uint64_t)reaped.ru_inblock * BLOCK_BYTES;
    input->reaped_written_bytes = (uint64_t)reaped.ru_oublock * BLOCK_BYTES;
    input->parents_first = true;

    int r = members_list(supervisor, &tree);
    for (size_t i = 0; r == 0 && i < tree.count; i++)
        r = pids_add(pids, tree.members[i].pid);
    return r;
}

static struct sampler_watch current_watch(const struct supervisor *supervisor)
{
    const bool *held = supervisor->hold.limits;
    struct sampler_watch watch = supervisor->monitor.watch;

    watch.held_threshold = limits_held_memory(supervisor);
    watch.extras |= held[LIMIT_IO_READ] || held[LIMIT_IO_WRITE] ? READ_IO : 0U;
    return watch;
}

static int take_sample(struct supervisor *supervisor, const struct sampler_watch *watch,
                       struct sample **sample)
{
    struct monitor *monitor = &supervisor->monitor;
    cleanup_pids struct pids pids = {0};
    struct sampler_input input = {.time_usec = job_time_usec(supervisor),
                                  .cgroup_cpu_usec = cgroup_cpu_usec(supervisor->cgroup),
                                  .cgroup_memory_bytes = cgroup_memory_bytes(supervisor->cgroup),
                                  .exited_cpu_usec = monitor->exited_cpu_usec,
                                  .paused = supervisor->pause.active};

    strays_watch(supervisor, &input);
    *sample = monitor->strays.count == 0 ? sampler_repeat(monitor->sampler, &input) : NULL;
    if (!*sample) {
        int r = list_processes(supervisor, watch->extras & READ_IO, &pids, &input);

        if (r >= 0)
            r = sampler_take(monitor->sampler, watch, &input, &pids, sample);
        if (r < 0)
            return r;
    }

    uint64_t stalled =
        monitor->watches_pressure ? cgroup_stall_usec(supervisor->cgroup) : UNMEASURED;

    if (stalled != UNMEASURED)
        (*sample)->pressure = rate_update(&monitor->pressure, input.time_usec, stalled);
    restraints_measure(supervisor, *sample);
    return 0;
}

static void update_result(struct supervisor *supervisor, const struct sample *sample)
{
    struct result *result = &supervisor->result;

    result->latest = *sample;
    result->latest.processes = NULL;
    result->sampled = true;
    result->logs_truncated = output_is_truncated(&supervisor->output);
    result->wall_usec = sample->time_usec;
    result->cpu_usec = sample->cpu_usec;
    raise_to(&result->peak_rss_bytes, sample->rss_bytes);
    raise_to(&result->peak_memory_bytes, sample->memory_bytes);
    raise_to(&result->peak_threads, sample->threads);
}

/* Returns the soonest that the job, on every core, could use up its CPU time. */
static uint64_t check_cpu_time(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t limit = supervisor->limits[LIMIT_CPU_TIME];

    if (limit == UNLIMITED)
        return USEC_NEVER;
    if (sample->cpu_usec < limit)
        return MAX((limit - sample->cpu_usec) / (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1),
                   sampler_rest(supervisor->monitor.sampler));
    ending_begin(supervisor, VERDICT_CPU_TIME, &(struct deed){.rule = limit_name(LIMIT_CPU_TIME)},
                 "The job was killed: it used %s of CPU time, and --cpu-time is %s.",
                 duration_format(sample->cpu_usec).text, duration_format(limit).text);
    return USEC_NEVER;
}

/* What halter could not ptrace shows no IO, and before Linux 6.2 no open files. */
static void note_hidden(struct supervisor *supervisor, const struct sample *sample, unsigned extras)
{
    static const char text[] =
        "halter may not read the IO or the files of a process that has another user or is setuid, "
        "so sampled limits and rules on those miss it; that takes root with CAP_SYS_PTRACE";

    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        cleanup_buffer struct buffer io = {0};
        struct process_identity identity;

        if (!(extras & (READ_IO | READ_OWN_WRITES)) &&
            !(extras & READ_FILES && process->files == UNMEASURED))
            continue;
        if (process_read(process->pid, "io", &io) == -EACCES &&
            process_identify(process->pid, &identity) == 0 && !identity.dying &&
            (!identity.forked || process->pid != supervisor->spawn.pid) &&
            journal_degrade(supervisor, "sampling: %s", text))
            log_notice("%s", text);
    }
}

static void record_sample(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t now = sample->time_usec;

    /* The first intervals are short, so that a short job has samples too. */
    supervisor->monitor.record_due_usec =
        now + MIN(supervisor->options->interval_usec, MAX(now, FIRST_SAMPLE_USEC));
    supervisor->monitor.acted = false;
    if (supervisor->machine)
        return;
    raise_to(&supervisor->result.peak_memory_bytes, cgroup_peak_memory_bytes(supervisor->cgroup));
    journal_sample(supervisor, sample);
}

static void sooner(uint64_t *delay, uint64_t other)
{
    *delay = MIN(*delay, other);
}

static void note_failure(struct supervisor *supervisor, int code)
{
    if (journal_degrade(supervisor, "sampling: some samples failed: %s", strerror(-code)))
        log_error("cannot sample the job, so rules may act late: %s", strerror(-code));
}

void monitor_sample(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;
    struct sampler_watch watch = current_watch(supervisor);
    uint64_t delay = oom_check(supervisor);
    struct sample *sample;
    int r = take_sample(supervisor, &watch, &sample);

    if (r < 0) {
        note_failure(supervisor, r);
        timer_set_in(monitor->timer, RETRY_USEC);
        return;
    }
    opaque_weigh(supervisor, sample);

    const struct sample *shown = opaque_veil(supervisor->plan, sample, &(struct sample){0});

    if (supervisor->machine)
        machine_take_own_sample(supervisor, sample);
    else
        update_result(supervisor, shown);

    bool by_descent = supervisor->adoption && following_take_sample(supervisor, sample);

    r = engine_sample(monitor->engine, shown);
    if (r < 0)
        note_failure(supervisor, r);
    sooner(&delay, check_cpu_time(supervisor, sample));
    sooner(&delay, hold_apply(supervisor, sample));
    sooner(&delay, restraints_pace(supervisor, sample));
    if (monitor->acted || sample->time_usec >= monitor->record_due_usec) {
        note_hidden(supervisor, shown, watch.extras);
        record_sample(supervisor, shown);
    }

    uint64_t routine = MIN(monitor->record_due_usec - sample->time_usec, USEC_PER_SEC);

    if (monitor->polls || engine_is_waiting(monitor->engine) || by_descent)
        sooner(&routine, RULE_DELAY_USEC);
    sooner(&delay, MAX(routine, sampler_rest(monitor->sampler)));
    sooner(&delay, sampler_delay(monitor->sampler, &watch));
    timer_set_in(monitor->timer, delay);
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    struct supervisor *supervisor = userdata;

    tracing_catch_up(supervisor);
    ending_reap(supervisor);
    /* Once the killing has begun, every moment belongs to it. */
    if (supervisor->ending.phase != ENDING_KILL && !supervisor->ending.over)
        monitor_sample(supervisor);
    return 0;
}

static void watch_rule(struct monitor *monitor, const struct rule *rule)
{
    static const unsigned extras[SUBJECT_COUNT][2] = {
        [SUBJECT_FILES] = {READ_FILES, READ_FILES},
        [SUBJECT_WRITTEN] = {READ_IO, READ_OWN_WRITES},
        [SUBJECT_IDLE] = {READ_CLOCK, READ_CLOCK}};
    struct sampler_watch *watch = &monitor->watch;
    bool each = rule->per_process;

    watch->extras |= extras[rule->subject][each];
    monitor->watches_pressure |= rule->subject == SUBJECT_PRESSURE;
    if (rule->subject == SUBJECT_RSS)
        watch->thresholds[watch->threshold_count++] =
            (struct threshold){each ? ON_PROCESS_RSS : ON_JOB_RSS, rule->threshold};
    else if (rule->subject == SUBJECT_MEMORY)
        watch->thresholds[watch->threshold_count++] =
            (struct threshold){each ? ON_PROCESS_MEMORY : ON_JOB_MEMORY, rule->threshold};
    else if (!subject_is_event(rule->subject))
        monitor->polls = true;
}

int monitor_watch_rules(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;
    const struct rules *rules = &supervisor->options->rules;
    struct threshold *thresholds = calloc(rules->count + 1, sizeof(*thresholds));

    if (!thresholds)
        return -ENOMEM;
    free(monitor->watch.thresholds);
    monitor->watch = (struct sampler_watch){.thresholds = thresholds};
    for (size_t i = 0; i < rules->count; i++)
        watch_rule(monitor, rules->items[i]);
    return 0;
}

int monitor_open(struct supervisor *supervisor, struct error *error)
{
    struct monitor *monitor = &supervisor->monitor;

    monitor->sampler = sampler_new();
    rate_start(&monitor->pressure, 0);

    int r = monitor->sampler ? timer_add(supervisor->loop, &monitor->timer, on_timer, supervisor)
                             : -ENOMEM;
    if (r < 0)
        return error_system(error, r, "cannot start the sampler");
    timer_set_in(monitor->timer, FIRST_SAMPLE_USEC);
    oom_watch(supervisor);
    return 0;
}

void monitor_finish(struct supervisor *supervisor)
{
    struct result *result = &supervisor->result;
    uint64_t cgroup_cpu = cgroup_cpu_usec(supervisor->cgroup);
    struct rusage reaped = {0};

    result->wall_usec = job_time_usec(supervisor);
    tracing_catch_up(supervisor);
    oom_check(supervisor);
    if (supervisor->machine) {
        machine_finish(supervisor);
        return;
    }
    getrusage(RUSAGE_CHILDREN, &reaped);
    sandbox_add_usage(supervisor->sandbox, &reaped);

    uint64_t exited = supervisor->monitor.exited_cpu_usec;

    exited -= MIN(exited, sampler_earlier_cpu_usec(supervisor->monitor.sampler));
    raise_to(&result->cpu_usec, cgroup_cpu == UNMEASURED ? exited : cgroup_cpu);
    if (!supervisor->plan->tier)
        raise_to(&result->peak_threads, cgroup_peak_threads(supervisor->cgroup));
    if (supervisor->adoption)
        return;
    raise_to(&result->cpu_usec, timeval_usec(reaped.ru_utime) + timeval_usec(reaped.ru_stime));
    /* The kernel's own peak of the largest process, which samples can miss. */
    if (!supervisor->plan->tier)
        raise_to(&result->peak_rss_bytes, (uint64_t)reaped.ru_maxrss * KIB);
    raise_to(&result->peak_memory_bytes, cgroup_peak_memory_bytes(supervisor->cgroup));
}
