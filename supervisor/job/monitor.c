/* Takes samples, as often as the nearest threshold calls for, and hands them to the rules. */
#include <sys/resource.h>

#include "job/supervisor.h"
#include "util/log.h"

#define FIRST_SAMPLE_USEC (10 * USEC_PER_MSEC)
#define CPU_RULE_DELAY_USEC (100 * USEC_PER_MSEC)
#define RETRY_USEC (100 * USEC_PER_MSEC)
#define BLOCK_BYTES 512

static uint64_t timeval_usec(struct timeval time)
{
    return (uint64_t)time.tv_sec * USEC_PER_SEC + (uint64_t)time.tv_usec;
}

static void raise_to(uint64_t *peak, uint64_t value)
{
    if (value != UNMEASURED && (*peak == UNMEASURED || value > *peak))
        *peak = value;
}

static void on_firing(void *userdata, const struct firing *firing)
{
    const struct rule *rule = firing->rule;

    ending_begin(userdata, VERDICT_RULE, rule->text,
                 "The job was killed by the rule '%s': its %s was %s, above %s.", rule->text,
                 metric_name(rule->metric), metric_format(rule->metric, firing->value).text,
                 metric_format(rule->metric, rule->threshold).text);
}

/* The cgroup's list is cheaper, but only the tree has strays, and an order that totals need. */
static int list_processes(const struct supervisor *supervisor, bool needs_order, struct pids *pids,
                          struct sampler_input *input)
{
    cleanup_tree struct tree tree = {0};
    struct rusage reaped = {0};

    if (!needs_order && input->cgroup_cpu_usec != UNMEASURED &&
        supervisor->monitor.strays.count == 0)
        return cgroup_list(supervisor->cgroup, pids);

    getrusage(RUSAGE_CHILDREN, &reaped);
    input->reaped_cpu_usec = timeval_usec(reaped.ru_utime) + timeval_usec(reaped.ru_stime);
    input->reaped_read_bytes = (uint64_t)reaped.ru_inblock * BLOCK_BYTES;
    input->reaped_written_bytes = (uint64_t)reaped.ru_oublock * BLOCK_BYTES;
    input->parents_first = true;

    int r = tree_list(getpid(), &tree);
    for (size_t i = 0; r == 0 && i < tree.count; i++)
        r = pids_add(pids, tree.members[i].pid);
    return r;
}

static struct sampler_watch current_watch(const struct supervisor *supervisor)
{
    const bool *held = supervisor->hold.limits;

    return (struct sampler_watch){
        .rss_thresholds = supervisor->monitor.rss_thresholds,
        .rss_threshold_count = supervisor->monitor.rss_threshold_count,
        .held_threshold = held[LIMIT_MEMORY] ? limits_total_memory(supervisor->limits) : UNLIMITED,
        .io = held[LIMIT_IO_READ] || held[LIMIT_IO_WRITE],
    };
}

static int take_sample(struct supervisor *supervisor, const struct sampler_watch *watch,
                       bool recording, const struct sample **sample)
{
    struct monitor *monitor = &supervisor->monitor;
    cleanup_pids struct pids pids = {0};
    struct sampler_input input = {.time_usec = job_time_usec(supervisor),
                                  .cgroup_cpu_usec = cgroup_cpu_usec(supervisor->cgroup),
                                  .cgroup_memory_bytes = cgroup_memory_bytes(supervisor->cgroup)};

    *sample = monitor->strays.count == 0 ? sampler_repeat(monitor->sampler, &input) : NULL;
    if (*sample)
        return 0;
    /* A trace reports a move as it happens. */
    if (recording && !supervisor->trace)
        strays_search(supervisor);

    int r = list_processes(supervisor, watch->io, &pids, &input);
    return r < 0 ? r : sampler_take(monitor->sampler, watch, &input, &pids, sample);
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
    ending_begin(supervisor, VERDICT_CPU_TIME, limit_name(LIMIT_CPU_TIME),
                 "The job was killed: it used %s of CPU time, and --cpu-time is %s.",
                 duration_format(sample->cpu_usec).text, duration_format(limit).text);
    return USEC_NEVER;
}

