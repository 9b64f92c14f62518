/*
 * A program that goes around the proxy, or has none, is refused by the kernel, with no word of why.
 * Many try such things and do well without, so the hint is kept for a job that has failed.
 */
#include "job/isolation/network.h"
#include "util/log.h"
#include "util/port.h"
#include "util/text.h"

/* The latest few are kept. */
static void note_port(struct network *network, uint16_t port)
{
    uint16_t *ports = network->missed_ports;
    size_t kept = 0;

    while (kept < NETWORK_MISSES - 1 && ports[kept] != port)
        kept++;
    memmove(ports + 1, ports, kept * sizeof(*ports));
    ports[0] = port;
}

/* Whether a connect failed is not always known, but one that leaves loopback must have. */
void network_note_miss(struct network *network, const struct event *connect)
{
    struct address address;

    if (connect->connect.port <= 0 || errno_is_refusal(connect->error) ||
        !connect->connect.address || address_parse(connect->connect.address, &address) < 0)
        return;
    address = address_reached(address);

    uint16_t port = (uint16_t)connect->connect.port;
    struct host host = host_from_address(&address);

    if (port == DNS_PORT)
        network->missed_name = true;
    else if (!text_equal(connect->connect.protocol, "tcp"))
        return;
    else if (address_is_loopback(&address))
        note_port(network, port);
    else if (!network->missed_address.text[0])
        network->missed_address = place_format(host.text, port);
}

/* The job's own servers are gone by now, and were never on the host. */
static uint16_t find_port_of_host(const struct network *network)
{
    struct address loopback = address_loopback(AF_INET);

    for (size_t i = 0; i < NETWORK_MISSES; i++)
        if (network->missed_ports[i] &&
            port_is_taken(&loopback, network->missed_ports[i], SOCK_STREAM))
            return network->missed_ports[i];
    return 0;
}

void network_explain_misses(const struct supervisor *supervisor)
{
    const struct network *network = supervisor->network;

    if (!network || supervisor->result.verdict != VERDICT_FAILED)
        return;

    const char *address = network->missed_address.text;
    /* A guest would find only its own ports. */
    uint16_t port = supervisor->uplink ? 0 : find_port_of_host(network);

    if (port)
        log_notice("the job's localhost:%u was the sandbox's own; --allow-net localhost:%u would "
                   "lead it to the host's",
                   port, port);
    if (!*address && !network->missed_name)
        return;
    if (supervisor->uplink)
        log_notice("the job tried to %s%s, and --isolation vm has no network; gvisor and namespace "
                   "take --allow-net",
                   *address ? "reach " : "look up a name", address);
    else if (network->door_count > 0)
        log_notice("the job tried to %s%s by itself, but --allow-net works only for programs that "
                   "use $https_proxy; --net host would allow it",
                   *address ? "reach " : "look up a name", address);
    else
        log_notice("the job tried to %s%s, and its sandbox has no network; --allow-net %s would "
                   "allow it",
                   *address ? "reach " : "look up a name", address, *address ? address : "HOST");
}
