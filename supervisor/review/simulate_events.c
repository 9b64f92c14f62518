/* Recorded events and tool calls, put before the rules again. */
#include "review/calls.h"
#include "review/simulation.h"
#include "util/text.h"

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

void events_take_firing(void *userdata, const struct firing *firing)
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
static bool is_fenced_out(struct simulation *simulation, const struct event *event)
{
    const char *name = event->connect.host, *known = event->connect.address;
    uint16_t port = (uint16_t)event->connect.port;
    struct address address;
    struct host host;

    if (event->kind != EVENT_CONNECT || event->connect.port < 0 ||
        !simulation_has_own_network(simulation))
        return false;
    if (name && host_parse(name, strlen(name), &host) == 0)
        return known && address_parse(known, &address) > 0
                   ? !reach_permits(&simulation->reach, &host, &address, port, false)
                   : !reach_lists_name(&simulation->reach, host.text, port);
    if (!summary_has_own_network(simulation->job) && !event->error && known &&
        address_parse(known, &address) > 0 && !address_is_loopback(&address))
        simulation_doubt(simulation, NULL,
                         "the sandbox's network cannot be judged: the job ran with the host's");
    return false;
}

void events_judge(struct simulation *simulation)
{
    const struct rule *denier = NULL;
    struct event event;

    simulation_check(simulation, event_revive(&simulation->reviver, simulation->event, &event));
    /* Live rules do not see what was already there at an adoption. */
    if (simulation->failure < 0 || event.found)
        return;
    /* What the run's own policy denied is an attempt like any other. */
    if (event.kind == EVENT_EXEC && event.error == EPERM && event.exec.exe)
        event.error = 0;
    if (event.masked || event.truncated)
        doubt_arguments(simulation, &event);
    if (is_fenced_out(simulation, &event))
        decide_on_event(simulation, &(struct rule){"allow-net", .action = ACTION_DENY},
                        event.actor);
    else if (event_can_be_denied(&event))
        simulation_check(simulation, engine_judge(simulation->engine, &event, &denier));
    if (denier) {
        decide_on_event(simulation, denier, event.actor);
        event.error = EPERM;
    }
    if (denier && event.kind == EVENT_EXEC)
        simulation_kill(simulation, event.actor.pid);
    simulation_check(simulation, engine_event(simulation->engine, &event));
}

void events_judge_call(struct simulation *simulation, struct tool_place *place)
{
    const struct stored_event *stored = simulation->event;
    const struct rules *rules = &simulation->options->rules;
    const struct rule *denier = NULL;
    struct event call;

    simulation_check(simulation, event_revive(&simulation->reviver, stored, &call));
    call.time_usec = call_start_usec(stored);
    call.tool.place = place;
    for (size_t i = 0; (call.masked || call.truncated) && i < rules->count; i++)
        if (rules->items[i]->test_count > 0 &&
            glob_match_any_case(&rules->items[i]->targets.names, call.tool.name))
            simulation_doubt(simulation, NULL,
                             "'%s' was tried on arguments that the record has masked or cut",
                             rules->items[i]->text);
    simulation_check(simulation, engine_judge(simulation->engine, &call, &denier));
    if (denier)
        decide_on_event(simulation, denier, call.actor);
    simulation_check(simulation, engine_event(simulation->engine, &call));
}

void events_doubt_rules(struct simulation *simulation, bool execs_too, const char *why)
{
    const struct rules *rules = &simulation->options->rules;

    for (size_t i = 0; i < rules->count; i++)
        if (subject_is_traced(rules->items[i]->subject) &&
            rules->items[i]->subject >= (execs_too ? SUBJECT_EXEC : SUBJECT_OPEN))
            simulation_doubt(simulation, rules->items[i], "%s", why);
    if (execs_too && rules->allowed.count > 0)
        simulation_doubt(simulation, &rules->allowlist, "%s", why);
}

void events_take_gap(struct simulation *simulation)
{
    const struct stored_event *gap = simulation->event;
    const char *reason = json_get_text(gap->detail, "reason");

    /* What one process hid, as through io_uring, a live rule would not have seen either. */
    if (gap->actor.pid)
        simulation_doubt(simulation, NULL, "the record has a gap: %s", reason);
    else if (text_equal(reason, RECORD_FULL_REASON))
        events_doubt_rules(simulation, false, "the record reached --max-record, and lacks events");
    else
        events_doubt_rules(simulation, true, "the record has a gap, where events were lost");
}
