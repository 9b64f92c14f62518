#include "sample/sampler.h"

#include "sample/alarms.h"
#include "sample/scales.h"
#include "sample/sharing.h"
#include "sample/survey.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/units.h"

/* One core faults in 1 to 3 GiB a second, and up to 10 with huge pages. */
#define GROWTH_BYTES_PER_USEC 16384
#define DELAY_MIN_USEC (2 * USEC_PER_MSEC)
#define GROWING_DELAY_MIN_USEC 250
/* Up to here, reading every clock is about as cheap as waking up to do it. */
#define FEW_CLOCKS 32
/* A sample is followed by a rest of so many times its cost. */
#define SAMPLE_REST_FACTOR 4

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
    struct scales scales;
    struct alarms alarms;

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
        sampler->sample.memory_bytes = UNMEASURED;
    }
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    alarms_clear(&sampler->alarms, &sampler->current);
    free(sampler->alarms.items);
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

static void note_departures(struct sampler *sampler, uint64_t time_usec)
{
    for (size_t i = 0; i < sampler->previous.count; i++) {
        const struct reading *before = &sampler->previous.items[i];

        if (find_same(&sampler->current, before))
            continue;
        scales_note_change(&sampler->scales, before, NULL);
        sampler->busy_usec = time_usec;
        sampler->departed_cpu_usec += before->process.cpu_usec;
        if (sampler->adoption_ticks && !readings_find(&sampler->previous, before->process.ppid))
            work_add(&sampler->reaped_outside, before);
    }
}

static void carry_over(struct sampler *sampler, struct reading *now, const struct reading *before,
                       uint64_t time_usec)
{
    bool moved = !before || before->cpu_nsec != now->cpu_nsec;

    leave_out_earlier(sampler, now, before);
    now->read_usec = time_usec;
    now->moved_usec = moved ? time_usec : before->moved_usec;
    now->active_usec = moved ? time_usec : before->active_usec;
    if (moved)
        sampler->busy_usec = sampler->active_usec = time_usec;
    if (!before) {
        rate_start(&now->rate, sampler->sample.time_usec);
        return;
    }
    now->rate = before->rate;
    /* A thread that exits takes its count with it. */
    if (before->process.written_bytes != UNMEASURED)
        now->process.written_bytes = MAX(now->process.written_bytes, before->process.written_bytes);
    if (before->discounted && before->forked == now->forked) {
        now->discounted = true;
        now->rss_discount = before->rss_discount;
        now->held_discount = before->held_discount;
        now->anonymous_discount = before->anonymous_discount;
    }
}

