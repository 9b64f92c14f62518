#include "review/simulation.h"

#include "util/text.h"

enum fate {
    FATE_KILLED = 1 << 0,
    FATE_FROZEN = 1 << 1,
};

void simulation_check(struct simulation *simulation, int code)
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
    simulation_check(simulation, entry ? 0 : -ENOMEM);
}

bool simulation_is_dead(struct simulation *simulation, pid_t pid, pid_t ppid)
{
    if (pid && ppid && has_fate(simulation, ppid, FATE_KILLED))
        set_fate(simulation, pid, FATE_KILLED);
    return pid && has_fate(simulation, pid, FATE_KILLED);
}

void simulation_kill(struct simulation *simulation, pid_t pid)
{
    set_fate(simulation, pid, FATE_KILLED);
    simulation->ended |= !pid || (uint64_t)pid == json_get_quantity(simulation->job, "pid");
}

void simulation_forget(struct simulation *simulation, pid_t pid)
{
    set_fate(simulation, pid, 0);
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
        simulation_kill(simulation, pid);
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
        simulation_check(simulation, text.failed ? -ENOMEM : strings_add(list, text.data));
}

bool simulation_note_firing(struct simulation *simulation, const struct rule *rule, pid_t pid)
{
    uint64_t key[] = {rule->position, (uint64_t)pid};
    struct intern_entry *entry = intern_get(&simulation->fired, key, sizeof(key));

    simulation_check(simulation, entry ? 0 : -ENOMEM);
    if (!entry || entry->flags)
        return false;
    entry->flags = 1;
    return true;
}
