#include "policy/destination.h"

#include <arpa/inet.h>

#include "policy/rule_parse.h"
#include "util/address.h"
#include "util/text.h"

#define FORMS "*:22, 10.0.0.0/8, 127.0.0.1:80 or [::1]:8000-8999"
/* Where a name that was never resolved leads: an address for discarding, which only `*` takes. */
#define NOWHERE "100::"

/* Returns the number of bits that the address has, or a negative errno. */
static int parse_address(const char *text, uint32_t words[4])
{
    struct address address = {0};
    int bits = address_parse(text, &address);

    memcpy(words, address.bytes, sizeof(address.bytes));
    return bits;
}

/* The unspecified address reaches loopback. */
static void specify(uint32_t address[4])
{
    if (!address[0] && !address[1] && !address[3] && (!address[2] || address[2] == htonl(0xFFFF)))
        address[3] = htonl(address[2] ? INADDR_LOOPBACK : 1);
}

bool endpoint_of(const struct event *connect, struct endpoint *endpoint)
{
    uint32_t *address = endpoint->address;
    const char *text = connect->connect.address ? connect->connect.address : NOWHERE;

    if (connect->connect.port < 0 || parse_address(text, address) < 0)
        return false;
    endpoint->port = (uint32_t)connect->connect.port;
    specify(address);
    return true;
}

bool destination_matches(const struct gate_destination *destination,
                         const struct endpoint *endpoint)
{
    for (size_t i = 0; i < 4; i++)
        if ((endpoint->address[i] & destination->mask[i]) != destination->address[i])
            return false;
    return endpoint->port >= destination->lowest_port &&
           endpoint->port <= destination->highest_port;
}

bool destination_parse_ports(char *text, struct gate_destination *destination)
{
    char *dash = text ? strchr(text, '-') : NULL;
    uint64_t lowest = 0, highest = UINT16_MAX;

    if (dash)
        *dash = '\0';
    if (text && (dash || !text_equal(text, "*")) &&
        (text_to_number(text, &lowest) < 0 || text_to_number(dash ? dash + 1 : text, &highest) < 0))
        return false;
    destination->lowest_port = (uint32_t)lowest;
    destination->highest_port = (uint32_t)highest;
    return lowest <= highest && highest <= UINT16_MAX;
}

/* 192.168.* and 192.168.*.* are 192.168.0.0/16. */
static void rewrite_stars(char *host, size_t size)
{
    size_t octets = 0;

    if (!text_ends_with(host, ".*"))
        return;
    while (text_ends_with(host, ".*"))
        host[strlen(host) - 2] = '\0';
    for (const char *c = host; c; c = strchr(c + 1, '.'))
        octets++;
    for (size_t i = octets; i < 4; i++)
        text_append(host, size, ".0");
    text_append(host, size, "/%zu", octets * 8);
}

static bool parse_network(const char *text, struct gate_destination *destination)
{
    char host[80];
    uint64_t prefix;

    if (!text_format(host, sizeof(host), "%s", text_equal(text, "*") ? "::/0" : text))
        return false;
    rewrite_stars(host, sizeof(host));

    char *slash = strchr(host, '/');
    if (slash)
        *slash = '\0';

    int bits = parse_address(host, destination->address);

    prefix = (uint64_t)bits;
    if (bits < 0 || (slash && text_to_number(slash + 1, &prefix) < 0) || prefix > (uint64_t)bits)
        return false;
    if (prefix == (uint64_t)bits)
        specify(destination->address);
    prefix += bits == 32 ? IPV4_OFFSET_BITS : 0;
    for (size_t i = 0; i < 4; i++, prefix -= MIN(prefix, 32)) {
        destination->mask[i] = htonl((uint32_t)(UINT64_C(0xFFFFFFFF00000000) >> MIN(prefix, 32)));
        destination->address[i] &= destination->mask[i];
    }
    return true;
}

char *destination_split(char **host)
{
    char *colon = strrchr(*host, ':');
    char *close = **host == '[' ? strchr(*host, ']') : NULL;

    if (close && (!close[1] || close[1] == ':')) {
        ++*host;
        *close = '\0';
        return close[1] ? close + 2 : NULL;
    }
    /* With more than one colon it is IPv6, unless the last follows a prefix length. */
    if (!colon || (colon != strchr(*host, ':') && !memchr(*host, '/', (size_t)(colon - *host))))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static int add_destination(struct targets *targets, const char *text, struct error *error)
{
    cleanup_free char *copy = strdup(text);
    struct gate_destination destination;
    char *host = copy;

    if (!copy || array_reserve(&targets->destinations, &targets->destination_capacity,
                               targets->destination_count + 2, sizeof(destination)) < 0)
        return error_memory(error);
    if (!destination_parse_ports(destination_split(&host), &destination))
        return error_set(error, -EINVAL, "'%s' has a port that is not as in " FORMS, text);
    if (strcasecmp(host, "localhost") == 0) {
        parse_network("::1", &destination);
        targets->destinations[targets->destination_count++] = destination;
        host = "127.0.0.0/8";
    }
    if (!parse_network(host, &destination))
        return error_set(error, -EINVAL,
                         "'%s' is not an address such as " FORMS "; the kernel sees no host names",
                         text);
    targets->destinations[targets->destination_count++] = destination;
    return 0;
}

int targets_add_destination(struct targets *targets, const char *pattern, struct error *error)
{
    cleanup_glob struct glob glob = {0};
    int r = glob_compile(&glob, pattern, GLOB_TEXT, error);

    for (size_t i = 0; r == 0 && i < glob.choices.count; i++) {
        const char *choice = glob.choices.items[i];
        bool is_socket = (*choice && strchr("/@~.", *choice)) || text_after(choice, "**");

        r = is_socket ? targets_add_path(targets, choice, error)
                      : add_destination(targets, choice, error);
    }
    return r;
}
