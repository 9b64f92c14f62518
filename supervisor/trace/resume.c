/*
 * Going on with a new tracer. It is asked for one thing at a time, and nothing here waits: first a
 * ring, then what else the job had, and then each process.
 */
#include <sys/mman.h>

#include "trace/connect.h"
#include "trace/muster.h"
#include "trace/state.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/units.h"

#define FIRST_RETRY_USEC (10 * USEC_PER_MSEC)
#define LONGEST_RETRY_USEC (500 * USEC_PER_MSEC)
#define REFUSED_RETRY_USEC (5 * USEC_PER_SEC)
/* Whoever runs a tracer by hand or from an init system gets this long to start it again. */
#define OWNER_GRACE_USEC (2 * USEC_PER_SEC)
/* Each round leaves only children that were forked during it, by a process not yet followed. */
#define ROUNDS_MAX 100

enum step {
    STEP_CONNECT,
    STEP_RING,
    STEP_GATE,
    STEP_CGROUP,
    STEP_PROCESS,
    STEP_ROUND,
    STEP_HELD_BACK, /* the old programs follow a process that the new ones cannot */
};

struct resumption {
    enum step step;
    struct loop_source *timer;
    uint64_t left_usec;  /* when the tracer went, in the job's time */
    uint64_t start_usec; /* from when we may start a tracer ourselves */
    uint64_t retry_usec;
    struct gate_table *table;
    int anchor_fd;
    struct muster muster;
    struct error obstacle; /* the latest that was reported */
};

static bool is_anchored(const struct trace_client *client)
{
    return client->anchor_fd >= 0;
}

static void stop_muster(struct trace_client *client)
{
    muster_free(&client->resumption->muster);
    client->feed->forks = NULL;
    if (client->old_feed)
        client->old_feed->forks = NULL;
}

/* Back to how things were before the connection. */
static void abandon_attempt(struct trace_client *client)
{
    struct resumption *resumption = client->resumption;

    stop_muster(client);
    client_disconnect(client);
    if (client->old_feed) {
        feed_free(client->feed);
        client->feed = pointer_take(&client->old_feed);
    }
    if (resumption->table)
        munmap(pointer_take(&resumption->table), sizeof(struct gate_table));
    fd_close(&resumption->anchor_fd);
    resumption->step = STEP_CONNECT;
}

static void wait_a_little(struct resumption *resumption)
{
    timer_set_in(resumption->timer, resumption->retry_usec);
    resumption->retry_usec = MIN(2 * resumption->retry_usec, LONGEST_RETRY_USEC);
}

static void report_obstacle(struct trace_client *client, const char *cause)
{
    struct error *reported = &client->resumption->obstacle;

    timer_set_in(client->resumption->timer, REFUSED_RETRY_USEC);
    if (strcmp(reported->text, cause) == 0)
        return;
    error_format(reported, 0, "%s", cause);
    sink_report_gap(&client->sink, "the new tracer cannot take the job over yet: %s", cause);
    client->sink.handlers.drained(client->sink.handlers.userdata);
}

void resume_take_failure(struct trace_client *client, int code, const char *cause)
{
    abandon_attempt(client);
    /* As when the dying tracer's socket has taken the connection. */
    if (code == -ECONNRESET) {
        wait_a_little(client->resumption);
        return;
    }
    report_obstacle(client, cause);
    client_answer_all(client, cause);
}

/* A tracer that has hung up is heard of next. */
static void await_answer(struct trace_client *client, enum step step, int sent)
{
    client->resumption->step = step;
    if (sent < 0 && !is_hang_up(sent))
        resume_take_failure(client, sent, strerror(-sent));
}

static void try_to_connect(struct trace_client *client)
{
    struct resumption *resumption = client->resumption;
    const struct trace_handlers *handlers = &client->sink.handlers;
    uint64_t now = sink_time_usec(&client->sink);
    int fd = tracer_reach(client->outer_job);

    if (fd >= 0) {
        client->tracer_fd = fd;

        int r = client_listen(client);

        await_answer(client, STEP_RING, r < 0 ? r : client_send(client, TRACE_REQUEST_RESUME, -1));
        return;
    }
    if (now >= resumption->start_usec) {
        handlers->start_tracer(handlers->userdata);
        resumption->start_usec = now + REFUSED_RETRY_USEC;
        resumption->retry_usec = FIRST_RETRY_USEC;
    }
    wait_a_little(resumption);
    if (now > resumption->left_usec + OWNER_GRACE_USEC)
        client_answer_all(client, "the tracer went away");
}

