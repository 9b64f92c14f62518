/*
 * `deny` and --allow-exec: by the kernel where there is a tracer, and else at a seccomp filter,
 * which then gives the trace too.
 */
#include <linux/capability.h>

#include "job/isolation/network.h"
#include "util/file.h"
#include "util/log.h"

void deny_report(struct supervisor *supervisor, const struct event *event, unsigned position,
                 bool held)
{
    const struct rules *rules = &supervisor->options->rules;
    const struct rule *rule = position < rules->count ? rules->items[position] : NULL;
    cleanup_buffer struct buffer reason = {0};
    struct process_identity identity;
    struct deed deed = {"deny", rule ? rule->text : "allow-exec", &event->actor, event->time_usec,
                        TELL_OFFENDER};

    buffer_printf(&reason, "Process %d (%s) was denied ", event->actor.pid, event->actor.comm);
    if (rule)
        buffer_printf(&reason, "by the rule '%s'", rule->text);
    else if (position == GATE_BY_ALLOWLIST)
        buffer_add_text(&reason, "by --allow-exec");
    else
        buffer_add_text(&reason, "because it could not be checked against the rules");
    buffer_printf(&reason, ": it tried to %s ", event->kind == EVENT_EXEC ? "run" : "connect to");
    respond_describe_target(event, &reason);
    if (rule)
        respond_describe_rate(rule, &reason);
    if (position == GATE_BY_ALLOWLIST && event->path)
        buffer_printf(&reason, ", and %s is not an allowed program",
                      event->exec.script ? event->exec.script : event->exec.exe);
    if (position == GATE_BY_DOUBT)
        deed.rule = "deny";
    buffer_add_text(&reason, ".");
    journal_action(supervisor, &deed, "%s", buffer_text(&reason));
    if (event->kind != EVENT_EXEC)
        return;
    execs_note_death(supervisor, event->actor.pid, event->actor.ppid, VERDICT_RULE,
                     buffer_text(&reason));
    offender_note_death(supervisor, event->actor.pid, VERDICT_RULE, buffer_text(&reason));
    if (held && offender_find(supervisor, event->actor.pid, event->time_usec, &identity))
        process_signal(event->actor.pid, identity.start_ticks, SIGKILL);
}

/* An exec's caller is killed, as by the kernel's gate: a mere error has a shell try the next
 * folder. */
static bool judge_attempt(void *userdata, const struct event *attempt, bool unread)
{
    struct supervisor *supervisor = userdata;
    struct event event = *attempt;
    const struct rule *rule = NULL;

    if (!unread && network_is_hop(supervisor, attempt))
        return true;

    bool doubted = unread || engine_judge(supervisor->monitor.engine, &event, &rule) < 0;

    if (!doubted && !rule)
        return true;
    /* With no trace, the record knows processes by their samples, which have no birth. */
    if (!supervisor->result.traced)
        event.actor.born_usec = 0;
    deny_report(supervisor, &event, doubted ? GATE_BY_DOUBT : (unsigned)rule->position, true);
    return false;
}

static void on_event(void *userdata, const struct event *event)
{
    struct supervisor *supervisor = userdata;

    if (supervisor->result.traced_by_seccomp)
        rules_take_event(supervisor, event);
}

static void on_drained(void *userdata)
{
    journal_flush(userdata);
}

static void update_needs(struct supervisor *supervisor)
{
    const struct rules *rules = &supervisor->options->rules;

    if (supervisor->deny.intercept)
        intercept_set_needs(
            supervisor->deny.intercept,
            (struct intercept_needs){.judge_execs = rules_deny(rules, SUBJECT_EXEC),
                                     .judge_connects = rules_deny(rules, SUBJECT_CONNECT),
                                     .haste = supervisor->monitor.responds_to_events});
}

int deny_listen(struct supervisor *supervisor, int listener_fd)
{
    struct intercept_handlers handlers = {on_event, judge_attempt, on_drained, supervisor};
    struct deny *deny = &supervisor->deny;
    int r = deny->intercept ? 0
                            : intercept_open(&deny->intercept, supervisor->loop,
                                             supervisor->origin_usec, &handlers);

    if (r < 0) {
        close(listener_fd);
        return r;
    }
    /* Each process takes a descriptor. Commands get the limit that halter was started with. */
    fd_raise_limit();
    update_needs(supervisor);
    return intercept_listen(deny->intercept, listener_fd);
}

void deny_close(struct supervisor *supervisor)
{
    struct intercept *intercept = pointer_take(&supervisor->deny.intercept);
    uint64_t interrupted = intercept ? intercept_count_interrupted(intercept) : 0;

    if (interrupted > 0)
        journal_degrade(supervisor,
                        "signals: they interrupted %ju of the calls at the seccomp filter; those "
                        "were restarted, or failed with EINTR if the handler lacks SA_RESTART",
                        (uintmax_t)interrupted);
    if (intercept)
        intercept_stand_down(intercept);
}

