/* Judging and recording what goes through the proxy, of which the kernel sees only the first hop.
 */
#include "job/isolation/network.h"
#include "policy/destination.h"
#include "util/log.h"
#include "util/text.h"

/* How long a connection may have waited to be accepted, unless the proxy has been full. */
#define HOP_AGE_USEC (10 * USEC_PER_SEC)

bool network_is_hop(const struct supervisor *supervisor, const struct event *event)
{
    const struct network *network = supervisor->network;
    struct endpoint endpoint;

    if (!network || event->kind != EVENT_CONNECT || event->connect.host ||
        !event->connect.address || !text_equal(event->connect.protocol, "tcp") ||
        !endpoint_of(event, &endpoint))
        return false;
    for (size_t i = 0; i < network->door_count; i++)
        if (destination_matches(&network->doors[i], &endpoint))
            return true;
    return false;
}

bool network_take_event(struct supervisor *supervisor, const struct event *event)
{
    struct network *network = supervisor->network;

    if (!network || (event->kind == EVENT_CONNECT && event->connect.host))
        return false;
    if (event->actor.pid)
        network->actors[event->actor.pid % NETWORK_ACTORS] = event->actor;
    /* One that a rule stopped in the kernel never got to the proxy. */
    if (errno_is_refusal(event->error) || !network_is_hop(supervisor, event)) {
        if (event->kind == EVENT_CONNECT)
            network_note_miss(network, event);
        return false;
    }
    if (!event->error)
        network->hops[network->hop_count++ % NETWORK_HOPS] =
            (struct hop){event->actor, event->time_usec, (uint16_t)event->connect.port};
    return true;
}

/* A client that has closed its socket already is known only if no other could have been it. */
static struct hop *find_hop(struct supervisor *supervisor, const struct proxy_attempt *attempt)
{
    struct network *network = supervisor->network;
    uint64_t oldest_usec = less(attempt->accepted_usec, supervisor->origin_usec + HOP_AGE_USEC);
    struct hop *found = NULL;

    for (size_t i = less(network->hop_count, NETWORK_HOPS); i < network->hop_count; i++) {
        struct hop *hop = &network->hops[i % NETWORK_HOPS];

        if (hop->port != attempt->entry_port)
            continue;
        if (hop->actor.pid == attempt->owner.pid)
            return hop;
        if (attempt->owner.pid || (hop->time_usec < oldest_usec && !network->crowded))
            continue;
        if (found && found->actor.pid != hop->actor.pid)
            return NULL;
        found = found ? found : hop;
    }
    return found;
}

/* The record knows a process by its time of birth too, which only the trace has. */
static void identify(struct supervisor *supervisor, struct proxy_attempt *attempt)
{
    const struct tree_member *owner = &attempt->owner;

    if (attempt->has_actor)
        return;
    attempt->has_actor = true;
    tracing_catch_up(supervisor);

    struct hop *hop = find_hop(supervisor, attempt);
    const struct actor *known = &supervisor->network->actors[owner->pid % NETWORK_ACTORS];

    if (hop) {
        attempt->actor = hop->actor;
        hop->port = 0;
    } else if (owner->pid && !supervisor->plan->tier) {
        attempt->actor = actor_make(owner->pid, owner->identity.ppid, owner->identity.comm);
        attempt->actor.born_usec = known->pid == owner->pid ? known->born_usec : 0;
    }
}

/* It borrows the text of its address from `to`. */
static struct event event_of(struct supervisor *supervisor, struct proxy_attempt *attempt,
                             struct host *to)
{
    identify(supervisor, attempt);
    *to = host_from_address(&attempt->address);
    return (struct event){.kind = EVENT_CONNECT,
                          .time_usec = job_time_usec(supervisor),
                          .actor = attempt->actor,
                          .error = attempt->error,
                          .connect = {.protocol = "tcp",
                                      .address = attempt->has_address ? to->text : NULL,
                                      .port = attempt->port,
                                      .host = attempt->host.text}};
}

static bool may_resolve(void *userdata, const struct proxy_attempt *attempt)
{
    const struct supervisor *supervisor = userdata;

    return reach_lists_name(&supervisor->network->reach, attempt->host.text, attempt->port);
}

