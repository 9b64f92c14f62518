/* Playing a record's events, calls and samples in the order of their times. */
#include "review/simulate.h"

#include "record/samples.h"
#include "review/calls.h"
#include "review/simulation.h"
#include "util/clock.h"
#include "util/program.h"
#include "util/text.h"

struct player {
    struct simulation simulation;
    struct sample_reader *samples;
    struct sample *next_sample; /* NULL after the last */
    struct record *record;
    struct call_starts calls;
    size_t calls_played;
};

static void play_sample(struct simulation *simulation, struct sample *sample)
{
    cleanup_free struct process_sample *living = calloc(sample->process_count + 1, sizeof(*living));
    struct sample seen = *sample;

    seen.processes = living;
    seen.process_count = 0;
    for (size_t i = 0; living && i < sample->process_count; i++)
        if (!simulation_is_dead(simulation, sample->processes[i].pid, sample->processes[i].ppid))
            living[seen.process_count++] = sample->processes[i];
    usage_judge_time(simulation, sample->time_usec);
    simulation_check(simulation, living ? engine_sample(simulation->engine, &seen) : -ENOMEM);
    usage_judge_sample(simulation, &seen);
}

static int advance_sample(struct player *player)
{
    int r = sample_reader_next(player->samples, &player->next_sample, player->simulation.error);

    if (r <= 0)
        player->next_sample = NULL;
    return MIN(r, 0);
}

static int play_samples(struct player *player, uint64_t until_usec)
{
    struct simulation *simulation = &player->simulation;
    int r = 0;

    while (r == 0 && !simulation->ended && player->next_sample &&
           player->next_sample->time_usec <= until_usec) {
        play_sample(simulation, player->next_sample);
        r = advance_sample(player);
    }
    return r;
}

/* As with the rules' own paths, links are followed as they are now. */
static int play_call(void *userdata, const struct stored_event *stored)
{
    struct player *player = userdata;
    struct simulation *simulation = &player->simulation;
    const json_t *recorded = json_object_get(stored->detail, "folders");
    cleanup_strings struct strings folders = {0};
    cleanup_buffer struct buffer text = {0};
    int r = play_samples(player, call_start_usec(stored));

    for (size_t i = 0; i < json_array_size(recorded); i++)
        if (json_to_bytes(json_array_get(recorded, i), &text))
            simulation_check(simulation, strings_add(&folders, buffer_text(&text)));
    if (folders.count == 0)
        simulation_check(simulation,
                         strings_add(&folders, json_get_bytes(simulation->job, "cwd", &text)
                                                   ? buffer_text(&text)
                                                   : "/"));
    usage_judge_time(simulation, call_start_usec(stored));
    simulation->event = stored;
    events_judge_call(simulation,
                      &(struct tool_place){json_get_bytes(simulation->job, "home", &text),
                                           folders.items, folders.count, true});
    simulation->event = NULL;
    return r;
}

static int play_until(struct player *player, uint64_t until_usec)
{
    const struct call_starts *calls = &player->calls;
    int r = 0;

    while (r >= 0 && !player->simulation.ended && player->calls_played < calls->count &&
           calls->items[player->calls_played].time_usec <= until_usec)
        r = record_event(player->record, calls->items[player->calls_played++].seq, play_call,
                         player, player->simulation.error);
    return r < 0 ? r : play_samples(player, until_usec);
}

static int play_event(void *userdata, const struct stored_event *event)
{
    struct player *player = userdata;
    struct simulation *simulation = &player->simulation;
    int r = play_until(player, event->time_usec);

    usage_judge_time(simulation, event->time_usec);
    simulation->event = event;
    if (event->kind == EVENT_GAP) {
        events_take_gap(simulation);
    } else if (simulation_is_dead(simulation, event->actor.pid, event->actor.ppid)) {
        if (event->kind == EVENT_EXIT)
            simulation_forget(simulation, event->actor.pid);
    } else if (event->kind == EVENT_EXIT) {
        usage_judge_exit(simulation, event);
    } else {
        events_judge(simulation);
    }
    simulation->event = NULL;
    if (r == 0)
        r = simulation->failure;
    return r == 0 && simulation->ended ? -ECANCELED : r;
}

