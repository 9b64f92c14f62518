#include "trace/client.h"

#include <sys/mman.h>

#include "trace/reply.h"
#include "trace/state.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/message.h"

/* These bound a silence. A tracer that is loading programs says so every second. */
#define ENROL_PATIENCE_USEC (20 * USEC_PER_SEC)
#define REQUEST_PATIENCE_USEC (5 * USEC_PER_SEC)
/* Long enough for hundreds of jobs that end together on a busy machine. */
#define FINISH_TIMEOUT_USEC (5 * USEC_PER_SEC)

int client_send(const struct trace_client *client, enum trace_request_type type, int passed_fd)
{
    struct trace_request request = {.version = TRACE_VERSION,
                                    .type = type,
                                    .hierarchy = client->hierarchy,
                                    .root = client->root};
    int r = type == TRACE_REQUEST_ENROL || type == TRACE_REQUEST_RESUME
                ? process_pid_namespace(&request.pid_namespace)
                : 0;

    return r < 0 ? r : message_send(client->tracer_fd, &request, sizeof(request), passed_fd);
}

int client_ask_for_gate(const struct trace_client *client, bool for_connects)
{
    return client_send(client, for_connects ? TRACE_REQUEST_GATE_WITH_CONNECT : TRACE_REQUEST_GATE,
                       -1);
}

void client_disconnect(struct trace_client *client)
{
    loop_remove(&client->tracer_source);
    fd_close(&client->tracer_fd);
}

void client_answer_all(struct trace_client *client, const char *refusal)
{
    for (; client->answers_due > 0; client->answers_due--)
        client->sink.handlers.added(client->sink.handlers.userdata, refusal);
}

void trace_client_drain(struct trace_client *client)
{
    feed_drain(client->old_feed);
    feed_drain(client->feed);
}

/* Returns whether the reply was to trace_client_add_soon. */
static bool take_answer(struct trace_client *client, const struct trace_reply *reply)
{
    bool refused = reply->type == TRACE_REPLY_REFUSED;

    if (client->answers_due == 0 ||
        (!refused && reply->type != TRACE_REPLY_ADDED && reply->type != TRACE_REPLY_KNOWN))
        return false;
    client->answers_due--;
    client->sink.handlers.added(client->sink.handlers.userdata, refused ? reply->reason : NULL);
    return true;
}

static void take_losses(struct trace_client *client, const struct trace_losses *losses)
{
    const struct trace_handlers *handlers = &client->sink.handlers;

    /* The counts are totals, so one that comes too early is made up for by the next. */
    if (!client->sink.decoder.origin_usec)
        return;
    trace_client_drain(client);
    feed_report_losses(client->feed, losses);
    if (client->table && losses->forks > 0 && !client->finishing)
        handlers->unguarded(handlers->userdata, "it has more processes than the tracer can follow, "
                                                "and its deny rules would miss the rest");
    handlers->drained(handlers->userdata);
}

/* Takes one message from the tracer, and disconnects after its last. */
static void hear_tracer(struct trace_client *client)
{
    struct trace_reply reply;
    struct error error;
    cleanup_close int fd = -1;
    int r = reply_receive(client->tracer_fd, &reply, &fd, &error);

    if (r == -EAGAIN)
        return;
    if (client->resumption && r < 0)
        resume_take_failure(client, r, error.text);
    else if (client->resumption)
        resume_take_reply(client, &reply, &fd);
    else if (r < 0)
        resume_begin(client);
    else if (reply.type == TRACE_REPLY_STATUS || reply.type == TRACE_REPLY_FINAL)
        take_losses(client, &reply.losses);
    else
        take_answer(client, &reply);
    if (r == 0 && reply.type == TRACE_REPLY_FINAL)
        client_disconnect(client);
}

static void on_tracer_message(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    hear_tracer(userdata);
}

