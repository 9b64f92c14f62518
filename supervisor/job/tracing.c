/* Starting the trace, and taking in what it reports. */
#include "job/adoption.h"
#include "util/log.h"

static void on_event(void *userdata, const struct event *event)
{
    struct supervisor *supervisor = userdata;

    if (supervisor->adoption)
        following_take_event(supervisor, event);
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

static void on_unguarded(void *userdata)
{
    ending_begin(userdata, VERDICT_ERROR, &(struct deed){.rule = "deny"},
                 "The job was killed: the tracer died, and its deny rules could not outlive it.");
}

static void on_drained(void *userdata)
{
    journal_flush(userdata);
}

static void on_added(void *userdata, const char *refusal)
{
    execs_take_tracer_answer(userdata, refusal);
}

int tracing_open(struct supervisor *supervisor, int pidfd, struct error *error)
{
    struct trace_handlers handlers = {on_event,     on_moved,   on_crossed, on_denied, on_waiting,
                                      on_unguarded, on_drained, supervisor, on_added};
    struct plan *plan = supervisor->plan;
    int r = -ENOTCONN;

    if (supervisor->options->trace == TRACE_MODE_NONE)
        return 0;
    if (plan->tier)
        return error_set(error, -ENOTSUP,
                         "under --isolation %s the host sees only the runtime's system calls",
                         plan->tier->name);
    *error = plan->tracer_error;
    if (plan->tracer_fd >= 0)
        r = trace_client_open(&supervisor->trace, supervisor->loop, fd_take(&plan->tracer_fd),
                              pidfd, &handlers, error);
    supervisor->result.traced = r == 0;
    return r;
}

int tracing_conclude(struct supervisor *supervisor, int r, struct error *error)
{
    const struct options *options = supervisor->options;

    if (r == 0)
        return 0;
    if (options->require & REQUIRE_TRACE)
        return error_wrap(error, r, "--require trace");
    if (options->trace == TRACE_MODE_BPF)
        return error_wrap(error, r, "--trace bpf");
    journal_degrade(supervisor, "trace: none, since %s", error->text);
    log_notice("this job is not traced: %s", error->text);
    return 0;
}

void tracing_catch_up(struct supervisor *supervisor)
{
    if (supervisor->trace)
        trace_client_drain(supervisor->trace);
}
