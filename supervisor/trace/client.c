#include "trace/client.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "halter/trace_protocol.h"
#include "trace/decode.h"
#include "trace/ring.h"
#include "util/file.h"
#include "util/json.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/process.h"
#include "util/text.h"

/* A tracer that has just been started loads its programs first. */
#define ENROL_TIMEOUT_USEC (20 * USEC_PER_SEC)
#define REQUEST_TIMEOUT_USEC (5 * USEC_PER_SEC)
#define FINISH_TIMEOUT_USEC (2 * USEC_PER_SEC)
/* The rest between reads. Waking for each event would cost the job more than tracing it does. */
#define REST_USEC (10 * USEC_PER_MSEC)
#define HURRIED_REST_USEC USEC_PER_MSEC
/* Some 2 ms of work, after which the loop gets a turn: a flood must not delay a timeout. */
#define BATCH_RECORDS 4096
/* More than a ring holds, so this empties it, yet ends even if it is being refilled. */
#define DRAIN_RECORDS 65536

struct trace_client {
    struct trace_handlers handlers;
    struct decoder decoder;
    int tracer_fd;
    int ring_fd;
    struct ring_reader ring;
    sd_event_source *ring_source;
    sd_event_source *rest_timer;
    sd_event_source *tracer_source;
    uint64_t rest_usec;
    struct gate_table *table;
    int anchor_fd;
    size_t budget;
    size_t answers_due; /* to trace_client_add_soon */
    bool reading;
    struct trace_losses reported;
};

static void report_gap(struct trace_client *client, uint64_t time_usec, uint64_t lost,
                       const char *reason)
{
    struct event gap = {.kind = EVENT_GAP, .time_usec = time_usec, .gap = {lost, reason}};

    client->handlers.event(client->handlers.userdata, &gap);
}

static uint64_t job_time(const struct trace_client *client)
{
    return clock_now_usec() - client->decoder.origin_usec;
}

static void report_overflow(struct trace_client *client, uint64_t time_usec, uint64_t lost)
{
    client->reported.events += lost;
    report_gap(client, time_usec, lost, "events came faster than they could be recorded");
}

static bool on_record(void *userdata, const void *data, size_t size)
{
    struct trace_client *client = userdata;
    const struct trace_header *header = data;
    struct event event;

    if (decode_record(&client->decoder, header, size, &event) < 0) {
        report_gap(client, job_time(client), 1, "an event could not be decoded");
    } else {
        /* Signed, since two CPUs can deliver their counts out of order. */
        int32_t newly_lost = (int32_t)(header->lost - (uint32_t)client->reported.events);

        if (newly_lost > 0)
            report_overflow(client, event.time_usec, (uint64_t)newly_lost);
        if (header->type == TRACE_MOVED)
            client->handlers.moved(client->handlers.userdata, &event, header->hierarchy);
        else if (header->type == TRACE_DENIED_EXEC || header->type == TRACE_DENIED_CONNECT)
            client->handlers.denied(client->handlers.userdata, &event, header->rule,
                                    header->flags & TRACE_HELD);
        else if (header->type == TRACE_ENTERED || header->type == TRACE_LEFT)
            client->handlers.crossed(client->handlers.userdata, &event,
                                     header->type == TRACE_ENTERED);
        else if (header->type == TRACE_WAITING)
            client->handlers.waiting(client->handlers.userdata, &event);
        else
            client->handlers.event(client->handlers.userdata, &event);
    }
    return --client->budget > 0;
}

/* Returns how many records were read. */
static size_t read_ring(struct trace_client *client, size_t budget)
{
    if (client->reading || !client->decoder.origin_usec)
        return 0;
    client->reading = true;
    client->budget = budget;
    ring_reader_consume(&client->ring, on_record, client);
    client->handlers.drained(client->handlers.userdata);
    client->reading = false;
    return budget - client->budget;
}

