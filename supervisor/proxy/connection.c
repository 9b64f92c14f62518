/* A connection's life, and which part hears of its sockets in each phase. */
#include "proxy/internal.h"

static void on_ready(struct proxy *proxy, void *owner, struct watch *watch, uint32_t events)
{
    struct connection *connection = owner;
    struct side *side =
        watch == &connection->client.watch ? &connection->client : &connection->server;

    if (connection->phase < PHASE_LOOKING)
        greeting_read(connection);
    else if (connection->phase == PHASE_DIALING && side == &connection->server)
        dial_check(connection);
    else if (connection->phase == PHASE_RELAYING)
        relay_work(connection, side, events);
    else if (connection->phase == PHASE_REFUSING)
        greeting_see_off(connection);
}

static int learn_ends(int fd, struct socket_pair *ends)
{
    union socket_address own = {.ipv6 = {0}};
    socklen_t length = sizeof(own);

    if (getsockname(fd, &own.any, &length) < 0)
        return negative_errno();
    address_from_socket(&own.any, &ends->destination, &ends->destination_port);
    /* This fails if the client has reset the connection, and then it has no owner either. */
    if (getpeername(fd, &own.any, &length) == 0)
        address_from_socket(&own.any, &ends->source, &ends->source_port);
    return 0;
}

struct connection *connection_open(struct proxy *proxy, int fd, const struct listener *listener)
{
    cleanup_close int owned = fd;
    cleanup_free struct connection *connection = calloc(1, sizeof(*connection));

    if (!connection || learn_ends(fd, &connection->ends) < 0)
        return NULL;
    connection->proxy = proxy;
    connection->client.watch = (struct watch){fd, 0, on_ready, connection};
    connection->server.watch = (struct watch){-1, 0, on_ready, connection};
    connection->attempt.entry_port = connection->ends.destination_port;
    connection->attempt.accepted_usec = clock_now_usec();
    if (watch_set(proxy, &connection->client.watch, EPOLLIN) < 0)
        return NULL;
    socket_tune(fd_take(&owned));
    if (listener->door == DOOR_PROXY) {
        connection_enter(connection, PHASE_GREETING, PATIENCE_USEC);
    } else {
        connection->attempt.host = listener->door == DOOR_LOCALHOST
                                       ? (struct host){"localhost"}
                                       : host_from_address(&connection->ends.destination);
        connection->attempt.port = connection->ends.destination_port;
        dial_begin(connection);
    }
    return pointer_take(&connection);
}

void connection_expire(struct connection *connection)
{
    if (connection->phase == PHASE_LOOKING)
        dial_give_up(connection, ETIMEDOUT);
    else if (connection->phase == PHASE_DIALING)
        dial_take_outcome(connection, ETIMEDOUT);
    else
        connection_close(connection, false);
}

void connection_close(struct connection *connection, bool reset)
{
    struct side *sides[] = {&connection->client, &connection->server};

    if (connection->phase == PHASE_LOOKING || connection->phase == PHASE_DIALING)
        dial_give_up(connection, ECANCELED);
    if (connection->phase == PHASE_CLOSED)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        if (reset && sides[i]->watch.fd >= 0)
            setsockopt(sides[i]->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                       sizeof(struct linger));
        watch_close(connection->proxy, &sides[i]->watch);
    }
    connection_enter(connection, PHASE_CLOSED, USEC_NEVER);
    connection->proxy->closed++;
}

void connection_free(struct connection *connection)
{
    buffer_free(&connection->client.head);
    buffer_free(&connection->client.outbox);
    buffer_free(&connection->server.head);
    buffer_free(&connection->server.outbox);
    free(connection);
}
