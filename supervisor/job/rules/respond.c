/* Carrying out what a rule has decided, and putting it into words. */
#include "job/supervisor.h"
#include "util/address.h"
#include "util/text.h"

#define QUOTED_MAX 200

/* Cut, since a line with a megabyte of arguments tells a reader less. */
static void add_brief(struct buffer *out, const char *text)
{
    buffer_printf(out, "%.*s%s", QUOTED_MAX, text, strlen(text) > QUOTED_MAX ? "..." : "");
}

static void describe_destination(const struct event *event, struct buffer *out)
{
    const char *address = event->connect.address ? event->connect.address : "";
    const char *ipv4 = text_after(address, "::ffff:");
    const char *host = event->connect.host ? event->connect.host : ipv4 ? ipv4 : address;

    if (event->connect.port < 0)
        buffer_add_text(out, address);
    else
        buffer_add_text(out, place_format(host, (unsigned)event->connect.port).text);
    if (event->connect.host && *address && !text_equal(host, address))
        buffer_printf(out, " (%s)", address);
}

void respond_describe_target(const struct event *event, struct buffer *out)
{
    cleanup_buffer struct buffer words = {0};

    if (event->kind == EVENT_CONNECT && !event->connect.address && !event->connect.host) {
        buffer_add_text(out, "an address that halter may not look at");
        return;
    }
    if (event->kind == EVENT_CONNECT) {
        describe_destination(event, out);
        return;
    }
    if (event->kind != EVENT_EXEC) {
        add_brief(out, event->kind == EVENT_TOOL ? event->tool.name : event->path);
        return;
    }

    const char *end = event->exec.arguments + event->exec.arguments_length;

    if (event->path)
        text_quote(&words, event->path);
    else
        buffer_add_text(&words, "a program that halter may not look at");
    for (const char *word = exec_first_argument(event);
         word && word < end && words.length <= QUOTED_MAX; word += strlen(word) + 1) {
        buffer_add_text(&words, " ");
        text_quote(&words, word);
    }
    add_brief(out, buffer_text(&words));
}

void respond_describe_rate(const struct rule *rule, struct buffer *out)
{
    if (rule->over_count > 0)
        buffer_printf(out, ", beyond the %s allowed in %s", count_format(rule->over_count).text,
                      duration_format(rule->over_usec).text);
}

/* "its rss was 600M, above 512M", or "it opened /etc/shadow". */
static void describe_cause(const struct firing *firing, struct buffer *out)
{
    static const char *const verbs[SUBJECT_COUNT][2] = {
        [SUBJECT_EXEC] = {"ran", "tried to run"},
        [SUBJECT_OPEN] = {"opened", "tried to open"},
        [SUBJECT_WRITE] = {"wrote to", "tried to write to"},
        [SUBJECT_DELETE] = {"deleted", "tried to delete"},
        [SUBJECT_CONNECT] = {"connected to", "tried to connect to"},
        [SUBJECT_TOOL] = {"called the tool", "tried to call the tool"},
    };
    const struct rule *rule = firing->rule;

    if (!firing->event) {
        bool counts = rule->subject >= SUBJECT_PROCESSES && rule->subject <= SUBJECT_FILES;

        buffer_printf(out, "its %s%s was %s, above %s", counts ? "number of " : "",
                      subject_name(rule->subject), metric_format(rule->subject, firing->value).text,
                      metric_format(rule->subject, rule->threshold).text);
        if (rule->for_usec > 0)
            buffer_printf(out, " for %s", duration_format(rule->for_usec).text);
        return;
    }
    if (rule->per_process || rule->subject == SUBJECT_TOOL)
        buffer_add_text(out, "it ");
    else if (!firing->actor.pid)
        buffer_add_text(out, "a process ");
    else
        buffer_printf(out, "process %d (%s) ", firing->actor.pid, firing->actor.comm);
    buffer_printf(out, "%s ",
                  verbs[rule->subject][firing->event->error || firing->event->unconfirmed]);
    respond_describe_target(firing->event, out);
    respond_describe_rate(rule, out);
}

