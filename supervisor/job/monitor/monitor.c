/* Takes samples, as often as the nearest threshold calls for, and hands them to the rules. */
#include <sys/resource.h>

#include "job/adoption/adoption.h"
#include "util/log.h"

#define FIRST_SAMPLE_USEC (10 * USEC_PER_MSEC)
/* For rules on what cannot be foreseen, and for any that is waiting out its `for`. */
#define RULE_DELAY_USEC (50 * USEC_PER_MSEC)
#define RETRY_USEC (100 * USEC_PER_MSEC)

static void raise_to(uint64_t *peak, uint64_t value)
{
    if (value != UNMEASURED && (*peak == UNMEASURED || value > *peak))
        *peak = value;
}

static struct sampler_watch current_watch(const struct supervisor *supervisor)
{
    const bool *held = supervisor->hold.limits;
    struct sampler_watch watch = supervisor->monitor.watch;

    watch.held_threshold = limits_held_memory(supervisor);
    watch.extras |= held[LIMIT_IO_READ] || held[LIMIT_IO_WRITE] ? READ_IO : 0U;
    return watch;
}

/* Whether the CPU time that the sampler goes by is that of the whole job. */
static bool may_know_all(const struct supervisor *supervisor)
{
    return supervisor->monitor.strays.count == 0 && !supervisor->monitor.roll.has_grown &&
           !supervisor->monitor.alarmed &&
           !(supervisor->adoption && cgroup_absence(supervisor->cgroup));
}

static int take_sample(struct supervisor *supervisor, const struct sampler_watch *watch,
                       struct sample **sample)
{
    struct monitor *monitor = &supervisor->monitor;
    struct sampler_input input = {.time_usec = job_time_usec(supervisor),
                                  .cgroup_cpu_usec = cgroup_cpu_usec(supervisor->cgroup),
                                  .cgroup_memory_bytes = cgroup_memory_bytes(supervisor->cgroup),
                                  .exited_cpu_usec = monitor->exited_cpu_usec,
                                  .paused = supervisor->pause.active};