static void conclude(struct trace_client *client)
{
    struct sink *sink = &client->sink;
    double left = usec_to_seconds(client->resumption->left_usec);
    bool anchored = is_anchored(client);

    if (anchored)
        handover_make(client, pointer_take(&client->resumption->table),
                      fd_take(&client->resumption->anchor_fd));
    resume_free(client);
    trace_client_drain(client);
    sink_report_gap(sink, "the tracer was away from %.3f s to %.3f s; %s", left,
                    usec_to_seconds(sink_time_usec(sink)),
                    anchored ? "a new one has taken over" : "tracing has resumed");
    client_answer_all(client, NULL);
    sink->handlers.drained(sink->handlers.userdata);
}

static void hold_back(struct trace_client *client, const char *cause)
{
    client->resumption->step = STEP_HELD_BACK;
    report_obstacle(client, cause);
    client_answer_all(client, cause);
    stop_muster(client);
}

/* Returns whether to go on with the next process. */
static bool take_refusal(struct trace_client *client, const char *cause)
{
    struct muster *muster = &client->resumption->muster;
    const struct tree_member *process = muster_current(muster);
    struct error reason;

    if (!tree_member_still_lives(process))
        return muster->surprised = true;
    error_format(&reason, 0, "process %d (%s) cannot be traced again: %s", process->pid,
                 process->identity.comm, cause);
    if (is_anchored(client))
        hold_back(client, reason.text);
    else
        sink_report_gap(&client->sink, "%s", reason.text);
    return !is_anchored(client);
}

static void end_round(struct trace_client *client)
{
    static const char restless[] = "the job's processes come and go too fast for all to be found";
    struct resumption *resumption = client->resumption;
    bool complete = muster_is_complete(&resumption->muster);

    if (!complete && resumption->muster.rounds < ROUNDS_MAX) {
        resumption->step = STEP_ROUND;
        timer_set_in(resumption->timer, 0);
    } else if (!complete && is_anchored(client)) {
        hold_back(client, restless);
    } else {
        if (!complete)
            sink_report_gap(&client->sink, "%s, so some may not be traced", restless);
        conclude(client);
    }
}

static void ask_for_next_process(struct trace_client *client)
{
    for (;;) {
        cleanup_close int pidfd = muster_next(&client->resumption->muster);

        if (pidfd >= 0)
            await_answer(client, STEP_PROCESS, client_send(client, TRACE_REQUEST_ADD, pidfd));
        else if (pidfd == -ENOENT)
            end_round(client);
        else if (take_refusal(client, strerror(-pidfd)))
            continue;
        return;
    }
}

static void start_round(struct trace_client *client)
{
    struct muster *muster = &client->resumption->muster;

    client->feed->forks = &muster->followed;
    if (client->old_feed)
        client->old_feed->forks = &muster->glimpsed;

    int r = muster_list(muster, &client->sink.handlers);

    if (r < 0) {
        resume_take_failure(client, r, strerror(-r));
        return;
    }
    trace_client_drain(client);
    muster_start_round(muster);
    ask_for_next_process(client);
}

/* Asks for the first thing after `done` that the job needs. */
static void go_on_after(struct trace_client *client, enum step done)
{
    if (done < STEP_GATE && client->table)
        await_answer(client, STEP_GATE, client_ask_for_gate(client, client->denies_connects));
    else if (done < STEP_CGROUP && client->cgroup_fd >= 0)
        await_answer(client, STEP_CGROUP,
                     client_send(client, TRACE_REQUEST_ADD_CGROUP, client->cgroup_fd));
    else
        start_round(client);
}

static int take_ring(struct trace_client *client, const struct trace_reply *reply, int ring_fd,
                     struct error *error)
{
    struct feed *feed;
    int r = feed_open(&feed, &client->sink, client->loop, ring_fd, error);