static void read_and_rest(struct trace_client *client)
{
    size_t count = read_ring(client, BATCH_RECORDS);

    sd_event_source_set_enabled(client->ring_source, count > 0 ? SD_EVENT_OFF : SD_EVENT_ON);
    if (count > 0)
        timer_set_in(client->rest_timer, count == BATCH_RECORDS ? 0 : client->rest_usec);
}

static int on_ring_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    read_and_rest(userdata);
    return 0;
}

static int on_rest_over(sd_event_source *source, uint64_t now, void *userdata)
{
    read_and_rest(userdata);
    return 0;
}

void trace_client_drain(struct trace_client *client)
{
    read_ring(client, DRAIN_RECORDS);
}

static void report_losses(struct trace_client *client, const struct trace_losses *losses)
{
    struct trace_losses *reported = &client->reported;
    char reason[160];

    if (losses->events > reported->events)
        report_overflow(client, job_time(client), losses->events - reported->events);
    if (losses->forks > reported->forks) {
        text_format(reason, sizeof(reason),
                    "%" PRIu64 " new processes are not traced: the tracer follows too many",
                    losses->forks - reported->forks);
        report_gap(client, job_time(client), UNMEASURED, reason);
    }
    if (losses->skipped > reported->skipped) {
        text_format(reason, sizeof(reason),
                    "the kernel skipped the tracer %" PRIu64 " times, perhaps for this job",
                    losses->skipped - reported->skipped);
        report_gap(client, job_time(client), UNMEASURED, reason);
    }
    reported->forks = losses->forks;
    reported->skipped = losses->skipped;
}

static void disconnect(struct trace_client *client)
{
    client->tracer_source = sd_event_source_disable_unref(client->tracer_source);
    fd_close(&client->tracer_fd);
}

static void report_departure(struct trace_client *client)
{
    report_gap(client, job_time(client), UNMEASURED,
               client->anchor_fd >= 0
                   ? "the tracer went away; deny rules and tracing go on, but the loss of the last "
                     "events would not be counted"
                   : "the tracer went away, so nothing is traced from here on");
    if (client->table && client->anchor_fd < 0)
        client->handlers.unguarded(client->handlers.userdata);
}

/* Returns whether the reply was to trace_client_add_soon. */
static bool take_answer(struct trace_client *client, struct trace_reply *reply)
{
    bool refused = reply->type == TRACE_REPLY_REFUSED;

    if (client->answers_due == 0 ||
        (!refused && reply->type != TRACE_REPLY_ADDED && reply->type != TRACE_REPLY_KNOWN))
        return false;
    client->answers_due--;
    reply->reason[sizeof(reply->reason) - 1] = '\0';
    client->handlers.added(client->handlers.userdata, refused ? reply->reason : NULL);
    return true;
}

/* Takes one message from the tracer, and disconnects after its last. */
static void hear_tracer(struct trace_client *client)
{
    struct trace_reply reply;
    ssize_t length = message_receive(client->tracer_fd, &reply, sizeof(reply), NULL);

    if (length == -EAGAIN || (length == sizeof(reply) && take_answer(client, &reply)))
        return;
    /* The late answer to a request that we gave up on. */
    if (length == sizeof(reply) && reply.type != TRACE_REPLY_STATUS &&
        reply.type != TRACE_REPLY_FINAL)
        return;
    trace_client_drain(client);
    if (length == sizeof(reply))
        report_losses(client, &reply.losses);
    else
        report_departure(client);
    if (length != sizeof(reply) || reply.type == TRACE_REPLY_FINAL)
        disconnect(client);
    for (; client->tracer_fd < 0 && client->answers_due > 0; client->answers_due--)
        client->handlers.added(client->handlers.userdata, "the tracer went away");
    client->handlers.drained(client->handlers.userdata);
}

static int on_tracer_message(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    hear_tracer(userdata);
    return 0;
}

