/*
 * The proxy's own epoll set, which the caller's loop sees as one descriptor. So a thousand busy
 * connections get one turn between two of its timers, and not a thousand.
 */
#include <poll.h>
#include <sys/timerfd.h>

#include "proxy/internal.h"
#include "util/file.h"

#define BATCH_EVENTS 8
#define TICK_NSEC 100000000
#define LAST_WORDS_USEC USEC_PER_SEC

int watch_set(struct proxy *proxy, struct watch *watch, uint32_t events)
{
    /* Else a hang-up, which cannot be masked, would be reported over and over. */
    struct epoll_event event = {events ? events : (uint32_t)EPOLLET, {.ptr = watch}};

    if (watch->events == event.events)
        return 0;
    if (epoll_ctl(proxy->epoll_fd, watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd,
                  &event) < 0)
        return negative_errno();
    watch->events = event.events;
    return 0;
}

void watch_close(struct proxy *proxy, struct watch *watch)
{
    /* A forked child may have a copy for the moment, and then closing would not remove it. */
    if (watch->events)
        epoll_ctl(proxy->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->events = 0;
    fd_close(&watch->fd);
}

static void set_ticking(struct proxy *proxy, bool ticking)
{
    struct timespec tick = {.tv_nsec = ticking ? TICK_NSEC : 0};

    if (proxy->ticking != ticking)
        timerfd_settime(proxy->ticker.fd, 0, &(struct itimerspec){tick, tick}, NULL);
    proxy->ticking = ticking;
}

void connection_enter(struct connection *connection, enum phase phase, uint64_t usec)
{
    connection->phase = phase;
    connection->deadline_usec = usec == USEC_NEVER ? usec : clock_now_usec() + usec;
    if (usec != USEC_NEVER)
        set_ticking(connection->proxy, true);
}

/* Meanwhile clients wait in the kernel's queue. */
static void set_paused(struct proxy *proxy, bool paused)
{
    for (size_t i = 0; proxy->paused != paused && i < proxy->listener_count; i++)
        watch_set(proxy, &proxy->listeners[i]->watch, paused ? 0 : EPOLLIN);
    proxy->paused = paused;
}

static void on_tick(struct proxy *proxy, void *owner, struct watch *watch, uint32_t events)
{
    uint64_t now = clock_now_usec(), ticks;
    bool needed = false;

    if (read(watch->fd, &ticks, sizeof(ticks)) < 0)
        return;
    for (size_t i = 0; i < proxy->count; i++) {
        struct connection *connection = proxy->connections[i];

        if (connection->phase == PHASE_RESETTING)
            relay_try_reset(connection);
        else if (connection->deadline_usec <= now)
            connection_expire(connection);
        needed |= connection->deadline_usec != USEC_NEVER;
    }
    set_paused(proxy, proxy->paused && proxy->count == proxy->most);
    set_ticking(proxy, needed);
}

static void on_answer(struct proxy *proxy, void *owner, struct watch *watch, uint32_t events)
{
    struct lookup *lookup = lookups_take(proxy->lookups);

    if (lookup && lookup->asker)
        dial_take_answer(lookup->asker);
    else
        free(lookup);
}

static void on_client(struct proxy *proxy, void *owner, struct watch *watch, uint32_t events)
{
    if (proxy->count == proxy->most) {
        set_paused(proxy, true);
        proxy->handlers.crowded(proxy->handlers.userdata, proxy->count);
        return;
    }

    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct connection *connection = fd < 0 ? NULL : connection_open(proxy, fd, owner);

    if (connection) {
        proxy->connections[proxy->count++] = connection;
    } else if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors or memory, and the client is still there: until the next tick. */
        set_paused(proxy, true);
        set_ticking(proxy, true);
    }
}

static void sweep(struct proxy *proxy)
{
    for (size_t i = proxy->count; proxy->closed > 0 && i-- > 0;) {
        if (proxy->connections[i]->phase != PHASE_CLOSED)
            continue;
        connection_free(proxy->connections[i]);
        proxy->connections[i] = proxy->connections[--proxy->count];
        proxy->closed--;
        set_paused(proxy, false);
    }
}

/* Returns whether there was any. */
static bool work(struct proxy *proxy)
{
    struct epoll_event events[BATCH_EVENTS];
    int count = epoll_wait(proxy->epoll_fd, events, BATCH_EVENTS, 0);

    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;

        if (watch->fd >= 0)
            watch->ready(proxy, watch->owner, watch, events[i].events);
    }
    sweep(proxy);
    return count > 0;
}

