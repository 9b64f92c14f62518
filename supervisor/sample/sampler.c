#include "sample/sampler.h"

#include "sample/sharing.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/units.h"

/* One core faults in 1 to 2 GiB a second, and several times that with huge pages. */
#define GROWTH_BYTES_PER_USEC 8192
#define DELAY_MIN_USEC (2 * USEC_PER_MSEC)
#define IDLE_DELAY_MIN_USEC (10 * USEC_PER_MSEC)
/* The cgroup's CPU total moves only at scheduler ticks, of up to 10 ms. */
#define IDLE_AFTER_USEC (25 * USEC_PER_MSEC)
/* Reclaim shrinks even an idle process. */
#define REPEAT_MAX_USEC (5 * USEC_PER_SEC)

/* Work is followed by a rest of so many times its cost. */
#define SAMPLE_REST_FACTOR 4
#define CONFIRM_REST_FACTOR 10
#define REFRESH_REST_FACTOR 500
/* Beyond these, measuring just for display would hold the loop up for more than 20 ms. */
#define REFRESH_MAX_BYTES (2 * GIB)
#define REFRESH_MAX_PROCESSES 200

/* What processes have used, with the children that they have reaped. */
struct work {
    uint64_t cpu_usec;
    uint64_t read_bytes;
    uint64_t written_bytes;
};

struct sampler {
    struct reader reader;
    struct readings current;
    struct readings previous;
    struct process_sample *processes;
    size_t process_capacity;
    struct sample sample;
    struct rate rate;

    uint64_t departed_cpu_usec; /* what vanished processes had used when last seen */
    uint64_t read_usec;         /* when the processes were last read */
    uint64_t busy_usec;         /* when CPU use was last seen to move */
    uint64_t active_usec;       /* the same, or when it could not, being paused */
    uint64_t cgroup_cpu_usec;
    uint64_t cost_usec;
    uint64_t confirm_due_usec;
    uint64_t refresh_due_usec;
    bool unconfirmed; /* a threshold may have been passed; only a measurement can tell */

    uint64_t adoption_ticks;   /* 0 if the job was launched */
    uint64_t earlier_cpu_usec; /* of the processes themselves */
    struct work earlier;
    bool has_read_io;
    struct work reaped_outside; /* by a parent that is not in the job, as last seen */
};

static void work_add(struct work *work, const struct reading *reading)
{
    work->cpu_usec += reading->process.family_cpu_usec;
    work->read_bytes += reading->read_bytes;
    work->written_bytes += reading->written_bytes;
}

void sampler_adopt(struct sampler *sampler, uint64_t start_ticks)
{
    sampler->adoption_ticks = start_ticks;
}

uint64_t sampler_earlier_cpu_usec(const struct sampler *sampler)
{
    return sampler->earlier_cpu_usec;
}

struct sampler *sampler_new(void)
{
    struct sampler *sampler = calloc(1, sizeof(*sampler));

    if (sampler) {
        rate_start(&sampler->rate, 0);
        sampler->refresh_due_usec = USEC_PER_SEC;
        sampler->sample.memory_bytes = UNMEASURED;
    }
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    reader_free(&sampler->reader);
    free(sampler->current.items);
    free(sampler->previous.items);
    free(sampler->processes);
    free(sampler);
}

static const struct reading *find_same(const struct readings *readings, const struct reading *like)
{
    const struct reading *found = readings_find(readings, like->process.pid);

    return found && found->process.start_ticks == like->process.start_ticks ? found : NULL;
}

