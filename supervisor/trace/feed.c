#include "trace/feed.h"

#include <inttypes.h>
#include <stdarg.h>

#include "util/loop.h"
#include "util/units.h"

/* The rest between reads. Waking for each event would cost the job more than tracing it does. */
#define REST_USEC (10 * USEC_PER_MSEC)
/* A read with cold caches costs as much as some 50 records do. */
#define BUSY_RECORDS 32
#define BUSY_REST_USEC (50 * USEC_PER_MSEC)
#define HURRIED_REST_USEC USEC_PER_MSEC
/* Some 2 ms of work, after which the loop gets a turn: a flood must not delay a timeout. */
#define BATCH_RECORDS 4096
/* More than a ring holds, so this empties it, yet ends even if it is being refilled. */
#define DRAIN_RECORDS 65536

uint64_t sink_time_usec(const struct sink *sink)
{
    return clock_now_usec() - sink->decoder.origin_usec;
}

static void report_gap(struct sink *sink, uint64_t time_usec, uint64_t lost, const char *reason)
{
    struct event gap = {.kind = EVENT_GAP, .time_usec = time_usec, .gap = {lost, reason}};

    sink->handlers.event(sink->handlers.userdata, &gap);
}

void sink_report_gap(struct sink *sink, const char *format, ...)
{
    char reason[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    report_gap(sink, sink_time_usec(sink), UNMEASURED, reason);
}

static bool speaks_for(const struct feed *feed, uint64_t time_usec)
{
    return time_usec >= feed->from_usec && time_usec < feed->until_usec;
}

static void report_overflow(struct feed *feed, uint64_t time_usec, uint64_t lost)
{
    feed->reported.events += lost;
    if (speaks_for(feed, time_usec))
        report_gap(feed->sink, time_usec, lost, "events came faster than they could be recorded");
}

static void pass_on(const struct feed *feed, const struct trace_header *header,
                    const struct event *event)
{
    const struct trace_handlers *handlers = &feed->sink->handlers;

    if (header->type == TRACE_DENIED_EXEC || header->type == TRACE_DENIED_CONNECT)
        handlers->denied(handlers->userdata, event, header->rule, header->flags & TRACE_HELD);
    else if (header->type == TRACE_WAITING)
        handlers->waiting(handlers->userdata, event);
    else if (!speaks_for(feed, event->time_usec))
        return;
    else if (header->type == TRACE_MOVED)
        handlers->moved(handlers->userdata, event, header->hierarchy);
    else if (header->type == TRACE_ENTERED || header->type == TRACE_LEFT)
        handlers->crossed(handlers->userdata, event, header->type == TRACE_ENTERED);
    else
        handlers->event(handlers->userdata, event);
}

static bool on_record(void *userdata, const void *data, size_t size)
{
    struct feed *feed = userdata;
    const struct trace_header *header = data;
    struct event event;

    if (decode_record(&feed->sink->decoder, header, size, &event) < 0) {
        report_gap(feed->sink, sink_time_usec(feed->sink), 1, "an event could not be decoded");
    } else {
        /* Signed, since two CPUs can deliver their counts out of order. */
        int32_t newly_lost = (int32_t)(header->lost - (uint32_t)feed->reported.events);

        if (newly_lost > 0)
            report_overflow(feed, event.time_usec, (uint64_t)newly_lost);
        if (feed->forks && header->type == TRACE_FORK)
            pids_add(feed->forks, event.actor.pid);
        pass_on(feed, header, &event);
    }
    return --feed->budget > 0;
}

static uint64_t rest_usec(const struct feed *feed, size_t count)
{
    if (count >= BATCH_RECORDS)
        return 0;
    if (feed->sink->hurried)
        return HURRIED_REST_USEC;
    return count >= BUSY_RECORDS ? BUSY_REST_USEC : REST_USEC;
}

/* Returns how many records were read. */
static size_t read_ring(struct feed *feed, size_t budget)
{
    struct sink *sink = feed->sink;

    if (sink->reading || !sink->decoder.origin_usec)
        return 0;
    sink->reading = true;
    feed->budget = budget;

    int r = ring_reader_consume(&feed->ring, on_record, feed);

    if (r < 0 && !feed->stalled)
        sink_report_gap(sink, "the ring buffer cannot be read for now: %s", strerror(-r));
    feed->stalled = r < 0;
    sink->handlers.drained(sink->handlers.userdata);
    sink->reading = false;
    return budget - feed->budget;
}

static void read_and_rest(struct feed *feed, size_t budget)
{
    size_t count = read_ring(feed, budget);

    if (count > 0 || !ring_reader_listen(&feed->ring))
        timer_set_in(feed->rest_timer, rest_usec(feed, count));
}

static void on_ring_ready(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    read_and_rest(userdata, BATCH_RECORDS);
}

static void on_rest_over(void *userdata)
{
    read_and_rest(userdata, BATCH_RECORDS);
}

void feed_drain(struct feed *feed)
{
    if (feed && !feed->sink->reading)
        read_and_rest(feed, DRAIN_RECORDS);
}

void feed_report_losses(struct feed *feed, const struct trace_losses *losses)
{
    struct trace_losses *reported = &feed->reported;

    if (losses->events > reported->events)
        report_overflow(feed, sink_time_usec(feed->sink), losses->events - reported->events);
    if (losses->forks > reported->forks)
        sink_report_gap(feed->sink,
                        "%" PRIu64 " new processes are not traced: the tracer follows too many",
                        losses->forks - reported->forks);
    if (losses->skipped > reported->skipped)
        sink_report_gap(feed->sink,
                        "the kernel skipped the tracer %" PRIu64 " times, perhaps for this job",
                        losses->skipped - reported->skipped);
    reported->forks = losses->forks;
    reported->skipped = losses->skipped;
}

int feed_open(struct feed **result, struct sink *sink, struct loop *loop, int ring_fd,
              struct error *error)
{
    struct feed *feed = malloc(sizeof(*feed));

    if (!feed) {
        fd_close(&ring_fd);
        return error_memory(error);
    }
    *feed = (struct feed){.sink = sink, .ring_fd = ring_fd, .until_usec = USEC_NEVER};

    int r = ring_reader_open(&feed->ring, ring_fd);

    if (r >= 0)
        r = timer_add(loop, &feed->rest_timer, on_rest_over, feed);
    if (r >= 0)
        r = loop_add_fd(loop, &feed->ring_source, ring_fd, EPOLLIN | EPOLLET, on_ring_ready, feed);
    if (r < 0) {
        feed_free(feed);
        return error_system(error, r, "cannot read the tracer's ring buffer");
    }
    *result = feed;
    return 0;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    loop_remove(&feed->ring_source);
    loop_remove(&feed->rest_timer);
    ring_reader_close(&feed->ring);
    fd_close(&feed->ring_fd);
    free(feed);
}