void proxy_work(struct proxy *proxy)
{
    work(proxy);
}

void proxy_limit(struct proxy *proxy, size_t most)
{
    proxy->most = MIN(most, proxy->most);
}

int proxy_fd(const struct proxy *proxy)
{
    return proxy->epoll_fd;
}

int proxy_add_listener(struct proxy *proxy, int fd, enum proxy_door door)
{
    cleanup_close int owned = fd;
    cleanup_free struct listener *listener = malloc(sizeof(*listener));

    if (!listener || array_reserve(&proxy->listeners, &proxy->listener_capacity,
                                   proxy->listener_count + 1, sizeof(struct listener *)) < 0)
        return -ENOMEM;
    *listener = (struct listener){{fd, 0, on_client, listener}, door};

    int r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno()
                                               : watch_set(proxy, &listener->watch, EPOLLIN);
    if (r < 0)
        return r;
    fd_take(&owned);
    proxy->listeners[proxy->listener_count++] = pointer_take(&listener);
    return 0;
}

static void proxy_free(struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->count; i++) {
        connection_close(proxy->connections[i], !proxy->connections[i]->client.ended);
        connection_free(proxy->connections[i]);
    }
    for (size_t i = 0; i < proxy->listener_count; i++) {
        watch_close(proxy, &proxy->listeners[i]->watch);
        free(proxy->listeners[i]);
    }
    lookups_close(proxy->lookups);
    watch_close(proxy, &proxy->ticker);
    watch_close(proxy, &proxy->answers);
    fd_close(&proxy->epoll_fd);
    free(proxy->listeners);
    free(proxy);
}

int proxy_open(struct proxy **result, const struct proxy_handlers *handlers, int diag_fd)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy));

    if (!proxy) {
        fd_close(&diag_fd);
        return -ENOMEM;
    }
    proxy->handlers = *handlers;
    proxy->most = PROXY_CONNECTIONS_MAX;
    proxy->answers = (struct watch){-1, 0, on_answer};
    proxy->ticker =
        (struct watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), 0, on_tick};
    proxy->epoll_fd = epoll_create1(EPOLL_CLOEXEC);

    int r = lookups_open(&proxy->lookups, diag_fd, &proxy->answers.fd);

    if (r == 0)
        r = watch_set(proxy, &proxy->ticker, EPOLLIN);
    if (r == 0)
        r = watch_set(proxy, &proxy->answers, EPOLLIN);
    if (r < 0)
        proxy_free(proxy);
    else
        *result = proxy;
    return r;
}

/* A client that waits for a proxy's answer has sent nothing that is meant for the host yet. */
static bool owes_delivery(const struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->count; i++) {
        const struct connection *connection = proxy->connections[i];
        bool eager = connection->dialect == DIALECT_DIRECT || connection->dialect == DIALECT_HTTP;

        if (connection->phase < PHASE_RELAYING
                ? eager
                : connection->phase == PHASE_RELAYING && !connection->client.ended)
            return true;
    }
    return false;
}

static bool has_unheard_clients(const struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->listener_count; i++)
        if (poll(&(struct pollfd){proxy->listeners[i]->watch.fd, POLLIN}, 1, 0) > 0)
            return true;
    for (size_t i = 0; i < proxy->count; i++)
        if (proxy->connections[i]->phase < PHASE_LOOKING)
            return true;
    return false;
}

static void close_all_heard(struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->count; i++) {
        struct connection *connection = proxy->connections[i];

        if (connection->phase >= PHASE_LOOKING)
            connection_close(connection, !connection->client.ended);
    }
    sweep(proxy);
}

bool proxy_close(struct proxy *proxy, uint64_t deadline_usec)
{
    bool more = true;

    if (!proxy)
        return true;
    while (clock_now_usec() < deadline_usec && (owes_delivery(proxy) || has_unheard_clients(proxy)))
        if (!work(proxy))
            fd_wait_readable(proxy->epoll_fd, deadline_usec);

    /* From here on a request is only concluded, so that none is missing from the record. */
    proxy->closing = true;
    close_all_heard(proxy);
    for (deadline_usec = clock_now_usec() + LAST_WORDS_USEC;
         more && clock_now_usec() < deadline_usec;) {
        more = work(proxy);
        close_all_heard(proxy);
    }
    proxy_free(proxy);
    return !more;
}