static int take_folder(void *folder, const struct stored_event *exec)
{
    return json_get_bytes(exec->detail, "cwd", folder) ? -ECANCELED : 0;
}

/* A record has the job's folder and home, but not its PATH; and links are followed as they are now.
 */
static int resolve(struct record *record, const json_t *job, struct rules *rules,
                   struct error *error)
{
    struct event_filter execs = {.kinds = 1U << EVENT_EXEC, .until_usec = USEC_NEVER};
    cleanup_buffer struct buffer folder = {0};
    cleanup_buffer struct buffer home = {0};
    int r = json_get_bytes(job, "cwd", &folder)
                ? 0
                : record_events(record, &execs, take_folder, &folder, error);
    struct rule_context context = {json_get_bytes(job, "home", &home),
                                   *buffer_text(&folder) == '/' ? folder.data : "/",
                                   getenv("PATH") ? getenv("PATH") : DEFAULT_PATH};

    return r < 0 && r != -ECANCELED ? r : rules_resolve(rules, &context, error);
}

static unsigned kinds_needed(const struct rules *rules)
{
    static const enum event_kind kinds[SUBJECT_COUNT] = {[SUBJECT_EXEC] = EVENT_EXEC,
                                                         [SUBJECT_OPEN] = EVENT_OPEN,
                                                         [SUBJECT_WRITE] = EVENT_OPEN,
                                                         [SUBJECT_DELETE] = EVENT_DELETE,
                                                         [SUBJECT_CONNECT] = EVENT_CONNECT};
    unsigned needed = 1U << EVENT_EXEC | 1U << EVENT_EXIT | 1U << EVENT_GAP;

    for (size_t i = 0; i < rules->count; i++)
        needed |= 1U << kinds[rules->items[i]->subject];
    return needed;
}

static int play(struct player *player, struct record *record)
{
    struct simulation *simulation = &player->simulation;
    struct event_filter filter = {.kinds = kinds_needed(&simulation->options->rules),
                                  .until_usec = USEC_NEVER};
    int r = sample_reader_open(&player->samples, record, true, simulation->error);

    if (simulation_has_own_network(simulation))
        filter.kinds |= 1U << EVENT_CONNECT;
    if (!summary_is_traced(simulation->job))
        events_doubt_rules(simulation, true, "the job was not traced");
    if (!summary_is_finished(simulation->job) ||
        text_equal(summary_status(simulation->job), "lost"))
        simulation_doubt(simulation, NULL, "the record stops before the job's end");
    if (r == 0)
        r = advance_sample(player);
    if (r == 0)
        r = call_starts_load(&player->calls, record, simulation->error);
    if (r == 0)
        r = record_events(record, &filter, play_event, player, simulation->error);
    if (r == 0)
        r = play_until(player, USEC_NEVER);
    if (r == 0)
        usage_judge_end(simulation);
    if (simulation->options->isolation != ISOLATION_NONE && !simulation->report->stops)
        simulation_doubt(simulation, NULL,
                         "what the sandbox would hide or keep read-only is not simulated");
    return r < 0 && r != -ECANCELED ? r : simulation->failure;
}

int simulate(struct record *record, const json_t *job, struct options *options,
             struct simulation_report *report, struct error *error)
{
    struct player player = {{job, options, report, .error = error}, .record = record};
    struct simulation *simulation = &player.simulation;
    int r = resolve(record, job, &options->rules, error);

    if (r == 0)
        r = reach_add_all(&simulation->reach, &options->allow_net, error);
    simulation->engine = r < 0 ? NULL : engine_new(&options->rules, events_take_firing, simulation);
    if (r == 0)
        r = simulation->engine ? play(&player, record) : error_memory(error);
    engine_free(simulation->engine);
    sample_reader_free(&player.samples);
    intern_clear(&simulation->fates);
    intern_clear(&simulation->fired);
    reach_free(&simulation->reach);
    reviver_free(&simulation->reviver);
    free(player.calls.items);
    return r;
}
