/* Limits, and peaks that a live rule would have caught but that fell between recorded samples. */
#include "review/simulation.h"
#include "util/text.h"

static bool exceeds(uint64_t value, uint64_t bound)
{
    return value != UNMEASURED && value > bound;
}

/* Each limit is reported once. */
static void judge_limit(struct simulation *simulation, enum limit limit, enum action action,
                        uint64_t value, uint64_t time_usec)
{
    const uint64_t *limits = simulation->options->limits;
    uint64_t bound = limit == LIMIT_MEMORY ? limits_total_memory(limits) : limits[limit];

    if (simulation->limits_hit[limit] || !exceeds(value, bound))
        return;
    simulation->limits_hit[limit] = true;
    simulation_decide(simulation, (struct outcome){action, false, limit_name(limit), time_usec},
                      "the job reached %s, and --%s is %s", limit_format(limit, value).text,
                      limit_name(limit), limit_format(limit, bound).text);
}

void usage_judge_time(struct simulation *simulation, uint64_t time_usec)
{
    uint64_t timeout = simulation->options->limits[LIMIT_TIMEOUT];

    if (exceeds(time_usec, timeout))
        judge_limit(simulation, LIMIT_TIMEOUT, ACTION_KILL,
                    MAX(json_get_usec(simulation->job, "wall_seconds"), time_usec), timeout);
}

static void note_measured(bool measured[SUBJECT_EXEC], const uint64_t values[SUBJECT_EXEC])
{
    for (enum subject metric = 0; metric < SUBJECT_EXEC; metric++)
        measured[metric] |= values[metric] != UNMEASURED;
}

void usage_judge_sample(struct simulation *simulation, const struct sample *sample)
{
    uint64_t now = sample->time_usec;

    simulation->sampled[false] = true;
    note_measured(
        simulation->measured[false],
        (uint64_t[SUBJECT_EXEC]){[SUBJECT_MEMORY] = MIN(sample->memory_bytes, sample->held_bytes),
                                 [SUBJECT_FILES] = sample->files,
                                 [SUBJECT_WRITTEN] = sample->written_bytes,
                                 [SUBJECT_PRESSURE] = sample->pressure,
                                 [SUBJECT_IDLE] = sample->idle_usec});
    for (size_t i = 0; i < sample->process_count; i++) {
        const struct process_sample *process = &sample->processes[i];

        simulation->sampled[true] = true;
        note_measured(simulation->measured[true],
                      (uint64_t[SUBJECT_EXEC]){[SUBJECT_MEMORY] = process->held_bytes,
                                               [SUBJECT_PROCESSES] = process->children,
                                               [SUBJECT_FILES] = process->files,
                                               [SUBJECT_WRITTEN] = process->written_bytes,
                                               [SUBJECT_IDLE] = process->idle_usec});
        judge_limit(simulation, LIMIT_FILES, ACTION_DENY, process->files, now);
    }
    judge_limit(simulation, LIMIT_CPU, ACTION_THROTTLE, sample->cpu_rate, now);
    judge_limit(simulation, LIMIT_PIDS, ACTION_DENY, sample->threads, now);
    judge_limit(simulation, LIMIT_MEMORY, ACTION_KILL, sample->held_bytes, now);
    judge_limit(simulation, LIMIT_CPU_TIME, ACTION_KILL, sample->cpu_usec, now);
}

/* `actor` is NULL for a peak of the whole job. */
static void judge_peak(struct simulation *simulation, enum subject metric, uint64_t value,
                       const struct actor *actor, uint64_t time_usec)
{
    const struct rules *rules = &simulation->options->rules;

    for (enum action action = ACTION_WARN; action <= ACTION_KILL; action++) {
        for (size_t i = 0; i < rules->count; i++) {
            const struct rule *rule = rules->items[i];
            struct outcome outcome = {action, false, rule->text, time_usec,
                                      rule->per_process && actor ? *actor : (struct actor){0}};

            if (rule->action == action && rule->subject == metric && rule->for_usec == 0 &&
                (actor || !rule->per_process) && exceeds(value, rule->threshold) &&
                simulation_note_firing(simulation, rule, outcome.actor.pid))
                simulation_decide(simulation, outcome, "%s had reached %s by then, between samples",
                                  subject_name(metric), metric_format(metric, value).text);
        }
    }
}

static void judge_peak_rss(struct simulation *simulation, uint64_t rss_bytes,
                           const struct actor *actor, uint64_t time_usec)
{
    /* RSS has shared files in it and the charge has page cache; what both show was really held. */
    uint64_t held = MIN(rss_bytes, json_get_quantity(simulation->job, "peak_memory_bytes"));

    judge_peak(simulation, SUBJECT_RSS, rss_bytes, actor, time_usec);
    if (rss_bytes != UNMEASURED)
        judge_limit(simulation, LIMIT_MEMORY, ACTION_KILL, held, time_usec);
}

void usage_judge_exit(struct simulation *simulation, const struct stored_event *exit)
{
    judge_peak_rss(simulation, json_get_quantity(exit->detail, "peak_rss_bytes"), &exit->actor,
                   exit->time_usec);
}

static void doubt_unmeasured(struct simulation *simulation)
{
    static const enum limit unseen[] = {LIMIT_IO_READ, LIMIT_IO_WRITE, LIMIT_FILES, LIMIT_FILE_SIZE,
                                        LIMIT_ADDRESS_SPACE};
    const struct options *options = simulation->options;

    for (size_t i = 0; i < options->rules.count; i++) {
        const struct rule *rule = options->rules.items[i];

        if (!subject_is_event(rule->subject) && simulation->sampled[rule->per_process] &&
            !simulation->measured[rule->per_process][rule->subject])
            simulation_doubt(simulation, rule,
                             "the run did not measure that; it would have, with a rule such as "
                             "'warn%s if %s > %s'",
                             rule->per_process ? " process" : "", subject_name(rule->subject),
                             metric_format(rule->subject, rule->threshold).text);
    }
    for (size_t i = 0; i < ARRAY_SIZE(unseen); i++)
        if (options->limits[unseen[i]] != UNLIMITED &&
            (unseen[i] != LIMIT_FILES || !simulation->measured[true][SUBJECT_FILES]))
            simulation_doubt(simulation, NULL, "--%s cannot be judged from this record",
                             limit_name(unseen[i]));
}

void usage_judge_end(struct simulation *simulation)
{
    const json_t *job = simulation->job;
    uint64_t end = json_get_usec(job, "wall_seconds");
    uint64_t own_limit = limit_from_json(json_object_get(job, "limits"), LIMIT_MEMORY);

    end = end == UNMEASURED ? 0 : end;
    usage_judge_time(simulation, end);
    judge_limit(simulation, LIMIT_CPU_TIME, ACTION_KILL, json_get_usec(job, "cpu_seconds"), end);
    /* The job's peaks may be those of a process that the policy would have ended before. */
    if (simulation->fates.count == 0) {
        judge_peak_rss(simulation, json_get_quantity(job, "peak_rss_bytes"), NULL, end);
        judge_peak(simulation, SUBJECT_MEMORY, json_get_quantity(job, "peak_memory_bytes"), NULL,
                   end);
    }
    /* The kernel never let it have more than its limit, but it wanted more. */
    if (text_equal(summary_status(job), "memory") && own_limit != UNLIMITED)
        judge_limit(simulation, LIMIT_MEMORY, ACTION_KILL, own_limit + 1, end);
    doubt_unmeasured(simulation);
}