static void relate(struct sampler *sampler, uint64_t time_usec)
{
    struct readings *all = &sampler->current;

    note_departures(sampler, time_usec);
    for (size_t i = 0; i < all->count; i++)
        all->items[i].process.children = 0;
    for (size_t i = 0; i < all->count; i++) {
        struct reading *now = &all->items[i];
        struct reading *parent = readings_find(all, now->process.ppid);

        if (parent && now->state != 'Z')
            parent->process.children++;
        if (now->still)
            continue;

        const struct reading *before = find_same(&sampler->previous, now);

        carry_over(sampler, now, before, time_usec);
        sharing_guess(now, all);
        scales_note_change(&sampler->scales, before, now);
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
                 const struct sampler_input *input, struct sample **sample)
{
    unsigned extras = watch->extras | (watch->held_threshold != UINT64_MAX ? READ_SWAP : 0U);
    struct survey survey = {input->pids, input->carried, extras, input->time_usec,
                            watch_lowest_bytes(watch)};
    uint64_t began = clock_now_usec();
    int r = array_reserve(&sampler->processes, &sampler->process_capacity, input->pids->count,
                          sizeof(struct process_sample));

    sampler->sample.processes = sampler->processes;
    if (r == 0)
        r = survey_take(&sampler->reader, &survey, &sampler->current, &sampler->previous);
    if (r < 0)
        return r;

    struct readings fresh = sampler->previous;

    sampler->previous = sampler->current;
    sampler->current = fresh;
    /* The cheaper of two in a row, so that one preemption does not pass for a high cost. */
    sampler->cost_usec = MIN(clock_now_usec() - began, 2 * sampler->cost_usec + 100);
    sampler->read_usec = input->time_usec;
    sampler->cgroup_cpu_usec = input->cgroup_cpu_usec;
    relate(sampler, input->time_usec);
    total_work(sampler, input, extras & READ_IO);
    scales_weigh(&sampler->scales, watch, &sampler->current, input->time_usec, &sampler->sample);
    *sample = publish(sampler, input);
    return 0;
}

const struct reading *sampler_find(const struct sampler *sampler, pid_t pid)
{
    return readings_find(&sampler->current, pid);
}

static bool is_idle(const struct sampler *sampler)
{
    return sampler->read_usec - sampler->busy_usec >= STILL_AFTER_USEC &&
           !sampler->scales.unconfirmed;
}

bool sampler_set_alarms(struct sampler *sampler, bool wanted)
{
    /* A busy job's cgroup counts for all of its processes at once. */
    if (wanted && (is_idle(sampler) ||
                   (sampler->cgroup_cpu_usec == UNMEASURED && sampler->current.count > FEW_CLOCKS)))
        return alarms_update(&sampler->alarms, &sampler->current) && is_idle(sampler);
    if (!wanted || sampler->current.count <= FEW_CLOCKS)
        alarms_clear(&sampler->alarms, &sampler->current);
    return false;
}

/* The CPU time that the job has used since it was read, or UNMEASURED. */
static uint64_t work_nsec(const struct sampler *sampler, uint64_t cgroup_cpu_usec, bool roughly)
{
    if (cgroup_cpu_usec == UNMEASURED)
        return sampler->current.count > 0 ? survey_work_nsec(&sampler->current, roughly)
                                          : UNMEASURED;
    return cgroup_cpu_usec < sampler->cgroup_cpu_usec
               ? UNMEASURED
               : (cgroup_cpu_usec - sampler->cgroup_cpu_usec) * 1000;
}

struct sample *sampler_repeat(struct sampler *sampler, const struct sampler_input *input)
{
    if (!is_idle(sampler) || input->time_usec - sampler->read_usec >= STILL_MAX_USEC ||
        work_nsec(sampler, input->cgroup_cpu_usec, false) > 0)
        return NULL;
    return publish(sampler, input);
}

uint64_t sampler_rest(const struct sampler *sampler)
{
    return MAX(is_idle(sampler) ? TICK_MAX_USEC : DELAY_MIN_USEC,
               sampler->cost_usec * SAMPLE_REST_FACTOR);
}

static uint64_t usec_to_threshold(const struct sampler *sampler, const struct sampler_watch *watch)
{
    uint64_t headroom = watch_headroom_bytes(watch, &sampler->sample);

    return headroom == UINT64_MAX ? USEC_NEVER
                                  : headroom / MAX(GROWTH_BYTES_PER_USEC, 2 * sampler->scales.pace);
}

uint64_t sampler_delay(const struct sampler *sampler, const struct sampler_watch *watch)
{
    return MAX(usec_to_threshold(sampler, watch),
               scales_see_growth(&sampler->scales) ? MAX(GROWING_DELAY_MIN_USEC, sampler->cost_usec)
                                                   : sampler_rest(sampler));
}

uint64_t sampler_respite(const struct sampler *sampler, const struct sampler_watch *watch,
                         uint64_t cgroup_cpu_usec)
{
    uint64_t left = usec_to_threshold(sampler, watch);

    if (left < 2 * TICK_MAX_USEC || sampler->scales.unconfirmed)
        return 0;
    /* The last tick's worth may not have been counted yet. */
    left = less(left - TICK_MAX_USEC, work_nsec(sampler, cgroup_cpu_usec, true) / 1000);
    return left < TICK_MAX_USEC ? 0 : left;
}
