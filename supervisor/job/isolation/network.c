/* Opening the proxy's doors in the sandbox, and leading programs to them. */
#include "job/isolation/network.h"

#include <linux/netlink.h>
#include <sys/resource.h>

#include "adopt/sockets.h"
#include "job/environment.h"
#include "policy/destination.h"
#include "util/file.h"
#include "util/text.h"

/* Below the ephemeral range, and no server's default. */
#define PROXY_PORT 29128
/* Of a wider range, only the ports that the host is serving are taken from the job. */
#define NARROW_PORTS 64
/* For the rest of the supervisor, and for the resolver's threads. */
#define SPARE_FDS 256
#define LEAST_CONNECTIONS 16
#define DELIVERY_USEC (2 * USEC_PER_SEC)

static bool is_narrow(const struct opening *opening)
{
    return opening->highest_port - opening->lowest_port < NARROW_PORTS;
}

static uint16_t choose_port(const struct reach *reach)
{
    uint16_t port = PROXY_PORT;

    for (size_t i = 0; i < reach->count && port < UINT16_MAX;) {
        const struct opening *opening = &reach->items[i++];

        if (opening_has_loopback(opening) && is_narrow(opening) &&
            opening_has_port(opening, port)) {
            port++;
            i = 0;
        }
    }
    return port;
}

/* ALL_PROXY is not socks5h://, since several HTTP clients refuse to start with that. */
int network_plan(struct plan *plan, struct error *error)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
    static const char *const others[] = {"no_proxy=localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8",
                                         "NO_PROXY=localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8",
                                         "NODE_USE_ENV_PROXY=1"};
    cleanup_reach struct reach reach = {0};
    char url[32];
    int r = reach_add_all(&reach, &plan->options->allow_net, error);

    if (r < 0 || reach.count == 0)
        return r;
    text_format(url, sizeof(url), "http://127.0.0.1:%u", choose_port(&reach));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(names); i++)
        r = environment_set(&plan->environment, names[i], url);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(others); i++)
        r = environment_put(&plan->environment, others[i]);
    return r < 0 ? error_memory(error) : 0;
}

static bool has_door(const struct network *network, const struct address *address, uint16_t port)
{
    struct endpoint endpoint = {.port = port};

    memcpy(endpoint.address, address->bytes, sizeof(endpoint.address));
    for (size_t i = 0; i < network->door_count; i++)
        if (destination_matches(&network->doors[i], &endpoint))
            return true;
    return false;
}

