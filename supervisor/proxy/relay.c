/*
 * Passing bytes on. They are peeked at, and taken off the one socket only once the other has
 * accepted them. So a connection has no buffer here, and a slow reader slows the writer.
 */
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#include "proxy/internal.h"

#define SWITCHING_PROTOCOLS 101

static struct side *opposite(struct connection *connection, const struct side *side)
{
    return side == &connection->client ? &connection->server : &connection->client;
}

static ssize_t peek(struct proxy *proxy, const struct side *side, size_t most)
{
    ssize_t length = recv(side->watch.fd, proxy->scratch, most, MSG_PEEK);

    return length > 0 ? length : length == 0 ? -ENODATA : negative_errno();
}

/* TCP drops them without a copy. */
static void consume(struct proxy *proxy, const struct side *side, size_t length)
{
    if (length > 0)
        recv(side->watch.fd, proxy->scratch, length, MSG_TRUNC);
}

/* Returns how much was taken, which is nothing if the socket is full or broken. */
static size_t put(struct side *side, const char *bytes, size_t length)
{
    ssize_t sent = send(side->watch.fd, bytes, length, MSG_NOSIGNAL);

    side->broken |= sent < 0 && errno != EAGAIN;
    side->full = !side->broken && sent < (ssize_t)length;
    return (size_t)MAX(sent, 0);
}

int side_flush(struct side *side)
{
    struct buffer *outbox = &side->outbox;

    side->full = false;
    side->broken |= outbox->failed;
    if (outbox->length > 0 && !side->broken) {
        size_t sent = put(side, outbox->data, outbox->length);

        memmove(outbox->data, outbox->data + sent, outbox->length - sent);
        buffer_truncate(outbox, outbox->length - sent);
    }
    if (side->full)
        return -EAGAIN;
    buffer_free(outbox);
    return side->broken ? -EPIPE : 0;
}

int side_read_head(struct proxy *proxy, struct side *side,
                   size_t (*measure)(const char *bytes, size_t length))
{
    struct buffer *head = &side->head;
    size_t before = head->length;
    ssize_t length = peek(proxy, side, HTTP_HEAD_MAX_BYTES - before);

    if (length < 0)
        return length == -EAGAIN ? 0 : (int)length;
    buffer_add(head, proxy->scratch, (size_t)length);
    if (head->failed)
        return -ENOMEM;

    size_t whole = measure(head->data, head->length);

    if (whole > 0)
        buffer_truncate(head, whole);
    consume(proxy, side, less(head->length, before));
    return whole > 0 ? 1 : head->length == HTTP_HEAD_MAX_BYTES ? -EMSGSIZE : 0;
}

static void end_request(struct connection *connection)
{
    struct side *client = &connection->client;

    if (client->reading == READ_BODY && connection->request.body.state != BODY_OVER)
        return;
    if (connection->switched)
        client->reading = READ_RAW;
    else if (connection->request.upgrades && connection->server.reading == READ_HEAD)
        client->reading = READ_NOT_YET;
    else
        client->reading = READ_AND_DROP;
}

/* What is no HTTP head, or too long a one, is the client's to make sense of. */
static int pass_head(struct connection *connection)
{
    struct side *server = &connection->server;
    struct buffer *outbox = &connection->client.outbox;
    int r = side_read_head(connection->proxy, server, http_head_length);
    int status = 0;

    if (r == 0)
        return 0;
    if (r > 0)
        status = http_rewrite_response(server->head.data, server->head.length, outbox);
    else
        buffer_add(outbox, buffer_text(&server->head), server->head.length);
    buffer_free(&server->head);
    server->broken |= r == -ECONNRESET;
    if (status / 100 != 1 || status == SWITCHING_PROTOCOLS) {
        server->reading = READ_RAW;
        connection->switched = status == SWITCHING_PROTOCOLS && connection->request.upgrades;
        end_request(connection);
    }
    side_flush(&connection->client);
    return 0;
}

static int pass_bytes(struct connection *connection, struct side *from, struct side *to)
{
    struct proxy *proxy = connection->proxy;
    struct http_body body = connection->request.body;
    ssize_t peeked = peek(proxy, from, SCRATCH_BYTES);
    size_t length = (size_t)peeked;

    if (peeked < 0)
        return peeked == -EAGAIN ? 0 : (int)peeked;
    if (from->reading == READ_BODY)
        length = http_body_take(&body, proxy->scratch, length);
    if (from->reading != READ_AND_DROP)
        length = put(to, proxy->scratch, length);
    if (from->reading == READ_BODY) {
        http_body_take(&connection->request.body, proxy->scratch, length);
        end_request(connection);
    }
    consume(proxy, from, length);
    return 0;
}

static bool can_read(const struct side *from, const struct side *to)
{
    return !from->ended && from->reading != READ_NOT_YET && !to->full && !to->broken;
}

static void pass(struct connection *connection, struct side *from, struct side *to)
{
    int r = from->reading == READ_HEAD ? pass_head(connection) : pass_bytes(connection, from, to);

    from->ended = r < 0;
    from->broken |= r < 0 && r != -ENODATA;
    if (from->ended && !from->broken)
        shutdown(to->watch.fd, SHUT_WR);
}

void relay_try_reset(struct connection *connection)
{
    const struct side *sound =
        connection->client.broken ? &connection->server : &connection->client;
    int unsent = 0;

    if (sound->broken || ioctl(sound->watch.fd, SIOCOUTQNSD, &unsent) < 0 || unsent == 0 ||
        connection->deadline_usec <= clock_now_usec())
        connection_close(connection, true);
}

/* A stream that was cut must not look to the other side as if it had ended well. */
static bool must_reset(const struct side *side, const struct side *other)
{
    return side->broken && (side->ended || other->broken || side->reading == READ_NOT_YET);
}

static void settle(struct connection *connection)
{
    struct side *sides[] = {&connection->client, &connection->server};
    bool resets = must_reset(sides[0], sides[1]) || must_reset(sides[1], sides[0]);
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sides); i++) {
        uint32_t events = (can_read(sides[i], sides[!i]) ? EPOLLIN : 0U) |
                          (sides[i]->full && !sides[i]->broken ? EPOLLOUT : 0U);

        r = watch_set(connection->proxy, &sides[i]->watch, resets ? 0 : events);
    }
    if (r < 0) {
        connection_close(connection, true);
    } else if (resets) {
        connection_enter(connection, PHASE_RESETTING, PATIENCE_USEC);
        relay_try_reset(connection);
    } else if (sides[0]->ended && sides[1]->ended) {
        connection_close(connection, false);
    }
}

void relay_work(struct connection *connection, struct side *side, uint32_t events)
{
    struct side *other = opposite(connection, side);

    side->broken |= (events & EPOLLERR) != 0;
    if (events & (EPOLLOUT | EPOLLHUP))
        side_flush(side);
    if (events & (EPOLLIN | EPOLLHUP | EPOLLERR) && can_read(side, other))
        pass(connection, side, other);
    settle(connection);
}

void relay_begin(struct connection *connection)
{
    connection_enter(connection, PHASE_RELAYING, USEC_NEVER);
    if (connection->dialect == DIALECT_HTTP) {
        connection->client.reading = READ_BODY;
        connection->server.reading = READ_HEAD;
        end_request(connection);
    }
    side_flush(&connection->client);
    side_flush(&connection->server);
    settle(connection);
}