static void record_sample(struct supervisor *supervisor, const struct sample *sample)
{
    uint64_t now = sample->time_usec;

    /* The first intervals are short, so that a short job has samples too. */
    supervisor->monitor.record_due_usec =
        now + MIN(supervisor->options->interval_usec, MAX(now, FIRST_SAMPLE_USEC));
    raise_to(&supervisor->result.peak_memory_bytes, cgroup_peak_memory_bytes(supervisor->cgroup));
    journal_sample(supervisor, sample);
}

static void sooner(uint64_t *delay, uint64_t other)
{
    *delay = MIN(*delay, other);
}

void monitor_sample(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;
    struct sampler_watch watch = current_watch(supervisor);
    bool recording =
        job_time_usec(supervisor) >= monitor->record_due_usec || !supervisor->result.sampled;
    uint64_t actions = supervisor->result.event_counts[EVENT_ACTION];
    uint64_t delay = oom_check(supervisor);
    const struct sample *sample;
    int r = take_sample(supervisor, &watch, recording, &sample);

    if (r < 0) {
        if (journal_degrade(supervisor, "sampling: some samples failed: %s", strerror(-r)))
            log_error("cannot sample the job, so rules may act late: %s", strerror(-r));
        timer_set_in(monitor->timer, RETRY_USEC);
        return;
    }
    update_result(supervisor, sample);
    engine_sample(monitor->engine, sample);
    sooner(&delay, check_cpu_time(supervisor, sample));
    sooner(&delay, hold_apply(supervisor, sample));
    /* The sample that led to an action is worth keeping, whenever it came. */
    if (recording || supervisor->result.event_counts[EVENT_ACTION] > actions)
        record_sample(supervisor, sample);

    sooner(&delay, sampler_delay(monitor->sampler, &watch));
    sooner(&delay, monitor->watches_cpu ? CPU_RULE_DELAY_USEC : USEC_NEVER);
    sooner(&delay,
           MAX(monitor->record_due_usec - sample->time_usec, sampler_rest(monitor->sampler)));
    timer_set_in(monitor->timer, delay);
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    struct supervisor *supervisor = userdata;

    /* Every moment now belongs to the killing. */
    if (supervisor->ending.phase != ENDING_KILL)
        monitor_sample(supervisor);
    return 0;
}

int monitor_open(struct supervisor *supervisor, struct error *error)
{
    struct monitor *monitor = &supervisor->monitor;
    const struct rules *rules = &supervisor->options->rules;

    monitor->sampler = sampler_new();
    monitor->engine = engine_new(rules, on_firing, supervisor);
    monitor->rss_thresholds = calloc(rules->count + 1, sizeof(uint64_t));
    if (!monitor->sampler || !monitor->engine || !monitor->rss_thresholds)
        return error_memory(error);
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].metric == METRIC_RSS)
            monitor->rss_thresholds[monitor->rss_threshold_count++] = rules->items[i].threshold;
        monitor->watches_cpu |= rules->items[i].metric == METRIC_CPU;
    }

    int r = timer_add(supervisor->loop, &monitor->timer, on_timer, supervisor);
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
    oom_check(supervisor);
    getrusage(RUSAGE_CHILDREN, &reaped);
    raise_to(&result->cpu_usec, cgroup_cpu);
    raise_to(&result->cpu_usec, timeval_usec(reaped.ru_utime) + timeval_usec(reaped.ru_stime));
    /* The kernel's own peak of the largest process, which samples can miss. */
    raise_to(&result->peak_rss_bytes, (uint64_t)reaped.ru_maxrss * KIB);
    raise_to(&result->peak_memory_bytes, cgroup_peak_memory_bytes(supervisor->cgroup));
}
