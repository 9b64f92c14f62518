/* Starting the trace, and taking in what it reports. */
#include "job/adoption/adoption.h"
#include "util/log.h"
#include "util/message.h"
#include "util/text.h"

static void on_event(void *userdata, const struct event *event)
{
    struct supervisor *supervisor = userdata;

    if (supervisor->adoption)
        following_take_event(supervisor, event);
    roll_take_event(supervisor, event);
    rules_take_event(supervisor, event);
}

static void on_crossed(void *userdata, const struct event *event, bool entered)
{
    following_take_crossing(userdata, event, entered);
}

static void on_moved(void *userdata, const struct event *event, unsigned hierarchy)
{
    struct supervisor *supervisor = userdata;

    if (!cgroup_is_foreign(supervisor->cgroup) &&
        cgroup_is_escape(supervisor->cgroup, hierarchy, event->path))
        strays_note(supervisor, &event->actor, event->time_usec);
}

static void on_denied(void *userdata, const struct event *event, unsigned position, bool held)
{
    deny_report(userdata, event, position, held);
}

static void on_waiting(void *userdata, const struct event *event)
{
    struct supervisor *supervisor = userdata;
    struct process_identity identity;

    if (offender_find(supervisor, event->actor.pid, event->time_usec, &identity))
        process_signal(event->actor.pid, identity.start_ticks, SIGCONT);
}

static void on_unguarded(void *userdata, const char *cause)
{
    ending_begin(userdata, VERDICT_ERROR, &(struct deed){.rule = "deny"}, "The job was killed: %s.",
                 cause);
}

static void on_drained(void *userdata)
{
    journal_flush(userdata);
}

static void on_added(void *userdata, const char *refusal)
{
    execs_take_tracer_answer(userdata, refusal);
}

static int on_list(void *userdata, struct tree *processes, struct pids *glimpsed)
{
    struct supervisor *supervisor = userdata;

    cgroup_list(supervisor->cgroup, glimpsed);
    return members_list(supervisor, processes);
}

/* The keeper does it. One that we started would become the job's, as any orphan of ours does. */
static void on_start_tracer(void *userdata)
{
    const struct supervisor *supervisor = userdata;

    message_send(supervisor->relay.keeper_fd, "", 1, -1);
}

static int refuse_tier(const struct plan *plan, struct error *error)
{
    return error_set(error, -ENOTSUP,
                     "under --isolation %s the host sees only the runtime's system calls",
                     plan->tier->name);
}

void tracing_request(struct supervisor *supervisor, int pidfd)
{
    struct trace_handlers handlers = {.event = on_event,
                                      .moved = on_moved,
                                      .crossed = on_crossed,
                                      .denied = on_denied,
                                      .waiting = on_waiting,
                                      .unguarded = on_unguarded,
                                      .drained = on_drained,
                                      .added = on_added,
                                      .list = on_list,
                                      .start_tracer = on_start_tracer,
                                      .userdata = supervisor};
    struct plan *plan = supervisor->plan;

    if (plan->tracer_fd >= 0 && options_want_tracer(supervisor->options))
        trace_client_begin(&supervisor->trace, fd_take(&plan->tracer_fd), pidfd, plan->outer_id,
                           &handlers, &plan->tracer_error);
}

int tracing_open(struct supervisor *supervisor, int pidfd, struct error *error)
{
    const struct plan *plan = supervisor->plan;

    if (!options_want_tracer(supervisor->options))
        return 0;
    if (plan->tier)
        return refuse_tier(plan, error);
    tracing_request(supervisor, pidfd);
    *error = plan->tracer_error;

    int r = supervisor->trace ? trace_client_await(supervisor->trace, supervisor->loop, error)
                              : -ENOTCONN;

    if (r < 0)
        trace_client_close(pointer_take(&supervisor->trace));
    supervisor->result.traced = r == 0;
    return r;
}

/* Whether the choice is ours, and seccomp is among the choices. */
static bool may_fall_back(const struct supervisor *supervisor)
{
    return supervisor->options->trace == TRACE_MODE_AUTO && !supervisor->adoption &&
           !supervisor->plan->tier;
}

static int trace_by_seccomp(struct supervisor *supervisor, struct error *error)
{
    if (supervisor->adoption)
        return error_set(error, -ENOTSUP,
                         "a process that is already running cannot be put under a filter; only the "
                         "tracer can follow it");

    int r = supervisor->plan->tier ? refuse_tier(supervisor->plan, error)
                                   : deny_build_filter(supervisor, true, error);

    if (r < 0)
        return r;
    supervisor->result.traced = supervisor->result.traced_by_seccomp = true;
    journal_degrade(
        supervisor, "trace: by seccomp, so calls are seen as attempts, without their results%s",
        filter_stops_setuid() ? ", and setuid programs such as sudo gain no privileges" : "");
    return 0;
}

/* For `auto` with no tracer, whose absence is in `error`. */
static int fall_back(struct supervisor *supervisor, struct error *error)
{
    struct error cause;
    int r = trace_by_seccomp(supervisor, &cause);

    if (r < 0)
        text_append(error->text, sizeof(error->text), ". Nor can seccomp be used: %s", cause.text);
    /* A sandbox has turned setuid programs off anyway. */
    else if (supervisor->options->isolation == ISOLATION_NONE)
        log_notice("with no tracer, this job's rules rest on seccomp%s; --trace seccomp asks for "
                   "that without this line",
                   filter_stops_setuid() ? ", which turns off setuid programs" : "");
    return r;
}

int tracing_conclude(struct supervisor *supervisor, int r, struct error *error)
{
    const struct options *options = supervisor->options;
    bool worth_it = options->isolation != ISOLATION_NONE || rules_need_calls(&options->rules);

    if (options->trace == TRACE_MODE_SECCOMP) {
        r = trace_by_seccomp(supervisor, error);
        return r < 0 ? error_wrap(error, r, "--trace seccomp") : 0;
    }
    if (r == 0 || (may_fall_back(supervisor) && worth_it && fall_back(supervisor, error) == 0))
        return 0;
    if (may_fall_back(supervisor) && !worth_it)
        text_append(error->text, sizeof(error->text),
                    ". --trace seccomp needs no tracer, but slows calls on files and turns off "
                    "setuid programs");
    if (options->require & REQUIRE_TRACE)
        return error_wrap(error, r, "--require trace");
    if (options->trace == TRACE_MODE_BPF)
        return error_wrap(error, r, "--trace bpf");
    journal_degrade(supervisor, "trace: none, since %s", error->text);
    /* Whoever chose a tier has asked for that. */
    if (!supervisor->plan->tier)
        log_notice("this job is not traced: %s", error->text);
    return 0;
}

void tracing_catch_up(struct supervisor *supervisor)
{
    if (supervisor->trace)
        trace_client_drain(supervisor->trace);
    if (supervisor->deny.intercept)
        intercept_drain(supervisor->deny.intercept);
}

void tracing_finish(struct supervisor *supervisor)
{
    if (supervisor->trace)
        trace_client_finish(supervisor->trace);
}

void tracing_close(struct supervisor *supervisor)
{
    /* An adoption that failed may have stopped a process for a denial, which is in the ring. */
    if (supervisor->trace && !supervisor->origin_usec)
        trace_client_set_origin(supervisor->trace, clock_now_usec());
    trace_client_close(pointer_take(&supervisor->trace));
    deny_close(supervisor);
}
