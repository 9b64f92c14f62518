/* In a guest, what would go into the record goes to the host, and requests come from there. */
#include <sys/socket.h>

#include "job/machine/briefing.h"
#include "job/supervisor.h"
#include "util/file.h"
#include "vm/report.h"

/* Past this, events and samples are dropped and counted. Actions have as much again. */
#define BACKLOG_MAX_BYTES (8 * MIB)

struct uplink {
    int fd;
    struct loop_source *source;
    struct buffer backlog;
    struct buffer contents;
    uint64_t dropped;
};

static void add(struct uplink *uplink, enum frame_type type)
{
    frame_add(&uplink->backlog,
              &(struct frame){type, 0, uplink->contents.data, uplink->contents.length});
    buffer_clear(&uplink->contents);
}

static void report_dropped(struct uplink *uplink)
{
    if (uplink->dropped == 0)
        return;
    report_encode_event(
        &uplink->contents,
        &(struct event){.kind = EVENT_GAP,
                        .gap = {uplink->dropped, "the guest could not pass its events on"}});
    add(uplink, FRAME_EVENT);
    uplink->dropped = 0;
}

void uplink_flush(struct uplink *uplink)
{
    struct buffer *backlog = &uplink->backlog;

    if (backlog->length < BACKLOG_MAX_BYTES / 2)
        report_dropped(uplink);

    ssize_t sent =
        backlog->length ? send(uplink->fd, backlog->data, backlog->length, MSG_DONTWAIT) : 0;

    if (sent > 0) {
        backlog->length -= (size_t)sent;
        memmove(backlog->data, backlog->data + sent, backlog->length);
    }
    loop_set_events(uplink->source, EPOLLIN | (backlog->length ? EPOLLOUT : 0U));
}

void uplink_event(struct uplink *uplink, const struct event *event)
{
    size_t room =
        (event->kind == EVENT_ACTION || event->kind == EVENT_GAP ? 2 : 1) * BACKLOG_MAX_BYTES;

    if (uplink->backlog.length < room && report_encode_event(&uplink->contents, event) == 0) {
        add(uplink, FRAME_EVENT);
        return;
    }
    buffer_clear(&uplink->contents);
    uplink->dropped += event->kind != EVENT_FORK;
}

void uplink_sample(struct uplink *uplink, const struct sample *sample)
{
    if (uplink->backlog.length >= BACKLOG_MAX_BYTES)
        return;
    report_encode_sample(&uplink->contents, sample);
    add(uplink, FRAME_SAMPLE);
}

/* The guest's sandbox is an inner wall, and the host's holds all that it is said to lack. */
static void add_state(struct supervisor *supervisor)
{
    const struct result *result = &supervisor->result;
    struct guest_state state = {
        .executed = supervisor->origin_usec && supervisor->spawn.channel_fd < 0 &&
                    result->verdict != VERDICT_ERROR,
        .frozen = result->frozen,
        .finished = result->finished,
        .traced = result->traced,
        .traced_by_seccomp = result->traced_by_seccomp,
        .cpu_usec = result->cpu_usec,
        .peak_memory_bytes = result->peak_memory_bytes,
        .peak_rss_bytes = result->peak_rss_bytes,
        .peak_threads = result->peak_threads,
        .oom_kills = result->oom_kills,
        .verdict = (int)result->verdict,
        .error_status = result->error_status,
        .wait_status = result->wait_status,
        .wall_usec = result->wall_usec,
        .reason = result->reason.text,
    };

    for (size_t i = 0; i < result->degraded.count && state.weakness_count < REPORT_WEAKNESSES_MAX;
         i++)
        if (strncmp(result->degraded.items[i], "sandbox: ", strlen("sandbox: ")) != 0)
            state.weaknesses[state.weakness_count++] = result->degraded.items[i];
    report_encode_state(&supervisor->uplink->contents, &state);
    add(supervisor->uplink, FRAME_STATE);
}

void uplink_publish(struct supervisor *supervisor)
{
    if (supervisor->uplink->backlog.length < BACKLOG_MAX_BYTES)
        add_state(supervisor);
    uplink_flush(supervisor->uplink);
}

void uplink_close(struct supervisor *supervisor)
{
    struct uplink *uplink = supervisor->uplink;

    report_dropped(uplink);
    add_state(supervisor);
    fd_write_all(uplink->fd, uplink->backlog.data, uplink->backlog.length);
}

/* Init writes a frame whole, so the read does not wait for long. */
static void on_uplink(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct supervisor *supervisor = userdata;
    struct uplink *uplink = supervisor->uplink;
    cleanup_buffer struct buffer room = {0};
    struct frame frame;

    if (events & EPOLLIN && frame_read(fd, &room, &frame) == 0) {
        cleanup_json json_t *request = json_loadb(frame.data, frame.length, 0, NULL);
        cleanup_json json_t *reply = control_answer(supervisor, -1, request);

        json_append(&uplink->contents, reply);
        add(uplink, FRAME_REPLY);
    }
    uplink_flush(uplink);
}

int uplink_open(struct supervisor *supervisor, struct error *error)
{
    const struct briefing *briefing = supervisor->plan->briefing;

    if (!briefing)
        return 0;
    supervisor->uplink = calloc(1, sizeof(struct uplink));
    if (!supervisor->uplink)
        return error_memory(error);
    supervisor->uplink->fd = briefing->uplink_fd;

    int r = loop_add_fd(supervisor->loop, &supervisor->uplink->source, briefing->uplink_fd, EPOLLIN,
                        on_uplink, supervisor);
    return r < 0 ? error_system(error, r, "the guest cannot listen to its host") : 0;
}

int uplink_await_go(struct supervisor *supervisor, struct error *error)
{
    cleanup_buffer struct buffer room = {0};
    struct uplink *uplink = supervisor->uplink;
    struct frame frame;
    uint64_t usec;

    if (!uplink)
        return 0;
    if (frame_write(uplink->fd, &(struct frame){FRAME_READY}) < 0 ||
        frame_read(uplink->fd, &room, &frame) < 0 || frame.type != FRAME_GO)
        return error_set(error, -ECONNRESET, "the guest did not hear from its host");
    memcpy(&usec, frame.data, sizeof(usec));
    settimeofday(
        &(struct timeval){(time_t)(usec / USEC_PER_SEC), (suseconds_t)(usec % USEC_PER_SEC)}, NULL);
    return 0;
}