static int enrol(struct trace_client *client, int pidfd, struct error *error)
{
    struct trace_request request = {.version = TRACE_VERSION, .type = TRACE_REQUEST_ENROL};
    struct trace_reply reply = {0};
    int r = process_pid_namespace(&request.pid_namespace);

    if (r == 0)
        r = message_send(client->tracer_fd, &request, sizeof(request), pidfd);
    /* A tracer that has hung up may have said why first. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return error_system(error, r, "cannot reach the tracer");
    if (fd_wait_readable(client->tracer_fd, clock_now_usec() + ENROL_TIMEOUT_USEC) <= 0)
        return error_set(error, -ETIMEDOUT, "the tracer does not answer; restart it");

    ssize_t length = message_receive(client->tracer_fd, &reply, sizeof(reply), &client->ring_fd);
    if (length <= 0 && length != -EMSGSIZE)
        return error_set(error, -ECONNRESET, "the tracer hung up; `halter tracer` shows why");
    if (reply.version != TRACE_VERSION)
        return error_set(error, -EPROTO,
                         "the tracer is of another version of halter; restart it after an upgrade");
    if (reply.type != TRACE_REPLY_RING)
        return error_set(error, -EACCES, "%.*s", (int)sizeof(reply.reason), reply.reason);
    return 0;
}

static int watch(struct trace_client *client, sd_event *loop)
{
    int r = ring_reader_open(&client->ring, client->ring_fd);

    if (r >= 0)
        r = timer_add(loop, &client->rest_timer, on_rest_over, client);
    if (r >= 0)
        r = sd_event_add_io(loop, &client->ring_source, client->ring_fd, EPOLLIN, on_ring_ready,
                            client);
    if (r >= 0)
        r = sd_event_add_io(loop, &client->tracer_source, client->tracer_fd, EPOLLIN,
                            on_tracer_message, client);
    return r;
}

static void client_free(struct trace_client *client)
{
    disconnect(client);
    sd_event_source_disable_unref(client->ring_source);
    sd_event_source_disable_unref(client->rest_timer);
    ring_reader_close(&client->ring);
    fd_close(&client->ring_fd);
    fd_close(&client->anchor_fd);
    decoder_free(&client->decoder);
    free(client);
}

int trace_client_open(struct trace_client **result, sd_event *loop, int tracer_fd, int pidfd,
                      const struct trace_handlers *handlers, struct error *error)
{
    struct trace_client *client = malloc(sizeof(*client));

    if (!client) {
        close(tracer_fd);
        return error_memory(error);
    }
    *client = (struct trace_client){.handlers = *handlers,
                                    .tracer_fd = tracer_fd,
                                    .ring_fd = -1,
                                    .anchor_fd = -1,
                                    .rest_usec = REST_USEC};

    int r = enrol(client, pidfd, error);
    if (r == 0) {
        r = watch(client, loop);
        if (r < 0)
            r = error_system(error, r, "cannot read the tracer's ring buffer");
    }
    if (r < 0) {
        client_free(client);
        return r;
    }
    *result = client;
    return 0;
}

static int map_table(struct trace_client *client, int fd, struct error *error)
{
    void *table = client->table ? client->table
                                : mmap(NULL, sizeof(struct gate_table), PROT_READ | PROT_WRITE,
                                       MAP_SHARED, fd, 0);

    if (table == MAP_FAILED)
        return error_errno(error, "cannot map the table of deny rules");
    client->table = table;
    return 0;
}

/* Returns the type of the reply, with the descriptor that came along in *reply_fd. */
static int ask(struct trace_client *client, const struct trace_request *request, int passed_fd,
               int *reply_fd, struct error *error)
{
    uint64_t deadline = clock_now_usec() + REQUEST_TIMEOUT_USEC;
    struct trace_reply reply = {0};
    int r = message_send(client->tracer_fd, request, sizeof(*request), passed_fd);

    while (r == 0 && fd_wait_readable(client->tracer_fd, deadline) > 0) {
        cleanup_close int fd = -1;

        if (message_receive(client->tracer_fd, &reply, sizeof(reply), &fd) != sizeof(reply))
            break;
        if (take_answer(client, &reply))
            continue;
        if (reply.type == TRACE_REPLY_REFUSED)
            return error_set(error, -EACCES, "%.*s", (int)sizeof(reply.reason), reply.reason);
        if (reply.type == TRACE_REPLY_ANCHOR && client->anchor_fd < 0)
            client->anchor_fd = fd_take(&fd);
        /* The counts are totals, so one that comes too early is made up for by the next. */
        if (reply.type == TRACE_REPLY_STATUS && client->decoder.origin_usec) {
            trace_client_drain(client);
            report_losses(client, &reply.losses);
        }
        if (reply.type != TRACE_REPLY_ANCHOR && reply.type != TRACE_REPLY_STATUS) {
            *reply_fd = fd_take(&fd);
            return (int)reply.type;
        }
    }
    return error_set(error, -ETIMEDOUT, "the tracer does not answer");
}

int trace_client_open_gate(struct trace_client *client, bool for_connects,
                           struct gate_table **table, struct error *error)
{
    struct trace_request request = {TRACE_VERSION, for_connects ? TRACE_REQUEST_GATE_WITH_CONNECT
                                                                : TRACE_REQUEST_GATE};
    cleanup_close int fd = -1;
    int r = ask(client, &request, -1, &fd, error);

    if (r == -ETIMEDOUT)
        return error_set(error, r, "the tracer does not answer, and deny rules need it");
    if (r >= 0)
        r = map_table(client, fd, error);
    *table = client->table;
    return r;
}

int trace_client_add(struct trace_client *client, int pidfd, struct error *error)
{
    cleanup_close int unused = -1;
    int r = ask(client, &(struct trace_request){TRACE_VERSION, TRACE_REQUEST_ADD}, pidfd, &unused,
                error);

    return r < 0 ? r : r == TRACE_REPLY_ADDED;
}

int trace_client_add_soon(struct trace_client *client, int pidfd)
{
    struct trace_request request = {TRACE_VERSION, TRACE_REQUEST_ADD};

    /* The tracer drops an answer that finds no room. */
    while (client->answers_due > 0 && fd_wait_readable(client->tracer_fd, 0) > 0)
        hear_tracer(client);
    if (client->tracer_fd < 0)
        return -ENOTCONN;

    int r = message_send(client->tracer_fd, &request, sizeof(request), pidfd);

    client->answers_due += r == 0;
    return r;
}

int trace_client_add_cgroup(struct trace_client *client, int dir_fd, unsigned hierarchy,
                            struct error *error)
{
    struct trace_request request = {TRACE_VERSION, TRACE_REQUEST_ADD_CGROUP,
                                    .hierarchy = hierarchy};
    cleanup_close int unused = -1;
    int r = ask(client, &request, dir_fd, &unused, error);

    return MIN(r, 0);
}

void trace_client_hurry(struct trace_client *client, bool keep_written_paths)
{
    client->rest_usec = HURRIED_REST_USEC;
    client->decoder.keeps_written_paths = keep_written_paths;
}

bool trace_client_is_fed(const struct trace_client *client)
{
    return client->tracer_fd >= 0 || client->anchor_fd >= 0;
}

void trace_client_set_origin(struct trace_client *client, uint64_t origin_usec)
{
    client->decoder.origin_usec = origin_usec;
}

void trace_client_close(struct trace_client *client)
{
    struct trace_request request = {.version = TRACE_VERSION, .type = TRACE_REQUEST_FINISH};
    uint64_t deadline = clock_now_usec() + FINISH_TIMEOUT_USEC;

    if (!client)
        return;
    if (client->tracer_fd >= 0)
        message_send(client->tracer_fd, &request, sizeof(request), -1);
    while (client->tracer_fd >= 0 && fd_wait_readable(client->tracer_fd, deadline) > 0)
        hear_tracer(client);
    trace_client_drain(client);
    if (client->tracer_fd >= 0)
        report_gap(client, job_time(client), UNMEASURED,
                   "the tracer did not confirm that the last events were all delivered");
    client_free(client);
}