int client_listen(struct trace_client *client)
{
    return loop_add_fd(client->loop, &client->tracer_source, client->tracer_fd, EPOLLIN,
                       on_tracer_message, client);
}

/* For a request whose sending gave `sent`. The descriptor that came along is put in *reply_fd. */
static int await_reply(struct trace_client *client, int sent, uint64_t patience_usec,
                       struct trace_reply *reply, int *reply_fd, struct error *error)
{
    /* A tracer that has hung up may have said why first. */
    if (sent < 0 && !is_hang_up(sent))
        return error_system(error, sent, "cannot reach the tracer");
    while (fd_wait_readable(client->tracer_fd, clock_now_usec() + patience_usec) > 0) {
        cleanup_close int fd = -1;
        int r = reply_receive(client->tracer_fd, reply, &fd, error);

        if (r < 0)
            return r;
        if (reply->type == TRACE_REPLY_LOADING || take_answer(client, reply))
            continue;
        if (reply->type == TRACE_REPLY_REFUSED)
            return error_set(error, -EACCES, "%s", reply->reason);
        if (reply->type == TRACE_REPLY_ANCHOR && client->anchor_fd < 0)
            client->anchor_fd = fd_take(&fd);
        if (reply->type == TRACE_REPLY_STATUS && client->feed)
            take_losses(client, &reply->losses);
        if (reply->type != TRACE_REPLY_ANCHOR && reply->type != TRACE_REPLY_STATUS) {
            *reply_fd = fd_take(&fd);
            return 0;
        }
    }
    return error_set(error, -ETIMEDOUT, "the tracer does not answer; restart it");
}

static void client_free(struct trace_client *client)
{
    resume_free(client);
    client_disconnect(client);
    feed_free(client->feed);
    feed_free(client->old_feed);
    loop_remove(&client->old_feed_timer);
    fd_close(&client->anchor_fd);
    fd_close(&client->cgroup_fd);
    decoder_free(&client->sink.decoder);
    free(client);
}

int trace_client_begin(struct trace_client **result, int tracer_fd, int pidfd,
                       const char *outer_job, const struct trace_handlers *handlers,
                       struct error *error)
{
    struct trace_client *client = malloc(sizeof(*client));

    if (!client) {
        close(tracer_fd);
        return error_memory(error);
    }
    *client = (struct trace_client){.sink = {.handlers = *handlers},
                                    .outer_job = outer_job,
                                    .tracer_fd = tracer_fd,
                                    .cgroup_fd = -1,
                                    .anchor_fd = -1};

    int r = client_send(client, TRACE_REQUEST_ENROL, pidfd);

    /* The reason for a hang-up is read with the answer. */
    if (r < 0 && !is_hang_up(r)) {
        client_free(client);
        return error_system(error, r, "cannot reach the tracer");
    }
    *result = client;
    return 0;
}

int trace_client_await(struct trace_client *client, struct loop *loop, struct error *error)
{
    struct trace_reply reply;
    cleanup_close int ring_fd = -1;
    int r = await_reply(client, 0, ENROL_PATIENCE_USEC, &reply, &ring_fd, error);

    if (r < 0)
        return r;
    client->loop = loop;
    client->root = reply.root;
    client->tracer_is_on_demand = reply.flags & TRACE_ON_DEMAND;
    r = client_listen(client);
    return r < 0 ? error_system(error, r, "cannot listen to the tracer")
                 : feed_open(&client->feed, &client->sink, loop, fd_take(&ring_fd), error);
}

