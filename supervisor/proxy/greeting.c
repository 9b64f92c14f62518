/* Learning what a client wants, in whichever protocol it speaks, and answering in the same. */
#include <ctype.h>

#include "proxy/internal.h"
#include "proxy/socks.h"

#define SEEING_OFF_USEC (5 * USEC_PER_SEC)

/* A first byte that starts neither protocol, as that of TLS, is a whole message to refuse. */
static size_t measure_first(const char *bytes, size_t length)
{
    if (*bytes == SOCKS_VERSION)
        return socks_offer_length(bytes, length);
    return isalpha((unsigned char)*bytes) ? http_head_length(bytes, length) : length;
}

void greeting_see_off(struct connection *connection)
{
    struct side *client = &connection->client;
    int r = side_flush(client);

    if (r == 0) {
        shutdown(client->watch.fd, SHUT_WR);

        ssize_t length =
            recv(client->watch.fd, connection->proxy->scratch, SCRATCH_BYTES, MSG_TRUNC);

        r = length > 0 ? 0 : length == 0 ? -ENODATA : negative_errno();
    }
    if ((r < 0 && r != -EAGAIN) ||
        watch_set(connection->proxy, &client->watch, client->full ? EPOLLOUT : EPOLLIN) < 0)
        connection_close(connection, false);
}

static void refuse(struct connection *connection)
{
    connection_enter(connection, PHASE_REFUSING, SEEING_OFF_USEC);
    greeting_see_off(connection);
}

static void take_http(struct connection *connection)
{
    struct side *client = &connection->client;
    struct http_request *request = &connection->request;
    struct error error;

    if (http_parse_request(client->head.data, client->head.length, request,
                           &connection->server.outbox, &error) < 0) {
        http_add_failure(&client->outbox, "400 Bad Request", error.text);
        refuse(connection);
        return;
    }
    connection->dialect = request->tunnel ? DIALECT_CONNECT : DIALECT_HTTP;
    connection->attempt.host = request->host;
    connection->attempt.port = request->port;
    dial_begin(connection);
}

static void take_socks_offer(struct connection *connection)
{
    struct side *client = &connection->client;

    connection->dialect = DIALECT_SOCKS;
    connection->phase = PHASE_SOCKS_REQUEST;
    if (socks_answer_offer(client->head.data, client->head.length, &client->outbox) < 0)
        refuse(connection);
    else
        /* If the client is gone, its request may be here all the same. */
        side_flush(client);
}

static void take_socks_request(struct connection *connection)
{
    struct side *client = &connection->client;
    int r = socks_parse_request(client->head.data, client->head.length, &connection->attempt.host,
                                &connection->attempt.port);

    if (r == 0) {
        dial_begin(connection);
        return;
    }
    socks_add_reply(&client->outbox, -r);
    refuse(connection);
}

void greeting_read(struct connection *connection)
{
    struct side *client = &connection->client;
    bool first = connection->phase == PHASE_GREETING;
    int r = side_read_head(connection->proxy, client, first ? measure_first : socks_request_length);

    if (r == 0)
        return;
    if (r == -EMSGSIZE) {
        http_add_failure(&client->outbox, "431 Request Header Fields Too Large",
                         "the request's head is larger than 64K");
        refuse(connection);
    } else if (r < 0) {
        connection_close(connection, false);
    } else if (!first) {
        take_socks_request(connection);
    } else if (*client->head.data == SOCKS_VERSION) {
        take_socks_offer(connection);
    } else {
        take_http(connection);
    }
    buffer_free(&client->head);
}

void greeting_answer(struct connection *connection, const char *explanation)
{
    const struct proxy_attempt *attempt = &connection->attempt;
    struct buffer *outbox = &connection->client.outbox;
    const char *status = attempt->refused              ? "403 Forbidden"
                         : attempt->error == ETIMEDOUT ? "504 Gateway Timeout"
                                                       : "502 Bad Gateway";

    if (connection->dialect == DIALECT_SOCKS)
        socks_add_reply(outbox, attempt->error);
    else if (connection->dialect == DIALECT_CONNECT && !attempt->error)
        buffer_add_text(outbox, "HTTP/1.1 200 Connection established\r\n\r\n");
    else if (connection->dialect != DIALECT_DIRECT && attempt->error)
        http_add_failure(outbox, status, explanation);
    if (!attempt->error)
        relay_begin(connection);
    else if (connection->dialect == DIALECT_DIRECT)
        connection_close(connection, true);
    else
        refuse(connection);
}