    strays_watch(supervisor, &input);
    *sample = may_know_all(supervisor) ? sampler_repeat(monitor->sampler, &input) : NULL;
    if (!*sample) {
        int r = roll_call(supervisor, watch->extras & READ_IO, &input);

        if (r >= 0)
            r = sampler_take(monitor->sampler, watch, &input, sample);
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
    struct error cause;

    if (code != -ELIBACC || reader_load(&cause) == 0)
        error_format(&cause, 0, "%s", strerror(-code));
    if (journal_degrade(supervisor, "sampling: some samples failed: %s", cause.text))
        log_error("cannot sample the job, so rules may act late: %s", cause.text);
}

/* An idle job needs no watching, if we are told when one of its processes runs or forks. */
static void consider_dozing(struct supervisor *supervisor, const struct sampler_watch *watch)
{
    struct monitor *monitor = &supervisor->monitor;
    bool worth_it = monitor->polls || supervisor->hold.limits[LIMIT_CPU] ||
                    watch_lowest_bytes(watch) != UINT64_MAX;

    bool covered = sampler_set_alarms(monitor->sampler, worth_it && roll_is_told(supervisor));

    monitor->alarmed = false;
    monitor->dozes = covered && !monitor->polls_idle_job && may_know_all(supervisor);
}

void monitor_rouse(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;

    if (monitor->dozes)
        timer_hasten(monitor->timer, 0);
    monitor->dozes = false;
}

void monitor_take_alarm(struct supervisor *supervisor)
{
    supervisor->monitor.alarmed = true;
    monitor_rouse(supervisor);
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
        roll_forget(supervisor);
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
    consider_dozing(supervisor, &watch);
    sooner(&delay, check_cpu_time(supervisor, sample));
    sooner(&delay, hold_apply(supervisor, sample));
    sooner(&delay, restraints_pace(supervisor, sample));
    if (monitor->acted || sample->time_usec >= monitor->record_due_usec) {
        note_hidden(supervisor, shown, watch.extras);
        record_sample(supervisor, shown);
    }

    uint64_t routine = MIN(monitor->record_due_usec - sample->time_usec, USEC_PER_SEC);

    if ((monitor->polls && !monitor->dozes) || engine_is_waiting(monitor->engine) || by_descent)
        sooner(&routine, RULE_DELAY_USEC);
    sooner(&delay, MAX(routine, sampler_rest(monitor->sampler)));
    timer_set_in(monitor->timer, delay);
    timer_set_in(monitor->glance_timer,
                 monitor->dozes ? USEC_NEVER : sampler_delay(monitor->sampler, &watch));
}

/* Once the killing has begun, every moment belongs to it. */
static bool catch_up(struct supervisor *supervisor)
{
    tracing_catch_up(supervisor);
    ending_reap(supervisor);
    return supervisor->ending.phase != ENDING_KILL && !supervisor->ending.over;
}

static void on_timer(void *userdata)
{
    if (catch_up(userdata))
        monitor_sample(userdata);
}

/* Memory takes CPU time to fill. A job that has used too little is not read. */
static void on_glance(void *userdata)
{
    struct supervisor *supervisor = userdata;
    struct sampler_watch watch = current_watch(supervisor);

    if (!catch_up(supervisor))
        return;

    bool counted = !supervisor->plan->tier && !supervisor->monitor.alarmed &&
                   supervisor->monitor.strays.count == 0 &&
                   (!cgroup_absence(supervisor->cgroup) ||
                    (roll_is_told(supervisor) && !supervisor->monitor.roll.has_grown));
    uint64_t respite = counted ? sampler_respite(supervisor->monitor.sampler, &watch,
                                                 cgroup_cpu_usec(supervisor->cgroup))
                               : 0;

    if (respite > 0)
        timer_set_in(supervisor->monitor.glance_timer, respite);
    else
        monitor_sample(supervisor);
}

static void watch_rule(struct monitor *monitor, const struct rule *rule)
{
    static const unsigned extras[SUBJECT_COUNT][2] = {
        [SUBJECT_FILES] = {READ_FILES, READ_FILES},
        [SUBJECT_WRITTEN] = {READ_IO, READ_OWN_WRITES},
        [SUBJECT_IDLE] = {READ_CLOCK, READ_CLOCK}};
    static const bool takes_work[SUBJECT_COUNT] = {[SUBJECT_CPU] = true,
                                                   [SUBJECT_RSS] = true,
                                                   [SUBJECT_MEMORY] = true,
                                                   [SUBJECT_PROCESSES] = true};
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
    monitor->polls_idle_job |= !subject_is_event(rule->subject) && !takes_work[rule->subject];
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

static bool only_records(const struct supervisor *supervisor)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (supervisor->hold.limits[limit])
            return false;
    return !supervisor->plan->target && !supervisor->plan->tier &&
           supervisor->options->rules.count == 0 &&
           supervisor->limits[LIMIT_CPU_TIME] == UNLIMITED &&
           limits_held_memory(supervisor) == UNLIMITED;
}

int monitor_load(const struct supervisor *supervisor, struct error *error)
{
    return only_records(supervisor) ? 0 : reader_load(error);
}

int monitor_open(struct supervisor *supervisor, struct error *error)
{
    struct monitor *monitor = &supervisor->monitor;
    int r = monitor_load(supervisor, error);

    if (r < 0)
        return r;
    monitor->sampler = sampler_new();
    rate_start(&monitor->pressure, 0);
    r = monitor->sampler ? timer_add(supervisor->loop, &monitor->timer, on_timer, supervisor)
                         : -ENOMEM;
    if (r >= 0)
        r = timer_add(supervisor->loop, &monitor->glance_timer, on_glance, supervisor);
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