static void describe(const struct supervisor *supervisor, const struct firing *firing, bool present,
                     struct buffer *out)
{
    static const char *const outcomes[] = {[ACTION_WARN] = "was warned",
                                           [ACTION_THROTTLE] = "was throttled to ",
                                           [ACTION_FREEZE] = "was frozen",
                                           [ACTION_KILL] = "was killed"};
    const struct rule *rule = firing->rule;

    if (rule->per_process && !firing->actor.pid)
        buffer_add_text(out, "A process that is not known ");
    else if (rule->per_process)
        buffer_printf(out, "Process %d (%s) ", firing->actor.pid, firing->actor.comm);
    else
        buffer_add_text(out, "The job ");
    if (firing->lifts) {
        buffer_printf(out, "is no longer throttled by the rule '%s'.", rule->text);
        return;
    }
    if (present)
        buffer_printf(out, "%s%s by", outcomes[rule->action],
                      rule->action == ACTION_THROTTLE ? percent_format(rule->throttle_rate).text
                                                      : "");
    else
        buffer_add_text(out, "had already ended, but broke");
    buffer_printf(out, " the rule '%s': ", rule->text);
    describe_cause(firing, out);
    buffer_add_text(out, ".");
    if (present && rule->action == ACTION_FREEZE)
        buffer_printf(out, " `halter thaw %s` lets it go on.", supervisor->plan->id);
}

void respond(void *userdata, const struct firing *firing)
{
    struct supervisor *supervisor = userdata;
    const struct rule *rule = firing->rule;
    pid_t pid = rule->per_process ? firing->actor.pid : 0;
    cleanup_buffer struct buffer reason = {0};
    struct process_identity identity = {0};
    bool acts = rule->action != ACTION_WARN;
    struct deed deed = {.action = firing->lifts ? "lift" : action_name(rule->action),
                        .rule = rule->text,
                        .actor = firing->actor.pid ? &firing->actor : NULL,
                        .seen_usec = firing->time_usec,
                        .audience = TELL_OFFENDER | (acts && !pid ? TELL_OPERATOR : 0U)};

    /* The proxy may not know whose connection it was, and that must not fall on the whole job. */
    if (rule->per_process && !pid) {
        describe(supervisor, firing, !acts, &reason);
        if (!firing->lifts)
            journal_action(supervisor, &deed, "%s", buffer_text(&reason));
        return;
    }
    /* Events that were on their way when the job was stopped call for nothing more. */
    if (acts && (supervisor->ending.phase == ENDING_KILL ||
                 (rule->action == ACTION_FREEZE && restraints_is_frozen(supervisor, pid))))
        return;

    bool present = !acts || (pid ? offender_find(supervisor, pid, firing->time_usec, &identity)
                                 : !supervisor->ending.over);

    if (firing->lifts && (!restraints_lift(supervisor, pid, rule) || !present))
        return;
    describe(supervisor, firing, present, &reason);
    if (rule->action == ACTION_KILL && !pid) {
        ending_begin(supervisor, VERDICT_RULE, &deed, "%s", buffer_text(&reason));
        return;
    }
    /* A freeze comes before the words, and a kill after them, while there is a pipe to write to. */
    if (present && rule->action == ACTION_FREEZE)
        restraints_freeze(supervisor, pid, identity.start_ticks);
    if (present && rule->action == ACTION_THROTTLE && !firing->lifts)
        restraints_throttle(supervisor, pid, identity.start_ticks, rule);
    journal_action(supervisor, &deed, "%s", buffer_text(&reason));
    if (present && rule->action == ACTION_KILL)
        offender_kill(supervisor, pid, identity.start_ticks, VERDICT_RULE, buffer_text(&reason));
}
