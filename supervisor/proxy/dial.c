/* A name is resolved once, and each address is judged just before the connect to that very one. */
#include <netinet/tcp.h>
#include <poll.h>

#include "proxy/internal.h"
#include "util/text.h"

/* For an address that has others behind it. It covers one lost SYN. */
#define HASTE_USEC (2 * USEC_PER_SEC)
#define KEEPALIVE_IDLE_SECONDS 60

void socket_tune(int fd)
{
    /* The two ends have done whatever gathering of small writes they want. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* A peer that has vanished must not hold a place for ever. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));
}

static void conclude(struct connection *connection)
{
    const struct proxy_handlers *handlers = &connection->proxy->handlers;
    cleanup_buffer struct buffer explanation = {0};

    free(pointer_take(&connection->lookup));
    connection_enter(connection, PHASE_REFUSING, USEC_NEVER);
    handlers->concluded(handlers->userdata, &connection->attempt, &explanation);
    greeting_answer(connection, buffer_text(&explanation));
}

void dial_give_up(struct connection *connection, int error)
{
    if (connection->phase == PHASE_LOOKING && connection->lookup)
        lookups_withdraw(connection->proxy->lookups, pointer_take(&connection->lookup));
    watch_close(connection->proxy, &connection->server.watch);
    if (!connection->attempt.refused)
        connection->attempt.error = error;
    conclude(connection);
}

/* Of localhost's two addresses, the one that the client came by is first. */
static void fill_lookup(struct connection *connection, struct lookup *lookup)
{
    const struct proxy_handlers *handlers = &connection->proxy->handlers;
    struct proxy_attempt *attempt = &connection->attempt;
    int family = address_family(&connection->ends.destination);

    *lookup = (struct lookup){.asker = connection, .client = connection->ends};
    if (attempt->host.numeric) {
        attempt->has_address = true;
        attempt->address = lookup->addresses[lookup->count++] =
            address_reached(attempt->host.address);
    } else if (host_is_localhost(&attempt->host)) {
        lookup->addresses[lookup->count++] = address_loopback(family);
        lookup->addresses[lookup->count++] =
            address_loopback(family == AF_INET ? AF_INET6 : AF_INET);
    } else if (handlers->may_resolve(handlers->userdata, attempt)) {
        text_format(lookup->name, sizeof(lookup->name), "%s", attempt->host.text);
    } else {
        attempt->refused = true;
        attempt->error = EACCES;
    }
}

void dial_begin(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    cleanup_free struct lookup *lookup = malloc(sizeof(*lookup));
    int r = lookup ? watch_set(proxy, &connection->client.watch, 0) : -ENOMEM;

    connection_enter(connection, PHASE_LOOKING, PATIENCE_USEC);
    if (r == 0) {
        fill_lookup(connection, lookup);
        r = proxy->closing ? -ECANCELED : lookups_ask(proxy->lookups, lookup);
    }
    if (r < 0)
        dial_give_up(connection, -r);
    else
        connection->lookup = pointer_take(&lookup);
}

static int start_connect(struct connection *connection, const struct proxy_attempt *attempt)
{
    struct watch *watch = &connection->server.watch;
    union socket_address to;
    socklen_t length = address_to_socket(&attempt->address, attempt->port, &to);

    watch->fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    int r = watch->fd < 0 || (connect(watch->fd, &to.any, length) < 0 && errno != EINPROGRESS)
                ? negative_errno()
                : watch_set(connection->proxy, watch, EPOLLOUT);

    if (r < 0)
        watch_close(connection->proxy, watch);
    return r;
}

/* Which of several addresses' failures says the most. */
static int weight(const struct proxy_attempt *attempt)
{
    int error = attempt->error;

    if (error == 0)
        return 0;
    if (attempt->refused)
        return error == EPERM ? 3 : 1;
    /* This machine has no such family. */
    return error == ENETUNREACH || error == EADDRNOTAVAIL || error == EAFNOSUPPORT ? 2 : 4;
}

static void note_failure(struct connection *connection, const struct proxy_attempt *failed)
{
    if (weight(failed) > weight(&connection->failure))
        connection->failure = *failed;
}

static void try_next(struct connection *connection)
{
    const struct proxy_handlers *handlers = &connection->proxy->handlers;
    const struct lookup *lookup = connection->lookup;
    struct proxy_attempt *attempt = &connection->attempt;

    while (connection->tried < lookup->count) {
        attempt->has_address = true;
        attempt->address = lookup->addresses[connection->tried];
        attempt->own = lookup->own[connection->tried++];
        attempt->objection = NULL;
        attempt->error = handlers->judge(handlers->userdata, attempt);
        attempt->refused = attempt->error != 0;
        if (!attempt->refused)
            attempt->error = -start_connect(connection, attempt);
        if (!attempt->error) {
            connection_enter(connection, PHASE_DIALING,
                             connection->tried < lookup->count ? HASTE_USEC : PATIENCE_USEC);
            return;
        }
        note_failure(connection, attempt);
    }
    *attempt = connection->failure;
    conclude(connection);
}

void dial_take_answer(struct connection *connection)
{
    struct proxy_attempt *attempt = &connection->attempt;

    attempt->owner = connection->lookup->owner;
    attempt->trouble = connection->lookup->trouble;
    connection->phase = PHASE_DIALING;
    if (connection->lookup->count == 0)
        dial_give_up(connection, EHOSTUNREACH);
    else
        try_next(connection);
}

void dial_take_outcome(struct connection *connection, int error)
{
    connection->attempt.error = error;
    if (error == 0) {
        socket_tune(connection->server.watch.fd);
        conclude(connection);
        return;
    }
    watch_close(connection->proxy, &connection->server.watch);
    note_failure(connection, &connection->attempt);
    try_next(connection);
}

/* The socket is asked, since the event may have been for the previous address's. */
void dial_check(struct connection *connection)
{
    int fd = connection->server.watch.fd, error = 0;

    if (poll(&(struct pollfd){fd, POLLOUT}, 1, 0) <= 0)
        return;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    /* It was made, and what the host sent before it reset it can still be read. */
    connection->server.broken = error == ECONNRESET || error == EPIPE;
    dial_take_outcome(connection, connection->server.broken ? 0 : error);
}
