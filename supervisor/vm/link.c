#include "vm/link.h"

#include <string.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/file.h"

#define CHUNK_BYTES 65536

void link_init(struct link *link, int port_fd, int peer_fd)
{
    *link =
        (struct link){.port_fd = port_fd, .peer_fd = peer_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
}

int link_send(struct link *link, const struct frame *frame)
{
    pthread_mutex_lock(&link->lock);

    int r = frame_write(link->port_fd, frame);

    pthread_mutex_unlock(&link->lock);
    return r;
}

static void *relay(void *argument)
{
    struct link *link = argument;
    cleanup_buffer struct buffer pending = {0};
    struct frame frame;

    /* Whole frames are written many at a time: under emulation each write costs a millisecond. */
    for (char *room; (room = buffer_reserve(&pending, CHUNK_BYTES));) {
        ssize_t length = TEMP_FAILURE_RETRY(read(link->peer_fd, room, CHUNK_BYTES));
        size_t whole = 0;

        if (length <= 0)
            break;
        pending.length += (size_t)length;
        while ((length = frame_parse(pending.data + whole, pending.length - whole, &frame)) > 0)
            whole += (size_t)length;
        pthread_mutex_lock(&link->lock);
        fd_write_all(link->port_fd, pending.data, whole);
        pthread_mutex_unlock(&link->lock);
        pending.length -= whole;
        memmove(pending.data, pending.data + whole, pending.length);
    }
    return NULL;
}

int link_start_relay(struct link *link)
{
    return -pthread_create(&link->relay, NULL, relay, link);
}

static int say(const struct link_stream *stream, enum frame_type type, const char *data,
               size_t length)
{
    return link_send(stream->link, &(struct frame){type, stream->number, data, length});
}

/* The caller's descriptors may have been left non-blocking. */
static ssize_t read_some(int fd, char *data, size_t size)
{
    ssize_t length;

    while ((length = read(fd, data, size)) < 0 && (errno == EINTR || errno == EAGAIN))
        fd_wait_readable(fd, USEC_NEVER);
    return length;
}

static void send_stream(const struct link_stream *stream, struct buffer *room)
{
    char chunk[CHUNK_BYTES];
    struct frame answer;

    for (ssize_t length; (length = read_some(stream->fd, chunk, sizeof(chunk))) > 0;)
        if (say(stream, FRAME_DATA, chunk, (size_t)length) < 0 ||
            frame_read(stream->mail_fds[0], room, &answer) < 0 || answer.type != FRAME_TAKEN)
            return;
    say(stream, FRAME_END, NULL, 0);
}

static void receive_stream(const struct link_stream *stream, struct buffer *room)
{
    struct frame frame;

    while (frame_read(stream->mail_fds[0], room, &frame) == 0 && frame.type == FRAME_DATA) {
        int r = fd_write_all(stream->fd, frame.data, frame.length);

        if (r < 0 && r != -EPIPE && r != -ECONNRESET && r != -EIO)
            stream->link->write_error = r;
        if (say(stream, r == 0 ? FRAME_TAKEN : FRAME_REFUSED, NULL, 0) < 0 || r < 0)
            return;
    }
}

static void *run_stream(void *argument)
{
    struct link_stream *stream = argument;
    cleanup_buffer struct buffer room = {0};

    if (stream->sends)
        send_stream(stream, &room);
    else
        receive_stream(stream, &room);
    fd_close(&stream->fd);
    fd_close(&stream->mail_fds[0]);
    return NULL;
}

int link_start_stream(struct link *link, unsigned number, int fd, bool sends)
{
    struct link_stream *stream = &link->streams[number];

    *stream = (struct link_stream){.link = link, .number = number, .fd = fd, .sends = sends};
    if (fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream->mail_fds) < 0)
        return negative_errno();

    int r = -pthread_create(&stream->thread, NULL, run_stream, stream);

    stream->running = r == 0;
    return r;
}

int link_receive(struct link *link, struct frame *frame)
{
    for (;;) {
        int r = frame_read(link->port_fd, &link->room, frame);

        if (r < 0)
            return r;
        /* Whoever it is for may have finished, which is no fault. */
        if (frame->type > FRAME_EXIT)
            frame_write(link->peer_fd, frame);
        else if (frame->type > FRAME_REFUSED)
            return 0;
        else if (link->streams[frame->stream].running)
            frame_write(link->streams[frame->stream].mail_fds[1], frame);
    }
}

void link_finish(struct link *link)
{
    for (size_t i = 0; i < ARRAY_SIZE(link->streams); i++)
        if (link->streams[i].running && link->streams[i].sends)
            pthread_join(link->streams[i].thread, NULL);
    pthread_join(link->relay, NULL);
}
