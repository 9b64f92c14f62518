/* Putting a job's rules in force, and feeding them its events. */
#include "job/isolation/network.h"
#include "util/log.h"
#include "util/path.h"
#include "util/rooted.h"

/* All that leaves the sandbox passes the proxy, traced or not. */
static bool rests_on_proxy(const struct supervisor *supervisor, const struct rule *rule)
{
    /* Under a tier, every connection is the runtime's. */
    if (rule->per_process && supervisor->plan->tier)
        return false;
    return rule->subject == SUBJECT_CONNECT && !supervisor->result.traced &&
           supervisor->options->allow_net.count > 0 && rule->targets.paths.choices.count == 0;
}

/* Why the rule could never fire in this job, or NULL. */
static const char *find_obstacle(const struct supervisor *supervisor, const struct rule *rule)
{
    if (rests_on_proxy(supervisor, rule))
        return NULL;
    if (opaque_obstacle(supervisor->plan, rule))
        return opaque_obstacle(supervisor->plan, rule);
    if (rule->subject == SUBJECT_PRESSURE && cgroup_stall_usec(supervisor->cgroup) == UNMEASURED)
        return "pressure needs a v2 cgroup and a kernel with PSI";
    if (subject_is_traced(rule->subject) && !supervisor->result.traced &&
        (rule->action != ACTION_DENY || rule->subject != SUBJECT_EXEC || supervisor->adoption))
        return "it needs events, and this job is not traced (see `halter doctor`)";
    return NULL;
}

int rules_prepare(struct supervisor *supervisor, const struct rules *rules, struct error *error)
{
    bool lenient = supervisor->options->best_effort && !supervisor->origin_usec;

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->items[i];
        const char *obstacle = find_obstacle(supervisor, rule);

        if (obstacle && !lenient)
            return error_set(
                error, -ENOTSUP, "the rule '%s' could never fire: %s%s", rule->text, obstacle,
                supervisor->origin_usec ? "" : "; --best-effort starts the job without it");
        if (obstacle) {
            cleanup_buffer struct buffer masked = {0};
            const char *text = result_mask(supervisor->plan, rule->text, &masked);

            journal_degrade(supervisor, "rule: '%s' is not in force: %s", text, obstacle);
            log_notice("the rule '%s' is not in force: %s", text, obstacle);
        }
        if (rests_on_proxy(supervisor, rule))
            journal_degrade(supervisor,
                            "connect: with no trace, rules see only what leaves the sandbox");
        if (rule->subject == SUBJECT_OPEN && supervisor->result.traced_by_seccomp)
            journal_degrade(supervisor,
                            "open: under seccomp, rules do not see the listing of a folder");
        if (rule->subject == SUBJECT_MEMORY && !rule->per_process &&
            cgroup_memory_bytes(supervisor->cgroup) == UNMEASURED)
            journal_degrade(supervisor, "memory: %s, rules measure it from the processes",
                            supervisor->adoption ? "with no cgroup that was charged for all of it"
                                                 : "with no memory cgroup");
    }
    return deny_prepare(supervisor, rules, error);
}

int rules_enforce(struct supervisor *supervisor, struct error *error)
{
    const struct rules *rules = &supervisor->options->rules;
    struct monitor *monitor = &supervisor->monitor;

    if (!monitor->engine)
        monitor->engine = engine_new(rules, respond, supervisor);
    if (!monitor->engine || engine_update(monitor->engine) < 0 ||
        monitor_watch_rules(supervisor) < 0)
        return error_memory(error);
    for (size_t i = 0; i < rules->count; i++)
        monitor->responds_to_events |=
            subject_is_traced(rules->items[i]->subject) && rules->items[i]->action != ACTION_DENY;
    if (supervisor->trace && monitor->responds_to_events)
        trace_client_hurry(supervisor->trace);
    return deny_update(supervisor, error);
}

static void note_blindness(struct supervisor *supervisor, const struct event *gap)
{
    /* What one process hides, as through io_uring, was never on its way to us. */
    bool lost = !gap->actor.pid;

    if (supervisor->ending.phase == ENDING_KILL)
        return;
    if (journal_degrade(supervisor, "rules: events were %s, so a rule may have missed one",
                        lost ? "lost" : "out of sight"))
        log_error("events were %s, so a rule may have missed one: %s",
                  lost ? "lost" : "out of sight", gap->gap.reason);
    if (lost && supervisor->options->require & REQUIRE_TRACE)
        ending_begin(supervisor, VERDICT_ERROR, &(struct deed){.rule = "require"},
                     "The job was killed: events that its rules need were lost, and it has "
                     "--require trace.");
}

/* The kernel names the real file only when it has opened one. */
static void find_real_path(const struct event *event, const char *root, struct buffer *real)
{
    cleanup_buffer struct buffer folder = {0};
    const char *name = event->kind == EVENT_DELETE ? path_base(event->written_path) : "";

    buffer_add(&folder, event->written_path, strlen(event->written_path) - strlen(name));
    file_resolve_under(root, buffer_text(&folder), real);
    path_extend(real, name, strlen(name));
}

void rules_take_event(struct supervisor *supervisor, const struct event *event)
{
    struct monitor *monitor = &supervisor->monitor;
    cleanup_buffer struct buffer real = {0};
    struct event seen = *event;

    if (network_take_event(supervisor, event))
        return;
    if (event->kind == EVENT_EXIT && event->exit.cpu_usec != UNMEASURED)
        monitor->exited_cpu_usec += event->exit.cpu_usec;
    /* Under /proc and /dev, "self" would lead to our own files. */
    if (event->written_path && event->error != ENOENT && !path_within(event->path, "/proc") &&
        !path_within(event->path, "/dev/fd")) {
        find_real_path(event, supervisor->plan->context.root, &real);
        seen.path = real.failed ? seen.path : real.data;
    }
    journal_event(supervisor, &seen);
    if (!monitor->responds_to_events)
        return;
    if (event->kind == EVENT_GAP)
        note_blindness(supervisor, event);
    else
        rules_respond(supervisor, &seen);
}

void rules_respond(struct supervisor *supervisor, const struct event *event)
{
    if (engine_event(supervisor->monitor.engine, event) < 0)
        note_blindness(supervisor, &(struct event){.gap.reason = "out of memory"});
}
