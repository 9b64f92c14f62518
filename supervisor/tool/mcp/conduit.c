#include "tool/mcp/conduit.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"

#define CHUNK_BYTES (256 * KIB)
#define KEPT_BUFFER_MAX_BYTES MIB

/* Drops the first `done` bytes, unless moving the rest would cost more than they did. */
static size_t compact(struct buffer *buffer, size_t done)
{
    size_t left = buffer->length - done;

    if (done == 0 || done < left)
        return 0;
    memmove(buffer->data, buffer->data + done, left);
    buffer_truncate(buffer, left);
    if (left == 0 && buffer->capacity > KEPT_BUFFER_MAX_BYTES)
        buffer_free(buffer);
    return done;
}

static void take_input(struct conduit *conduit)
{
    size_t dropped = compact(&conduit->input, conduit->taken);
    char *room = buffer_reserve(&conduit->input, CHUNK_BYTES);
    ssize_t length = room ? read(conduit->in_fd, room, CHUNK_BYTES) : 0;

    conduit->taken -= dropped;
    conduit->searched -= dropped;
    conduit->input.length += (size_t)MAX(length, 0);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        conduit_close_input(conduit);
}

bool conduit_read(struct conduit *conduit)
{
    if (conduit->in_fd < 0 || fd_wait_readable(conduit->in_fd, 0) <= 0)
        return false;
    take_input(conduit);
    return true;
}

bool conduit_next_line(struct conduit *conduit, struct line *line)
{
    const char *input = buffer_text(&conduit->input), *start = input + conduit->taken;
    const char *newline =
        memchr(input + conduit->searched, '\n', conduit->input.length - conduit->searched);
    bool whole = newline || conduit->in_fd < 0;

    conduit->searched = newline ? (size_t)(newline + 1 - input) : conduit->input.length;
    *line = (struct line){start, conduit->searched - conduit->taken};
    if (!conduit->skipping && line->length - (newline != NULL) > STRICT_MAX_BYTES) {
        conduit->skipping = true;
        conduit->shape = (struct json_shape){0};
        buffer_clear(&conduit->outline);
    }
    if (whole || conduit->skipping)
        conduit->taken = conduit->searched;
    if (!conduit->skipping)
        return whole && line->length > 0;
    json_shape_feed(&conduit->shape, start, line->length, &conduit->outline);
    *line = (struct line){buffer_text(&conduit->outline), conduit->outline.length, true};
    conduit->skipping = !whole;
    return whole;
}

/* Returns how much the peer took. */
static size_t offer(struct conduit *conduit, const char *data, size_t length)
{
    ssize_t sent = conduit->to_socket
                       ? send(conduit->out_fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL)
                       : write(conduit->out_fd, data, length);

    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        conduit_close_output(conduit);
    return (size_t)MAX(sent, 0);
}

size_t conduit_backlog(const struct conduit *conduit)
{
    return conduit->backlog.length - conduit->sent;
}

static void flush(struct conduit *conduit)
{
    size_t sent = offer(conduit, conduit->backlog.data + conduit->sent, conduit_backlog(conduit));

    conduit->sent += sent;
    conduit->sent -= compact(&conduit->backlog, conduit->sent);
}

void conduit_write(struct conduit *conduit, const char *data, size_t length)
{
    bool direct = conduit->out_fd >= 0 && conduit_backlog(conduit) == 0 && length > 0;
    size_t sent = direct ? offer(conduit, data, length) : 0;

    if (conduit->out_fd >= 0 && sent < length)
        buffer_add(&conduit->backlog, data + sent, length - sent);
    /* To go on with a piece missing would be worse than to stop. */
    if (conduit->backlog.failed)
        conduit_close_output(conduit);
}

bool conduit_drain(struct conduit *conduit, uint64_t patience_usec)
{
    while (conduit_backlog(conduit) > 0) {
        if (poll(&(struct pollfd){conduit->out_fd, POLLOUT}, 1,
                 (int)(patience_usec / USEC_PER_MSEC)) == 0)
            return false;
        flush(conduit);
    }
    return true;
}

static void on_input(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct conduit *conduit = userdata;

    /* Asked again, since another process may share the descriptor and have been first. */
    conduit_read(conduit);
    conduit->wake(conduit->userdata);
}

static void on_room(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct conduit *conduit = userdata;

    flush(conduit);
    conduit->wake(conduit->userdata);
}

/* O_NONBLOCK would reach all who share the descriptor, as the server's standard error may. */
static int stop_blocking(struct conduit *conduit)
{
    struct stat status;
    char path[32];

    if (fstat(conduit->out_fd, &status) < 0)
        return negative_errno();
    conduit->to_socket = S_ISSOCK(status.st_mode);
    if (!S_ISFIFO(status.st_mode) && !isatty(conduit->out_fd))
        return 0;
    text_format(path, sizeof(path), "/proc/self/fd/%d", conduit->out_fd);

    int own = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    /* Another user's cannot be opened again. */
    if (own < 0)
        return fcntl(conduit->out_fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : 0;
    close(conduit->out_fd);
    conduit->out_fd = own;
    return 0;
}

int conduit_open(struct conduit *conduit, struct loop *loop)
{
    int r = stop_blocking(conduit);

    if (r >= 0)
        r = loop_add_fd(loop, &conduit->in_source, conduit->in_fd, EPOLLIN, on_input, conduit);
    if (r >= 0)
        r = loop_add_fd(loop, &conduit->out_source, conduit->out_fd, EPOLLOUT, on_room, conduit);
    conduit_watch(conduit, true);
    return MIN(r, 0);
}

void conduit_watch(struct conduit *conduit, bool reading)
{
    loop_enable(conduit->in_source, reading);
    loop_enable(conduit->out_source, conduit_backlog(conduit) > 0);
}

void conduit_close_input(struct conduit *conduit)
{
    loop_remove(&conduit->in_source);
    fd_close(&conduit->in_fd);
}

void conduit_close_output(struct conduit *conduit)
{
    loop_remove(&conduit->out_source);
    fd_close(&conduit->out_fd);
    buffer_free(&conduit->backlog);
    conduit->sent = 0;
}

void conduit_free(struct conduit *conduit)
{
    conduit_close_input(conduit);
    conduit_close_output(conduit);
    buffer_free(&conduit->input);
    buffer_free(&conduit->outline);
}
