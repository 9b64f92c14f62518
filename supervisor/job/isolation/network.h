/* A sandbox's network: the proxy behind --allow-net, and what is said of attempts that fail. */
#pragma once

#include "job/supervisor.h"
#include "policy/reach.h"
#include "proxy/proxy.h"

#define NETWORK_DOORS_MAX 512
/* More than can be connected or be waiting in a listener's queue. */
#define NETWORK_HOPS 8192
#define NETWORK_ACTORS 256
#define NETWORK_MISSES 4

/* A traced connect to one of the proxy's listeners, until the attempt behind it takes its place. */
struct hop {
    struct actor actor;
    uint64_t time_usec;
    uint16_t port;
};

struct network {
    struct reach reach;
    struct proxy *proxy; /* NULL without --allow-net */
    struct loop_source *source;
    /* Where the proxy listens: first as a proxy, and then for the host's loopback ports. */
    struct gate_destination doors[NETWORK_DOORS_MAX];
    size_t door_count;
    struct hop hops[NETWORK_HOPS];
    size_t hop_count;                    /* ever seen */
    struct actor actors[NETWORK_ACTORS]; /* as the trace knows them, by pid */
    bool crowded;
    bool told_of_upstream;
    /* What the job tried on its own, in vain. */
    struct place_text missed_address;
    bool missed_name;
    uint16_t missed_ports[NETWORK_MISSES];
};

/* network.c. The first sets the variables that lead programs to the proxy. */
int network_plan(struct plan *plan, struct error *error);
int network_open(struct supervisor *supervisor, struct error *error);
void network_close(struct supervisor *supervisor);

/* network_attempts.c */
struct proxy_handlers network_handlers(struct supervisor *supervisor);
/* Whether a connect leads only to the proxy, which judges and records what comes of it. */
bool network_is_hop(const struct supervisor *supervisor, const struct event *event);
/* Sees each event of the trace. Returns true for a hop, which is to go no further. */
bool network_take_event(struct supervisor *supervisor, const struct event *event);

/* network_misses.c */
void network_note_miss(struct network *network, const struct event *connect);
/* If the job has failed, says which option might have helped. */
void network_explain_misses(const struct supervisor *supervisor);