int client_map_table(int fd, struct gate_table **table, struct error *error)
{
    void *map = mmap(NULL, sizeof(**table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (map == MAP_FAILED)
        return error_errno(error, "cannot map the table of deny rules");
    *table = map;
    return 0;
}

static int ask_for_gate(struct trace_client *client, bool for_connects, struct error *error)
{
    struct trace_reply reply;
    cleanup_close int fd = -1;

    if (client->resumption || client->tracer_fd < 0)
        return error_set(error, -ENOTCONN,
                         "the tracer has gone away, and deny rules need it; try again when the "
                         "job's trace has resumed");

    int r = await_reply(client, client_ask_for_gate(client, for_connects), REQUEST_PATIENCE_USEC,
                        &reply, &fd, error);

    if (r == -ETIMEDOUT)
        return error_set(error, r, "the tracer does not answer, and deny rules need it");
    if (r == 0 && !client->table)
        r = client_map_table(fd, &client->table, error);
    client->denies_connects |= r == 0 && for_connects;
    return r;
}

int trace_client_open_gate(struct trace_client *client, bool for_connects,
                           struct gate_table **table, struct error *error)
{
    bool has_all = client->table && (client->denies_connects || !for_connects);
    int r = has_all ? 0 : ask_for_gate(client, for_connects, error);

    *table = client->table;
    return r;
}

static int ask(struct trace_client *client, enum trace_request_type type, int passed_fd,
               struct trace_reply *reply, struct error *error)
{
    cleanup_close int unused = -1;

    return await_reply(client, client_send(client, type, passed_fd), REQUEST_PATIENCE_USEC, reply,
                       &unused, error);
}

int trace_client_add(struct trace_client *client, int pidfd, struct error *error)
{
    struct trace_reply reply;

    if (client->resumption) {
        resume_note_newcomer(client);
        return 0;
    }

    int r = ask(client, TRACE_REQUEST_ADD, pidfd, &reply, error);

    return r < 0 ? r : reply.type == TRACE_REPLY_ADDED;
}

int trace_client_add_soon(struct trace_client *client, int pidfd)
{
    if (client->tracer_fd < 0)
        return -ENOTCONN;

    int r = client->resumption ? 0 : client_send(client, TRACE_REQUEST_ADD, pidfd);

    /* If the tracer has only just died, the answer comes with the resumption. */
    if (r < 0 && !is_hang_up(r))
        return r;
    if (client->resumption)
        resume_note_newcomer(client);
    client->answers_due++;
    return 0;
}

int trace_client_add_cgroup(struct trace_client *client, int dir_fd, unsigned hierarchy,
                            struct error *error)
{
    struct trace_reply reply;
    cleanup_close int copy = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return error_errno(error, "cannot keep the cgroup open");
    client->hierarchy = hierarchy;

    int r = ask(client, TRACE_REQUEST_ADD_CGROUP, dir_fd, &reply, error);

    if (r == 0)
        client->cgroup_fd = fd_take(&copy);
    return r;
}

void trace_client_hurry(struct trace_client *client)
{
    client->sink.hurried = true;
    client->sink.decoder.keeps_written_paths = true;
}

bool trace_client_is_fed(const struct trace_client *client)
{
    return (client->tracer_fd >= 0 && !client->resumption) || client->anchor_fd >= 0;
}

void trace_client_set_origin(struct trace_client *client, uint64_t origin_usec)
{
    client->sink.decoder.origin_usec = origin_usec;
}

void trace_client_finish(struct trace_client *client)
{
    if (client->finishing)
        return;
    client->finishing = true;
    if (!client->feed || client->resumption)
        client_disconnect(client);
    else if (client->tracer_fd >= 0)
        client_send(client, TRACE_REQUEST_FINISH, -1);
}

void trace_client_close(struct trace_client *client)
{
    uint64_t deadline = clock_now_usec() + FINISH_TIMEOUT_USEC;

    if (!client)
        return;
    trace_client_finish(client);
    /* While the tracer is at work on the answer. */
    trace_client_drain(client);
    while (client->tracer_fd >= 0 && fd_wait_readable(client->tracer_fd, deadline) > 0)
        hear_tracer(client);
    if (client->tracer_fd >= 0) {
        trace_client_drain(client);
        sink_report_gap(&client->sink,
                        "the tracer did not confirm that the last events were all delivered");
    }
    client_free(client);
}