static int judge(void *userdata, struct proxy_attempt *attempt)
{
    struct supervisor *supervisor = userdata;
    const struct rule *rule = NULL;
    struct host to;

    if (!reach_permits(&supervisor->network->reach, &attempt->host, &attempt->address,
                       attempt->port, attempt->own))
        return EACCES;

    struct event event = event_of(supervisor, attempt, &to);
    int r = engine_judge(supervisor->monitor.engine, &event, &rule);

    attempt->objection = r < 0 ? NULL : rule;
    return r < 0 || rule ? EPERM : 0;
}

static void explain_refusal(const struct proxy_attempt *attempt, const struct event *event,
                            struct buffer *out)
{
    const char *scope =
        attempt->own ? "an address of this machine" : address_scope(&attempt->address);
    bool by_address = attempt->has_address && !host_is_localhost(&attempt->host);
    struct place_text wanted =
        place_format(by_address ? event->connect.address : attempt->host.text, attempt->port);

    buffer_printf(out, "by the sandbox: it tried to connect to %s",
                  place_format(attempt->host.text, attempt->port).text);
    if (by_address && scope && !attempt->host.numeric)
        buffer_printf(out, ", and that name leads to %s, %s", event->connect.address, scope);
    buffer_printf(out, "; --allow-net %s would allow it.", wanted.text);
}

static void report_refusal(struct supervisor *supervisor, const struct proxy_attempt *attempt,
                           const struct event *event, struct buffer *explanation)
{
    const struct rule *rule = attempt->objection;
    const struct actor *actor = &event->actor;
    cleanup_buffer struct buffer reason = {0};
    cleanup_buffer struct buffer masked = {0};
    struct deed deed = {
        "deny",        rule ? rule->text : "allow-net", actor->pid ? actor : NULL, event->time_usec,
        TELL_OFFENDER, .spares_screens = true};

    if (actor->pid)
        buffer_printf(&reason, "Process %d (%s) was denied ", actor->pid, actor->comm);
    else
        buffer_add_text(&reason, "A process was denied ");
    if (attempt->error == EACCES) {
        explain_refusal(attempt, event, &reason);
    } else if (rule) {
        buffer_printf(&reason, "by the rule '%s': it tried to connect to ", rule->text);
        respond_describe_target(event, &reason);
        respond_describe_rate(rule, &reason);
        buffer_add_text(&reason, ".");
    } else {
        buffer_add_text(&reason, "a connection that could not be checked against the rules.");
    }
    journal_action(supervisor, &deed, "%s", buffer_text(&reason));
    buffer_add_text(explanation, result_mask(supervisor->plan, buffer_text(&reason), &masked));
}

static void mention_upstream(struct network *network, const struct proxy_attempt *attempt)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy",
                                        "HTTP_PROXY",  "all_proxy",   "ALL_PROXY"};

    if (attempt->refused || (attempt->has_address && address_is_loopback(&attempt->address)))
        return;
    for (size_t i = 0; !network->told_of_upstream && i < ARRAY_SIZE(names); i++) {
        const char *value = getenv(names[i]);

        network->told_of_upstream = value && *value;
        if (network->told_of_upstream)
            log_notice("--allow-net connects directly, and does not use this host's %s; if that is "
                       "the only way out, use --net host --keep-env %s",
                       names[i], names[i]);
    }
}

static void conclude(void *userdata, struct proxy_attempt *attempt, struct buffer *explanation)
{
    struct supervisor *supervisor = userdata;
    struct host to;
    struct event event = event_of(supervisor, attempt, &to);

    if (attempt->refused)
        report_refusal(supervisor, attempt, &event, explanation);
    else if (attempt->error)
        buffer_printf(explanation, "cannot reach %s: %s",
                      place_format(attempt->host.text, attempt->port).text,
                      attempt->trouble ? attempt->trouble : strerror(attempt->error));
    mention_upstream(supervisor->network, attempt);
    rules_take_event(supervisor, &event);
    journal_flush(supervisor);
}

static void note_crowd(void *userdata, size_t count)
{
    struct network *network = ((struct supervisor *)userdata)->network;

    if (!network->crowded)
        log_notice("the job has %zu connections through --allow-net; each further one waits until "
                   "one closes",
                   count);
    network->crowded = true;
}

struct proxy_handlers network_handlers(struct supervisor *supervisor)
{
    return (struct proxy_handlers){may_resolve, judge, conclude, note_crowd, supervisor};
}
