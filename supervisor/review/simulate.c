#include "review/simulate.h"

#include "policy/reach.h"
#include "record/revive.h"
#include "record/samples.h"
#include "review/calls.h"
#include "util/clock.h"
#include "util/text.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

enum fate {
    FATE_KILLED = 1 << 0,
    FATE_FROZEN = 1 << 1,
};

struct player {
    struct simulation simulation;
    struct sample_reader *samples;
    struct sample *next_sample; /* NULL after the last */
    struct reviver reviver;
    struct reach reach;
    struct record *record;
    struct call_starts calls;
    size_t calls_played;
};

static void note_failure(struct simulation *simulation, int code)
{
    if (code < 0 && simulation->failure == 0)
        simulation->failure = error_memory(simulation->error);
}

static bool has_fate(const struct simulation *simulation, pid_t pid, enum fate fate)
{
    const struct intern_entry *known = intern_find(&simulation->fates, &pid, sizeof(pid));

    return known && known->flags & fate;
}

static void set_fate(struct simulation *simulation, pid_t pid, unsigned fate)
{
    struct intern_entry *entry = intern_get(&simulation->fates, &pid, sizeof(pid));

    if (entry)
        entry->flags = (unsigned char)fate;
    note_failure(simulation, entry ? 0 : -ENOMEM);
}

/* A kill takes a process's descendants, and what they did later would never have happened. */
static bool is_dead(struct simulation *simulation, pid_t pid, pid_t ppid)
{
    if (pid && ppid && has_fate(simulation, ppid, FATE_KILLED))
        set_fate(simulation, pid, FATE_KILLED);
    return pid && has_fate(simulation, pid, FATE_KILLED);
}

static void kill_process(struct simulation *simulation, pid_t pid)
{
    set_fate(simulation, pid, FATE_KILLED);
    simulation->ended |= !pid || (uint64_t)pid == json_get_quantity(simulation->job, "pid");
}

void simulation_decide(struct simulation *simulation, struct outcome outcome, const char *format,
                       ...)
{
    struct simulation_report *report = simulation->report;
    cleanup_buffer struct buffer reason = {0};
    pid_t pid = outcome.actor.pid;
    va_list arguments;

    if (simulation->ended || simulation->failure < 0 ||
        (outcome.action == ACTION_FREEZE && has_fate(simulation, pid, FATE_FROZEN)))
        return;
    va_start(arguments, format);
    buffer_vprintf(&reason, format, arguments);
    va_end(arguments);
    outcome.reason = buffer_text(&reason);
    outcome.seq = simulation->event ? simulation->event->seq : UNMEASURED;
    report->stops |= outcome.action >= ACTION_FREEZE;
    simulation->failure = report->take(report->userdata, &outcome, simulation->error);
    if (outcome.action == ACTION_FREEZE)
        set_fate(simulation, pid, FATE_FROZEN);
    if (outcome.action == ACTION_KILL)
        kill_process(simulation, pid);
}

void simulation_doubt(struct simulation *simulation, const struct rule *rule, const char *format,
                      ...)
{
    struct simulation_report *report = simulation->report;
    struct strings *list =
        rule && rule->action >= ACTION_FREEZE ? &report->unjudged : &report->notes;
    cleanup_buffer struct buffer text = {0};
    va_list arguments;

    if (rule)
        buffer_printf(&text, "'%s' cannot be judged: ", rule->text);
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (!strings_contain(list, buffer_text(&text)))
        note_failure(simulation, text.failed ? -ENOMEM : strings_add(list, text.data));
}

bool simulation_note_firing(struct simulation *simulation, const struct rule *rule, pid_t pid)
{
    uint64_t key[] = {rule->position, (uint64_t)pid};
    struct intern_entry *entry = intern_get(&simulation->fired, key, sizeof(key));

    note_failure(simulation, entry ? 0 : -ENOMEM);
    if (!entry || entry->flags)
        return false;
    entry->flags = 1;
    return true;
}

static void decide_on_event(struct simulation *simulation, const struct rule *rule,
                            struct actor target)
{
    const struct stored_event *event = simulation->event;
    cleanup_buffer struct buffer deed = {0};

