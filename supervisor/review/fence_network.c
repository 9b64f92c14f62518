/* From a run's connects to `allow-net`. Only a run through the proxy has the names. */
#include "policy/reach.h"
#include "record/revive.h"
#include "review/acts.h"
#include "review/fence.h"
#include "util/port.h"
#include "util/text.h"

struct traffic {
    struct fence *fence;
    struct reach allowed; /* in the run */
    bool own_network;
};

static int take_proxied(struct traffic *traffic, const struct event *event, const struct host *to)
{
    uint16_t port = (uint16_t)event->connect.port;
    struct host host;

    if (host_parse(event->connect.host, strlen(event->connect.host), &host) < 0)
        return 0;

    struct place_text place = place_format(host.numeric && to ? to->text : host.text, port);

    if (errno_is_refusal(event->error))
        return fence_note(traffic->fence,
                          "%s was refused when it was tried, and is not allowed here.", place.text);

    int r = strings_add_once(&traffic->fence->allow_net, place.text);

    /* The name alone may not have been enough. */
    if (r == 0 && to && !host_is_localhost(&host) &&
        reach_permits(&traffic->allowed, to, &to->address, port, true))
        r = strings_add_once(&traffic->fence->allow_net, place_format(to->text, port).text);
    return r;
}

static int need_host_network(struct fence *fence)
{
    fence->host_network = true;
    return fence_note(fence,
                      "The job had the host's network, where halter sees no names. To narrow "
                      "`net`, run it with --allow-net '*', and learn from that.");
}

static int take_unproxied(struct fence *fence, const struct event *event, const struct host *to)
{
    uint16_t port = (uint16_t)event->connect.port;
    struct place_text place = place_format(to->text, port);
    struct address ipv4 = address_loopback(AF_INET);
    bool tcp = text_equal(event->connect.protocol, "tcp");

    if (!address_is_loopback(&to->address)) {
        int r = tcp && port != DNS_PORT ? strings_add_once(&fence->addresses, place.text) : 0;

        return r < 0 ? r : need_host_network(fence);
    }
    if (!tcp)
        return port == DNS_PORT || port_is_taken(&to->address, port, SOCK_DGRAM)
                   ? need_host_network(fence)
                   : 0;
    if (port_is_taken(&to->address, port, SOCK_STREAM))
        return strings_add_once(&fence->allow_net, place.text);
    /* A program tries both of localhost's addresses, and a server may have just one. */
    if (!text_equal(to->text, "::1") || !port_is_taken(&ipv4, port, SOCK_STREAM))
        return fence_note(fence,
                          "Nothing listens on localhost:%u now, so it is taken for the job's own "
                          "server. If it is the host's, add it as allow-net.",
                          port);
    return 0;
}

static int take_connect(void *userdata, enum act act, const char *subject,
                        const struct stored_event *stored)
{
    struct traffic *traffic = userdata;
    cleanup_reviver struct reviver reviver = {0};
    struct address address;
    struct event event;

    if (act != ACT_CONNECT)
        return 0;
    if (event_revive(&reviver, stored, &event) < 0)
        return -ENOMEM;
    /* A resolver connects to port 0 only to learn which route it would take. */
    if (event.connect.port <= 0 || event.connect.port > UINT16_MAX)
        return 0;

    bool known = event.connect.address && address_parse(event.connect.address, &address) > 0;
    struct host to = {0};

    if (known) {
        address = address_reached(address);
        to = host_from_address(&address);
    }
    if (event.connect.host)
        return take_proxied(traffic, &event, known ? &to : NULL);
    return known && !event.error && !traffic->own_network
               ? take_unproxied(traffic->fence, &event, &to)
               : 0;
}

int fence_add_network(struct fence *fence, struct record *record, const json_t *job,
                      struct error *error)
{
    const json_t *allowed = json_object_get(job, "allow_net");
    struct traffic traffic = {fence, .own_network = summary_has_own_network(job)};

    for (size_t i = 0; i < json_array_size(allowed); i++)
        if (json_is_string(json_array_get(allowed, i)))
            reach_add(&traffic.allowed, json_string_value(json_array_get(allowed, i)), error);

    int r = acts_walk(record, take_connect, &traffic, error);

    reach_free(&traffic.allowed);
    return r;
}