/* A figure that a new rule asks for starts from its first reading too. */
static void leave_out_earlier(struct sampler *sampler, struct reading *now,
                              const struct reading *before)
{
    struct process_sample *process = &now->process;

    if (process->start_ticks >= sampler->adoption_ticks)
        return;
    if (!before) {
        sampler->earlier_cpu_usec += process->cpu_usec;
        sampler->earlier.cpu_usec += process->family_cpu_usec;
    }
    if (!before || !sampler->has_read_io) {
        sampler->earlier.read_bytes += now->read_bytes;
        sampler->earlier.written_bytes += now->written_bytes;
    }
    now->earlier_cpu_usec = before ? before->earlier_cpu_usec : process->cpu_usec;
    now->earlier_written_bytes = before && before->earlier_written_bytes != UNMEASURED
                                     ? before->earlier_written_bytes
                                     : process->written_bytes;
    process->cpu_usec = less(process->cpu_usec, now->earlier_cpu_usec);
    if (process->written_bytes != UNMEASURED)
        process->written_bytes = less(process->written_bytes, now->earlier_written_bytes);
}

static void note_departures(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->previous.count; i++) {
        const struct reading *before = &sampler->previous.items[i];

        if (find_same(&sampler->current, before))
            continue;
        sampler->departed_cpu_usec += before->process.cpu_usec;
        if (sampler->adoption_ticks && !readings_find(&sampler->previous, before->process.ppid))
            work_add(&sampler->reaped_outside, before);
    }
}

static void carry_over(struct sampler *sampler, uint64_t time_usec)
{
    note_departures(sampler);
    for (size_t i = 0; i < sampler->current.count; i++) {
        struct reading *now = &sampler->current.items[i];
        const struct reading *before = find_same(&sampler->previous, now);
        struct reading *parent = readings_find(&sampler->current, now->process.ppid);

        leave_out_earlier(sampler, now, before);
        if (parent && now->state != 'Z')
            parent->process.children++;
        if (before)
            now->rate = before->rate;
        else
            rate_start(&now->rate, sampler->sample.time_usec);
        now->active_usec =
            before && before->cpu_nsec == now->cpu_nsec ? before->active_usec : time_usec;
        if (!before || before->cpu_nsec != now->cpu_nsec)
            sampler->active_usec = time_usec;
        /* A thread that exits takes its count with it. */
        if (before && before->process.written_bytes != UNMEASURED)
            now->process.written_bytes =
                MAX(now->process.written_bytes, before->process.written_bytes);
        if (before && before->discounted && before->forked == now->forked) {
            now->discounted = true;
            now->rss_discount = before->rss_discount;
            now->held_discount = before->held_discount;
        }
        sharing_guess(now, &sampler->current);
    }
}

static void total_work(struct sampler *sampler, const struct sampler_input *input, bool io)
{
    struct sample *sample = &sampler->sample;
    /*
     * Without a cgroup there are only lower bounds. The first misses children that nobody waited
     * for, the second short ones, and the third needs a trace.
     */
    struct work work = sampler->reaped_outside;
    uint64_t by_process = sampler->departed_cpu_usec;
    uint64_t by_exit = input->exited_cpu_usec;

    for (size_t i = 0; i < sampler->current.count; i++) {
        const struct reading *reading = &sampler->current.items[i];

        work_add(&work, reading);
        by_exit += reading->exiting ? 0 : reading->process.cpu_usec + reading->earlier_cpu_usec;
        by_process += reading->process.cpu_usec;
    }
    by_exit = less(by_exit, sampler->earlier_cpu_usec);

    uint64_t by_family = less(work.cpu_usec + input->reaped_cpu_usec, sampler->earlier.cpu_usec);
    uint64_t read = less(work.read_bytes + input->reaped_read_bytes, sampler->earlier.read_bytes);
    uint64_t written =
        less(work.written_bytes + input->reaped_written_bytes, sampler->earlier.written_bytes);
    uint64_t cpu = input->cgroup_cpu_usec == UNMEASURED ? 0 : input->cgroup_cpu_usec;

    if (input->parents_first || input->cgroup_cpu_usec == UNMEASURED)
        cpu = MAX(cpu, MAX(MAX(by_process, by_exit), input->parents_first ? by_family : 0));
    if (cpu > sample->cpu_usec) {
        sample->cpu_usec = cpu;
        sampler->busy_usec = sampler->active_usec = input->time_usec;
    }
    sampler->has_read_io = io;
    sample->read_bytes = io ? read : UNMEASURED;
    sample->written_bytes = io ? written : UNMEASURED;
}