int deny_build_filter(struct supervisor *supervisor, bool traces, struct error *error)
{
    const char *outer_id = supervisor->plan->outer_id;
    struct filter filter;
    unsigned features = (traces ? FILTER_TRACES : 0U) |
                        (rules_need_calls(&supervisor->options->rules) ? FILTER_KEEPS_SIGHT : 0U);
    const struct user *user = &supervisor->plan->user;

    /* A sandbox has a user namespace, in which its maker has every capability. */
    if (user->changes && (user->uid != geteuid() || user->gid != getegid()) &&
        supervisor->options->isolation == ISOLATION_NONE && !process_is_capable(CAP_SYS_PTRACE))
        return error_set(
            error, -EPERM,
            "with --user, reading the job's calls takes CAP_SYS_PTRACE; start halter as "
            "that user, or the container with `--cap-add SYS_PTRACE`");

    int r = filter_build(&filter, features, error);

    if (r < 0)
        return r;
    r = filter_try(&filter);
    if (r == -EBUSY && *outer_id)
        return error_set(error, r,
                         "a process can have one seccomp listener, and the job around this one, "
                         "%s, has it. That job's rules and record cover this one",
                         outer_id);
    if (r == -EBUSY)
        return error_set(
            error, r,
            "a process can have one seccomp listener, and an outer job or the container has it");
    if (r < 0)
        return error_system(error, r, "this kernel or container gives no seccomp listener");
    supervisor->deny.filter = filter;
    return 0;
}

/* Rules at the filter rest on what it reads. */
static void note_race(struct supervisor *supervisor, bool execs, bool connects)
{
    if (execs)
        journal_degrade(
            supervisor,
            "exec: with no tracer, programs and their arguments are checked just before the "
            "kernel reads them, so a second thread could change them in between%s",
            filter_stops_setuid() && !supervisor->result.traced
                ? ", and setuid programs such as sudo gain no privileges"
                : "");
    if (connects)
        journal_degrade(supervisor,
                        "connect: with no tracer, an address is checked just before the kernel "
                        "reads it, so a second thread could change it in between");
}

/* On a copy, so that rules which would not fit leave the kernel's table as it is. */
static int check_fit(const struct supervisor *supervisor, const struct rules *rules,
                     struct error *error)
{
    cleanup_free struct gate_table *table = calloc(1, sizeof(*table));
    struct compiler trial = {.table = table};
    int r = table ? compiler_update(&trial, &(struct rules){0}, error) : error_memory(error);

    trial.words = MAX(trial.words, supervisor->deny.compiler.words);
    trial.doors = supervisor->deny.compiler.doors;
    trial.door_count = supervisor->deny.compiler.door_count;
    trial.slots = supervisor->deny.compiler.slots;
    return r < 0 ? r : compiler_update(&trial, rules, error);
}

int deny_prepare(struct supervisor *supervisor, const struct rules *rules, struct error *error)
{
    bool connects = rules_deny(rules, SUBJECT_CONNECT);
    bool execs = rules_deny(rules, SUBJECT_EXEC);
    bool started = supervisor->origin_usec != 0;

    /* A filter would judge the runtime's programs, and none of the job's. */
    if (plan_is_opaque(supervisor->plan))
        return rules->allowed.count == 0
                   ? 0
                   : error_set(
                         error, -ENOTSUP,
                         "--allow-exec cannot hold under --isolation %s, where halter sees no exec",
                         supervisor->plan->tier->name);
    if (supervisor->result.traced_by_seccomp) {
        note_race(supervisor, execs, connects);
        return 0;
    }
    if (!connects && (!execs || supervisor->deny.filter.length > 0))
        return 0;
    if (supervisor->trace) {
        int r = started ? check_fit(supervisor, rules, error) : 0;

        return r < 0 ? r
                     : trace_client_open_gate(supervisor->trace, connects,
                                              &supervisor->deny.compiler.table, error);
    }
    /* The rules have been refused or excused by now, but the allowlist has not. */
    if (supervisor->adoption && !started &&
        (rules->allowed.count == 0 || supervisor->options->best_effort)) {
        if (rules->allowed.count > 0 &&
            journal_degrade(supervisor, "allow-exec: not in force: the job is not traced"))
            log_notice("--allow-exec is not in force: the job is not traced");
        return 0;
    }
    if (supervisor->adoption)
        return error_set(error, -ENOTSUP,
                         "only the tracer can deny anything to a process that is already running, "
                         "and this job is not traced (see `halter doctor`)");
    if (started)
        return error_set(error, -ENOTSUP,
                         "this job is not traced, so it can take `deny if exec` only if it started "
                         "with such a rule, and `deny if connect` not at all");
    if (!execs)
        return 0;
    note_race(supervisor, true, false);

    int r = deny_build_filter(supervisor, false, error);

    return r < 0
               ? error_wrap(error, r,
                            "with no tracer, `deny if exec` and --allow-exec need a seccomp filter")
               : 0;
}

int deny_update(struct supervisor *supervisor, struct error *error)
{
    struct compiler *compiler = &supervisor->deny.compiler;

    update_needs(supervisor);
    return compiler->table ? compiler_update(compiler, &supervisor->options->rules, error) : 0;
}