/* With `whole`, on all of 127.0.0.0/8: the sandbox has no other address. */
static int open_door(struct supervisor *supervisor, const struct address *address, bool whole,
                     uint16_t port, enum proxy_door kind)
{
    struct network *network = supervisor->network;
    struct gate_destination door = {.lowest_port = port, .highest_port = port};
    union socket_address name;
    socklen_t length = address_to_socket(address, port, &name);

    if (has_door(network, address, port))
        return 0;
    if (network->door_count == NETWORK_DOORS_MAX)
        return -E2BIG;
    memcpy(door.address, address->bytes, sizeof(door.address));
    memset(door.mask, 0xFF, sizeof(door.mask));
    if (whole) {
        name.ipv4.sin_addr.s_addr = INADDR_ANY;
        door.mask[3] = htonl(IN_CLASSA_NET);
        door.address[3] &= door.mask[3];
    }

    cleanup_close int fd = sandbox_socket(supervisor->sandbox, name.any.sa_family, SOCK_STREAM, 0);

    if (fd < 0)
        return fd;
    if (bind(fd, &name.any, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return negative_errno();

    int r = proxy_add_listener(network->proxy, fd_take(&fd), kind);

    if (r == 0)
        network->doors[network->door_count++] = door;
    return r;
}

static bool is_whole(const struct opening *opening)
{
    return address_family(&opening->host.address) == AF_INET && opening->bits < ADDRESS_BITS;
}

static int open_loopback_door(struct supervisor *supervisor, const struct opening *opening,
                              uint16_t port, struct error *error)
{
    int family = address_family(&opening->host.address);
    struct address address =
        opening->bits < ADDRESS_BITS ? address_loopback(family) : opening->host.address;
    int r = open_door(supervisor, &address, is_whole(opening), port,
                      host_is_localhost(&opening->host) ? DOOR_LOCALHOST : DOOR_ADDRESS);

    if (r == -E2BIG)
        return error_set(error, r,
                         "--allow-net: that is more than %d ports of loopback; list fewer",
                         NETWORK_DOORS_MAX - 1);
    /* This kernel has no IPv6, so there is nothing to reach. */
    if (family == AF_INET6 && (r == -EAFNOSUPPORT || r == -EADDRNOTAVAIL))
        return 0;
    return r < 0 ? error_system(error, r, "--allow-net: cannot listen on %s in the sandbox",
                                place_format(opening->host.text, port).text)
                 : 0;
}

static int open_served_doors(struct supervisor *supervisor, const struct opening *opening,
                             struct error *error)
{
    static const char *const tables[] = {"net/tcp", "net/tcp6"};
    CLEANUP(sockets_free) struct sockets sockets = {0};
    cleanup_buffer struct buffer table = {0};
    int r = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (process_read(getpid(), tables[i], &table) == 0 &&
            sockets_parse(&sockets, "tcp", table.data) < 0)
            return error_memory(error);
    for (size_t i = 0; r == 0 && i < sockets.count; i++) {
        const struct socket_end *end = &sockets.items[i];
        uint16_t port = (uint16_t)end->port;
        struct address address;

        if (end->listens && opening_has_port(opening, port) &&
            port != supervisor->network->doors[0].lowest_port &&
            address_parse(end->address, &address) > 0 &&
            (address_is_loopback(&address) || address_is_unspecified(&address)))
            r = open_loopback_door(supervisor, opening, port, error);
    }
    return r;
}

/* Whole ones come first, since no other could be bound beside them, nor is needed. */
static int open_loopback_doors(struct supervisor *supervisor, bool whole, struct error *error)
{
    const struct reach *reach = &supervisor->network->reach;
    int r = 0;

    for (size_t i = 0; r == 0 && i < reach->count; i++) {
        const struct opening *opening = &reach->items[i];

        if (!opening_has_loopback(opening) || is_whole(opening) != whole)
            continue;
        if (!is_narrow(opening))
            r = open_served_doors(supervisor, opening, error);
        else
            for (unsigned port = opening->lowest_port; r == 0 && port <= opening->highest_port;
                 port++)
                r = open_loopback_door(supervisor, opening, (uint16_t)port, error);
    }
    return r;
}

static void on_work(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    proxy_work(userdata);
}

/* However many connections the job makes, the supervisor keeps descriptors for its own work. */
static int limit_connections(struct network *network, struct error *error)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    uint64_t most = less(files.rlim_cur, SPARE_FDS + network->door_count) / 2;

    if (most < LEAST_CONNECTIONS)
        return error_set(error, -EMFILE,
                         "--allow-net: halter may open only %ju files; raise `ulimit -Hn` to 4096",
                         (uintmax_t)files.rlim_cur);
    proxy_limit(network->proxy, (size_t)most);
    return 0;
}

static int start_proxy(struct supervisor *supervisor, struct error *error)
{
    struct network *network = supervisor->network;
    struct proxy_handlers handlers = network_handlers(supervisor);
    struct address loopback = address_loopback(AF_INET);

    fd_raise_limit();

    int r =
        proxy_open(&network->proxy, &handlers,
                   sandbox_socket(supervisor->sandbox, AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG));

    if (r == 0)
        r = open_door(supervisor, &loopback, false, choose_port(&network->reach), DOOR_PROXY);
    if (r == 0)
        r = loop_add_fd(supervisor->loop, &network->source, proxy_fd(network->proxy), EPOLLIN,
                        on_work, network->proxy);
    return r < 0 ? error_system(error, r, "--allow-net: cannot start the proxy") : 0;
}

int network_open(struct supervisor *supervisor, struct error *error)
{
    if (!supervisor->sandbox || supervisor->options->net == NET_HOST)
        return 0;

    struct network *network = supervisor->network = calloc(1, sizeof(*network));
    int r = network ? reach_add_all(&network->reach, &supervisor->options->allow_net, error)
                    : error_memory(error);

    if (r < 0 || network->reach.count == 0)
        return r;
    r = start_proxy(supervisor, error);
    if (r == 0)
        r = open_loopback_doors(supervisor, true, error);
    if (r == 0)
        r = open_loopback_doors(supervisor, false, error);
    supervisor->deny.compiler.doors = network->doors;
    supervisor->deny.compiler.door_count = network->door_count;
    return r < 0 ? r : limit_connections(network, error);
}

void network_close(struct supervisor *supervisor)
{
    struct network *network = supervisor->network;

    if (!network)
        return;
    loop_remove(&network->source);
    /* What a job sent just before it ended still arrives, unless halter ended it. */
    if (!proxy_close(network->proxy,
                     supervisor->ending.decided ? 0 : clock_now_usec() + DELIVERY_USEC))
        journal_event(
            supervisor,
            &(struct event){.kind = EVENT_GAP,
                            .time_usec = job_time_usec(supervisor),
                            .gap = {UNMEASURED, "the job ended with connections that the proxy had "
                                                "not yet taken; they led nowhere"}});
    network->proxy = NULL;
    reach_free(&network->reach);
}
