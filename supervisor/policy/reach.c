#include "policy/reach.h"

#include "policy/destination.h"
#include "util/text.h"

#define FORMS "example.com, '*.example.com:443', 192.0.2.0/24, [2001:db8::1]:80 or localhost:8000"

static int refuse(struct error *error, const char *text, const char *why)
{
    return error_set(error, -EINVAL, "'%s' %s", text, why);
}

/* Names the slips that people make most. */
static int refuse_form(struct error *error, const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c & 0x80)
            return refuse(error, text, "is not ASCII; write an international name as xn--...");
    if (strchr(text, '*'))
        return refuse(error, text, "has a * that is not alone, or as in '*.example.com'");
    if (*text == '.')
        return error_set(error, -EINVAL, "'%s' starts with a dot; write '*%s'", text, text);
    return refuse(error, text, "is not a destination such as " FORMS);
}

static int parse_network(char *host, const char *text, struct opening *opening, struct error *error)
{
    char *prefix = strchr(host, '/');
    struct address address;

    if (prefix)
        *prefix++ = '\0';

    int bits = address_parse(host, &address);
    uint64_t length = (uint64_t)bits;

    if (bits < 0 && !opening->host.numeric && host_parse(host, strlen(host), &opening->host) < 0)
        return refuse_form(error, text);
    if (bits < 0)
        return refuse(error, text,
                      opening->host.numeric
                          ? "is an address in an ambiguous form; write four decimal numbers"
                          : "has a path; only whole hosts can be allowed");
    if ((prefix && text_to_number(prefix, &length) < 0) || length > (uint64_t)bits)
        return error_set(error, -EINVAL, "'%s' has a prefix length that is not from 0 to %d", text,
                         bits);
    if (length == (uint64_t)bits && address_is_unspecified(&address))
        return refuse(error, text, "is no destination; write localhost:PORT, or '*' for any host");
    opening->kind = OPENING_NETWORK;
    opening->host = host_from_address(&address);
    opening->bits = (unsigned)(ADDRESS_BITS - bits) + (unsigned)length;
    return 0;
}

static int parse_host(char *host, const char *text, struct opening *opening, struct error *error)
{
    const char *below = text_after(host, "*.");
    const char *name = below ? below : host;

    if (text_equal(host, "*"))
        return 0;
    if (host_parse(name, strlen(name), &opening->host) < 0 || opening->host.numeric)
        return below ? refuse_form(error, text) : parse_network(host, text, opening, error);
    opening->kind = below ? OPENING_BELOW : OPENING_NAME;
    return 0;
}

static int parse_opening(const char *text, struct opening *opening, struct error *error)
{
    cleanup_free char *copy = strdup(text);
    struct gate_destination ports;
    char *host = copy;

    if (!copy)
        return error_memory(error);
    if (strstr(text, "://"))
        return refuse(error, text, "is a URL; give its host, as in example.com:443");
    if (strpbrk(text, ", \t"))
        return refuse(error, text, "is not one destination; repeat the option for each");

    char *written_ports = destination_split(&host);

    if (!destination_parse_ports(written_ports, &ports) || ports.highest_port == 0)
        return refuse(error, text,
                      "has a port that is not from 1 to 65535, or a range as in 80-89");
    opening->lowest_port = (uint16_t)MAX(ports.lowest_port, 1);
    opening->highest_port = (uint16_t)ports.highest_port;
    return parse_host(host, text, opening, error);
}

int reach_add(struct reach *reach, const char *text, struct error *error)
{
    static const int families[] = {AF_INET, AF_INET6};
    struct opening opening = {0};
    int r = parse_opening(text, &opening, error);

    if (r < 0)
        return r;
    if (array_reserve(&reach->items, &reach->capacity, reach->count + 2, sizeof(opening)) < 0)
        return error_memory(error);
    if (opening.kind != OPENING_NAME || !host_is_localhost(&opening.host)) {
        reach->items[reach->count++] = opening;
        return 0;
    }
    opening.kind = OPENING_NETWORK;
    opening.bits = ADDRESS_BITS;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        opening.host.address = address_loopback(families[i]);
        reach->items[reach->count++] = opening;
    }
    return 0;
}

int reach_add_all(struct reach *reach, const struct strings *texts, struct error *error)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < texts->count; i++)
        r = reach_add(reach, texts->items[i], error);
    return r;
}

void reach_free(struct reach *reach)
{
    free(reach->items);
    *reach = (struct reach){0};
}

bool opening_has_port(const struct opening *opening, uint16_t port)
{
    return port >= opening->lowest_port && port <= opening->highest_port;
}

static bool has_name(const struct opening *opening, const char *name)
{
    size_t length = strlen(name), own = strlen(opening->host.text);

    if (opening->kind == OPENING_BELOW)
        return length > own && name[length - own - 1] == '.' &&
               text_ends_with(name, opening->host.text);
    return opening->kind == OPENING_ANYWHERE ||
           (opening->kind == OPENING_NAME && text_equal(name, opening->host.text));
}

/* Whoever writes 0.0.0.0/0 means the internet, and not this machine or its neighbours. */
static bool has_address(const struct opening *opening, const struct address *address, bool public)
{
    int family = address_family(address);

    if (opening->kind != OPENING_NETWORK)
        return opening->kind == OPENING_ANYWHERE && public;
    return family == address_family(&opening->host.address) &&
           address_within(address, &opening->host.address, opening->bits) &&
           (public || opening->bits > (family == AF_INET ? IPV4_OFFSET_BITS : 0));
}

bool reach_lists_name(const struct reach *reach, const char *name, uint16_t port)
{
    for (size_t i = 0; i < reach->count; i++)
        if (opening_has_port(&reach->items[i], port) && has_name(&reach->items[i], name))
            return true;
    return false;
}

bool reach_permits(const struct reach *reach, const struct host *host,
                   const struct address *address, uint16_t port, bool own)
{
    bool public = !own && !address_scope(address);

    if (!host->numeric && !host_is_localhost(host)) {
        if (!reach_lists_name(reach, host->text, port))
            return false;
        if (public)
            return true;
    }
    for (size_t i = 0; i < reach->count; i++)
        if (opening_has_port(&reach->items[i], port) &&
            has_address(&reach->items[i], address, public))
            return true;
    return false;
}

bool opening_has_loopback(const struct opening *opening)
{
    const struct address *network = &opening->host.address;
    struct address loopback = address_loopback(address_family(network));

    return has_address(opening, address_is_loopback(network) ? network : &loopback, false);
}