/* Notes whether a threshold is in doubt. Returns whether it seems to have been crossed just now. */
static bool weigh(struct sampler *sampler, uint64_t threshold, uint64_t before, uint64_t estimate,
                  uint64_t ceiling)
{
    sampler->unconfirmed |= ceiling > threshold;
    return estimate > threshold && before <= threshold;
}

static bool must_measure(struct sampler *sampler, const struct sampler_watch *watch,
                         const struct memory_totals *totals, uint64_t now)
{
    const struct sample *before = &sampler->sample;
    bool several = sampler->current.count > 1;

    sampler->unconfirmed = false;

    /* Whoever holds this threshold kills whenever it is passed, so each time counts as new. */
    bool crossed =
        weigh(sampler, watch->held_threshold, 0, totals->held_bytes, totals->held_ceiling_bytes);

    for (size_t i = 0; several && i < watch->threshold_count; i++) {
        const struct threshold *threshold = &watch->thresholds[i];

        if (threshold->on == ON_JOB_RSS)
            crossed |= weigh(sampler, threshold->bytes, before->rss_bytes, totals->rss_bytes,
                             totals->rss_ceiling_bytes);
        if (threshold->on == ON_JOB_MEMORY && before->memory_bytes == UNMEASURED)
            crossed |= weigh(sampler, threshold->bytes, before->held_bytes, totals->held_bytes,
                             totals->held_ceiling_bytes);
    }
    if (crossed || (sampler->unconfirmed && now >= sampler->confirm_due_usec))
        return true;
    return several && now >= sampler->refresh_due_usec &&
           totals->rss_ceiling_bytes <= REFRESH_MAX_BYTES &&
           sampler->current.count <= REFRESH_MAX_PROCESSES;
}

static void total_memory(struct sampler *sampler, const struct sampler_watch *watch, uint64_t now)
{
    struct memory_totals totals = sharing_total(&sampler->current);

    if (must_measure(sampler, watch, &totals, now)) {
        uint64_t began = clock_now_usec();

        sharing_measure(&sampler->current);
        totals = sharing_total(&sampler->current);

        uint64_t cost = clock_now_usec() - began;

        sampler->confirm_due_usec = now + cost * CONFIRM_REST_FACTOR;
        sampler->refresh_due_usec = now + MAX(cost * REFRESH_REST_FACTOR, USEC_PER_SEC);
        sampler->unconfirmed = false;
    }
    sampler->sample.rss_bytes = totals.rss_bytes;
    sampler->sample.held_bytes = totals.held_bytes;
}

static struct sample *publish(struct sampler *sampler, const struct sampler_input *input)
{
    struct sample *sample = &sampler->sample;

    sample->time_usec = input->time_usec;
    sample->cpu_rate = rate_update(&sampler->rate, input->time_usec, sample->cpu_usec);
    sample->memory_bytes = input->cgroup_memory_bytes;
    sample->processes = sampler->processes;
    sample->process_count = 0;
    sample->threads = 0;
    sample->files = sampler->reader.extras & READ_FILES ? 0 : UNMEASURED;
    sample->pressure = UNMEASURED;
    if (input->paused)
        sampler->active_usec = input->time_usec;
    sample->idle_usec = input->time_usec - sampler->active_usec;
    for (size_t i = 0; i < sampler->current.count; i++) {
        struct reading *reading = &sampler->current.items[i];

        if (reading->state == 'Z' || reading->state == 'X')
            continue;
        reading->process.cpu_rate =
            rate_update(&reading->rate, input->time_usec, reading->process.cpu_usec);
        /* An agent that waits for its child is not the idle one. */
        if (input->paused || reading->process.children > 0)
            reading->active_usec = input->time_usec;
        reading->process.idle_usec = input->time_usec - reading->active_usec;
        sample->files += reading->process.files == UNMEASURED ? 0 : reading->process.files;
        sample->threads += reading->process.threads;
        sampler->processes[sample->process_count++] = reading->process;
    }
    return sample;
}