    event_describe(event, &deed);
    if (event->kind == EVENT_TOOL) {
        simulation_decide(
            simulation,
            (struct outcome){rule->action, false, rule->text, call_start_usec(event), target},
            "tool %s", buffer_text(&deed));
        return;
    }
    simulation_decide(simulation,
                      (struct outcome){rule->action, false, rule->text, event->time_usec, target},
                      "%s (pid %d): %s %s", event->actor.comm, event->actor.pid,
                      event_kind_name(event->kind), buffer_text(&deed));
}

static void take_firing(void *userdata, const struct firing *firing)
{
    struct simulation *simulation = userdata;
    const struct rule *rule = firing->rule;
    struct outcome outcome = {rule->action, firing->lifts, rule->text, firing->time_usec,
                              rule->per_process ? firing->actor : (struct actor){0}};

    simulation_note_firing(simulation, rule, outcome.actor.pid);
    if (firing->event)
        decide_on_event(simulation, rule, outcome.actor);
    else if (firing->lifts)
        simulation_decide(simulation, outcome, "the throttle ends");
    else
        simulation_decide(simulation, outcome, "%s was %s", subject_name(rule->subject),
                          metric_format(rule->subject, firing->value).text);
}

static void play_sample(struct simulation *simulation, struct sample *sample)
{
    cleanup_free struct process_sample *living = calloc(sample->process_count + 1, sizeof(*living));
    struct sample seen = *sample;

    seen.processes = living;
    seen.process_count = 0;
    for (size_t i = 0; living && i < sample->process_count; i++)
        if (!is_dead(simulation, sample->processes[i].pid, sample->processes[i].ppid))
            living[seen.process_count++] = sample->processes[i];
    usage_judge_time(simulation, sample->time_usec);
    note_failure(simulation, living ? engine_sample(simulation->engine, &seen) : -ENOMEM);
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

static bool has_own_network(const struct options *options)
{
    return options->isolation != ISOLATION_NONE && options->net == NET_NONE;
}

/* The record has less of these arguments than a live rule would have seen. */
static void doubt_arguments(struct simulation *simulation, const struct event *exec)
{
    const struct rules *rules = &simulation->options->rules;

    for (size_t i = 0; i < rules->count; i++) {
        struct rule program_only = *rules->items[i];

        program_only.arguments.count = program_only.exempt_arguments.count = 0;
        if (rules->items[i]->arguments.count > 0 && rule_matches(&program_only, exec) &&
            !rule_matches(rules->items[i], exec))
            simulation_doubt(simulation, NULL,
                             "'%s' was tried on arguments that the record has masked or cut",
                             program_only.text);
    }
}

/* Only a connect that passed the proxy says which name was asked for. */
static bool is_fenced_out(struct player *player, const struct event *event)
{
    const char *name = event->connect.host, *known = event->connect.address;
    uint16_t port = (uint16_t)event->connect.port;
    struct address address;
    struct host host;

    if (event->kind != EVENT_CONNECT || event->connect.port < 0 ||
        !has_own_network(player->simulation.options))
        return false;
    if (name && host_parse(name, strlen(name), &host) == 0)
        return known && address_parse(known, &address) > 0
                   ? !reach_permits(&player->reach, &host, &address, port, false)
                   : !reach_lists_name(&player->reach, host.text, port);
    if (!summary_has_own_network(player->simulation.job) && !event->error && known &&
        address_parse(known, &address) > 0 && !address_is_loopback(&address))
        simulation_doubt(&player->simulation, NULL,
                         "the sandbox's network cannot be judged: the job ran with the host's");
    return false;
}

static void judge(struct player *player, const struct stored_event *stored)
{
    struct simulation *simulation = &player->simulation;
    const struct rule *denier = NULL;
    struct event event;

    note_failure(simulation, event_revive(&player->reviver, stored, &event));
    /* Live rules do not see what was already there at an adoption. */
    if (simulation->failure < 0 || event.found)
        return;
    /* What the run's own policy denied is an attempt like any other. */
    if (event.kind == EVENT_EXEC && event.error == EPERM && event.exec.exe)
        event.error = 0;
    if (event.masked || event.truncated)
        doubt_arguments(simulation, &event);
    if (is_fenced_out(player, &event))
        decide_on_event(simulation, &(struct rule){"allow-net", .action = ACTION_DENY},
                        event.actor);
    else if (event_can_be_denied(&event))
        note_failure(simulation, engine_judge(simulation->engine, &event, &denier));
    if (denier) {
        decide_on_event(simulation, denier, event.actor);
        event.error = EPERM;
    }
    if (denier && event.kind == EVENT_EXEC)
        kill_process(simulation, event.actor.pid);
    note_failure(simulation, engine_event(simulation->engine, &event));
}

static void judge_call(struct player *player, const struct stored_event *stored,
                       struct tool_place *place)
{
    struct simulation *simulation = &player->simulation;
    const struct rules *rules = &simulation->options->rules;
    const struct rule *denier = NULL;
    struct event call;

    note_failure(simulation, event_revive(&player->reviver, stored, &call));
    call.time_usec = call_start_usec(stored);
    call.tool.place = place;
    for (size_t i = 0; (call.masked || call.truncated) && i < rules->count; i++)
        if (rules->items[i]->test_count > 0 &&
            glob_match_any_case(&rules->items[i]->targets.names, call.tool.name))
            simulation_doubt(simulation, NULL,
                             "'%s' was tried on arguments that the record has masked or cut",
                             rules->items[i]->text);
    note_failure(simulation, engine_judge(simulation->engine, &call, &denier));
    if (denier)
        decide_on_event(simulation, denier, call.actor);
    note_failure(simulation, engine_event(simulation->engine, &call));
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
            note_failure(simulation, strings_add(&folders, buffer_text(&text)));
    if (folders.count == 0)
        note_failure(simulation, strings_add(&folders, json_get_bytes(simulation->job, "cwd", &text)
                                                           ? buffer_text(&text)
                                                           : "/"));
    usage_judge_time(simulation, call_start_usec(stored));
    simulation->event = stored;
    judge_call(player, stored,
               &(struct tool_place){json_get_bytes(simulation->job, "home", &text), folders.items,
                                    folders.count, true});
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

static void doubt_event_rules(struct simulation *simulation, bool execs_too, const char *why)
{
    const struct rules *rules = &simulation->options->rules;

    for (size_t i = 0; i < rules->count; i++)
        if (subject_is_traced(rules->items[i]->subject) &&
            rules->items[i]->subject >= (execs_too ? SUBJECT_EXEC : SUBJECT_OPEN))
            simulation_doubt(simulation, rules->items[i], "%s", why);
    if (execs_too && rules->allowed.count > 0)
        simulation_doubt(simulation, &rules->allowlist, "%s", why);
}

static void take_gap(struct simulation *simulation, const struct stored_event *gap)
{
    const char *reason = json_get_text(gap->detail, "reason");

    /* What one process hid, as through io_uring, a live rule would not have seen either. */
    if (gap->actor.pid)
        simulation_doubt(simulation, NULL, "the record has a gap: %s", reason);
    else if (text_equal(reason, RECORD_FULL_REASON))
        doubt_event_rules(simulation, false, "the record reached --max-record, and lacks events");
    else
        doubt_event_rules(simulation, true, "the record has a gap, where events were lost");
}

static int play_event(void *userdata, const struct stored_event *event)
{
    struct player *player = userdata;
    struct simulation *simulation = &player->simulation;
    int r = play_until(player, event->time_usec);

    usage_judge_time(simulation, event->time_usec);
    simulation->event = event;
    if (event->kind == EVENT_GAP) {
        take_gap(simulation, event);
    } else if (is_dead(simulation, event->actor.pid, event->actor.ppid)) {
        /* Its pid is free for another from here on. */
        if (event->kind == EVENT_EXIT)
            set_fate(simulation, event->actor.pid, 0);
    } else if (event->kind == EVENT_EXIT) {
        usage_judge_exit(simulation, event);
    } else {
        judge(player, event);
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

    if (has_own_network(simulation->options))
        filter.kinds |= 1U << EVENT_CONNECT;
    if (!summary_is_traced(simulation->job))
        doubt_event_rules(simulation, true, "the job was not traced");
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
        r = reach_add_all(&player.reach, &options->allow_net, error);
    simulation->engine = r < 0 ? NULL : engine_new(&options->rules, take_firing, simulation);
    if (r == 0)
        r = simulation->engine ? play(&player, record) : error_memory(error);
    engine_free(simulation->engine);
    sample_reader_free(&player.samples);
    intern_clear(&simulation->fates);
    intern_clear(&simulation->fired);
    reach_free(&player.reach);
    reviver_free(&player.reviver);
    free(player.calls.items);
    return r;
}