    if (r < 0)
        return r;
    client->tracer_is_on_demand = reply->flags & TRACE_ON_DEMAND;
    client->old_feed = client->feed;
    client->feed = feed;
    /* Another job's anchor may keep the old ring fed, but not for certain. */
    if (is_anchored(client))
        feed->from_usec = USEC_NEVER;
    else
        handover_drop_old_feed(client);
    return 0;
}

void resume_take_reply(struct trace_client *client, const struct trace_reply *reply, int *fd)
{
    struct resumption *resumption = client->resumption;
    enum step step = resumption->step;
    bool refused = reply->type == TRACE_REPLY_REFUSED;
    struct error error;
    int r = 0;

    if (reply->type == TRACE_REPLY_ANCHOR && resumption->anchor_fd < 0)
        resumption->anchor_fd = fd_take(fd);
    if (reply->type == TRACE_REPLY_ANCHOR || reply->type == TRACE_REPLY_STATUS ||
        reply->type == TRACE_REPLY_LOADING || step > STEP_PROCESS)
        return;
    if (step == STEP_PROCESS) {
        resumption->muster.surprised |= reply->type == TRACE_REPLY_ADDED;
        if (!refused || take_refusal(client, reply->reason))
            ask_for_next_process(client);
        return;
    }
    if (refused && step == STEP_CGROUP)
        sink_report_gap(&client->sink,
                        "a process that enters the cgroup is traced up to a second late, since %s",
                        reply->reason);
    else if (refused)
        r = error_set(&error, -EACCES, "%s", reply->reason);
    else if (step == STEP_RING)
        r = take_ring(client, reply, fd_take(fd), &error);
    else if (step == STEP_GATE)
        r = client_map_table(*fd, &resumption->table, &error);
    if (r < 0)
        resume_take_failure(client, r, error.text);
    else
        go_on_after(client, step);
}

static void on_timer(void *userdata)
{
    struct trace_client *client = userdata;

    if (client->resumption->step == STEP_CONNECT)
        try_to_connect(client);
    else
        start_round(client);
}

void resume_note_newcomer(struct trace_client *client)
{
    client->resumption->muster.surprised = true;
    if (client->resumption->step == STEP_HELD_BACK)
        timer_set_in(client->resumption->timer, 0);
}

/* From when a job of root's may start the next tracer. systemd's socket does that by itself. */
static uint64_t choose_start_usec(const struct trace_client *client, uint64_t now)
{
    struct ucred listener = {0};

    message_peer(client->tracer_fd, &listener);
    if (geteuid() != 0 || (listener.pid <= 1 && !client->tracer_is_on_demand))
        return USEC_NEVER;
    /* The job around this one is better placed. */
    return client->tracer_is_on_demand && !*client->outer_job ? now : now + OWNER_GRACE_USEC;
}

void resume_begin(struct trace_client *client)
{
    const struct trace_handlers *handlers = &client->sink.handlers;
    uint64_t now = sink_time_usec(&client->sink);
    struct resumption first = {.left_usec = now,
                               .start_usec = choose_start_usec(client, now),
                               .retry_usec = FIRST_RETRY_USEC,
                               .anchor_fd = -1};
    bool unguarded = client->table && !is_anchored(client);

    client_disconnect(client);
    handover_drop_old_feed(client);
    feed_drain(client->feed);
    if (!client->finishing && !unguarded && (client->resumption = malloc(sizeof(first)))) {
        *client->resumption = first;
        if (timer_add(client->loop, &client->resumption->timer, on_timer, client) < 0)
            resume_free(client);
    }
    sink_report_gap(&client->sink, "the tracer went away%s",
                    is_anchored(client)
                        ? "; deny rules and tracing go on, but the loss of the last events would "
                          "not be counted"
                        : ", so nothing is traced until one is back");
    if (unguarded && !client->finishing)
        handlers->unguarded(handlers->userdata,
                            "the tracer died, and its deny rules could not outlive it");
    if (client->resumption)
        try_to_connect(client);
    else
        client_answer_all(client, "the tracer went away");
    handlers->drained(handlers->userdata);
}

void resume_free(struct trace_client *client)
{
    struct resumption *resumption = client->resumption;

    if (!resumption)
        return;
    stop_muster(client);
    loop_remove(&resumption->timer);
    if (resumption->table)
        munmap(resumption->table, sizeof(struct gate_table));
    fd_close(&resumption->anchor_fd);
    free(pointer_take(&client->resumption));
}