int sampler_take(struct sampler *sampler, const struct sampler_watch *watch,
                 const struct sampler_input *input, const struct pids *pids, struct sample **sample)
{
    unsigned extras = watch->extras | (watch->held_threshold != UINT64_MAX ? READ_SWAP : 0U);
    uint64_t began = clock_now_usec();
    int r = array_reserve(&sampler->processes, &sampler->process_capacity, pids->count,
                          sizeof(struct process_sample));

    sampler->sample.processes = sampler->processes;
    if (r == 0)
        r = readings_take(&sampler->reader, extras, pids, &sampler->previous);
    if (r < 0)
        return r;

    struct readings fresh = sampler->previous;

    sampler->previous = sampler->current;
    sampler->current = fresh;
    /* The cheaper of two in a row, so that one preemption does not pass for a high cost. */
    sampler->cost_usec = MIN(clock_now_usec() - began, 2 * sampler->cost_usec + 100);
    sampler->read_usec = input->time_usec;
    sampler->cgroup_cpu_usec = input->cgroup_cpu_usec;
    carry_over(sampler, input->time_usec);
    total_work(sampler, input, extras & READ_IO);
    total_memory(sampler, watch, input->time_usec);
    *sample = publish(sampler, input);
    return 0;
}

static bool is_idle(const struct sampler *sampler)
{
    return sampler->read_usec - sampler->busy_usec >= IDLE_AFTER_USEC;
}

struct sample *sampler_repeat(struct sampler *sampler, const struct sampler_input *input)
{
    if (input->cgroup_cpu_usec == UNMEASURED ||
        input->cgroup_cpu_usec != sampler->cgroup_cpu_usec || !is_idle(sampler) ||
        sampler->unconfirmed || input->time_usec - sampler->read_usec >= REPEAT_MAX_USEC)
        return NULL;
    return publish(sampler, input);
}

uint64_t sampler_rest(const struct sampler *sampler)
{
    uint64_t least = is_idle(sampler) ? IDLE_DELAY_MIN_USEC : DELAY_MIN_USEC;

    return MAX(least, sampler->cost_usec * SAMPLE_REST_FACTOR);
}

/* What is above a threshold already has none: it is the rule's `for` that matters then. */
static uint64_t room_below(uint64_t threshold, uint64_t value)
{
    return value <= threshold ? threshold - value : UINT64_MAX;
}

static uint64_t find_headroom(const struct sample *sample, const struct threshold *threshold)
{
    /* A process that is yet to start has the whole way to go. */
    uint64_t headroom = threshold->bytes;

    if (threshold->on == ON_JOB_RSS)
        return room_below(threshold->bytes, sample->rss_bytes);
    if (threshold->on == ON_JOB_MEMORY)
        return room_below(threshold->bytes, sample->memory_bytes == UNMEASURED
                                                ? sample->held_bytes
                                                : sample->memory_bytes);
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];
        uint64_t value = threshold->on == ON_PROCESS_RSS ? process->rss_bytes : process->held_bytes;

        headroom = MIN(headroom, room_below(threshold->bytes, value));
    }
    return headroom;
}

uint64_t sampler_delay(const struct sampler *sampler, const struct sampler_watch *watch)
{
    const struct sample *sample = &sampler->sample;
    uint64_t headroom = UINT64_MAX;

    if (watch->held_threshold != UINT64_MAX)
        headroom = watch->held_threshold - MIN(sample->held_bytes, watch->held_threshold);
    for (size_t i = 0; i < watch->threshold_count; i++)
        headroom = MIN(headroom, find_headroom(sample, &watch->thresholds[i]));
    if (headroom == UINT64_MAX)
        return USEC_NEVER;
    return MAX(headroom / GROWTH_BYTES_PER_USEC, sampler_rest(sampler));
}
