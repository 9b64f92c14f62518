#include "util/address.h"

#include <arpa/inet.h>

#include "util/text.h"

#define LABEL_LENGTH_MAX 63
#define IPV4_OFFSET (IPV4_OFFSET_BITS / 8)

#define IPV4(a, b, c, d, bits) {{[10] = 0xFF, 0xFF, a, b, c, d}}, IPV4_OFFSET_BITS + (bits)
#define IPV6(bits, ...) {{__VA_ARGS__}}, (bits)

struct block {
    struct address network;
    unsigned bits;
    const char *scope;
};

/* The first that holds an address names it. The ranges for documentation count as public. */
static const struct block blocks[] = {
    {IPV4(0, 0, 0, 0, 8), "an unspecified address"},
    {IPV4(10, 0, 0, 0, 8), "a private address"},
    {IPV4(100, 64, 0, 0, 10), "a carrier's private address"},
    {IPV4(127, 0, 0, 0, 8), "a loopback address"},
    {IPV4(168, 63, 129, 16, 32), "a cloud's internal address"},
    {IPV4(169, 254, 0, 0, 16), "a link-local address"},
    {IPV4(172, 16, 0, 0, 12), "a private address"},
    {IPV4(192, 0, 0, 0, 24), "a reserved address"},
    {IPV4(192, 168, 0, 0, 16), "a private address"},
    {IPV4(198, 18, 0, 0, 15), "a reserved address"},
    {IPV4(224, 0, 0, 0, 4), "a multicast address"},
    {IPV4(240, 0, 0, 0, 4), "a reserved address"},
    {IPV4(0, 0, 0, 0, 0), NULL},
    {IPV6(128, 0), "an unspecified address"},
    {IPV6(128, [15] = 1), "a loopback address"},
    {IPV6(7, 0xFC), "a private address"},
    {IPV6(10, 0xFE, 0x80), "a link-local address"},
    {IPV6(8, 0xFF), "a multicast address"},
    {IPV6(32, 0x20, 0x01), "a tunnel's address"},
    {IPV6(3, 0x20), NULL},
    {IPV6(0, 0), "a reserved address"},
};

static bool block_holds(const struct block *block, const struct address *address)
{
    return address_within(address, &block->network, block->bits);
}

struct address address_from_bytes(int family, const void *bytes)
{
    struct address address = {{[10] = 0xFF, 0xFF}};
    size_t offset = family == AF_INET ? IPV4_OFFSET : 0;

    memcpy(address.bytes + offset, bytes, sizeof(address.bytes) - offset);
    return address;
}

int address_parse(const char *text, struct address *address)
{
    int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    struct in6_addr bytes;

    if (inet_pton(family, text, &bytes) != 1)
        return -EINVAL;
    *address = address_from_bytes(family, &bytes);
    return family == AF_INET ? ADDRESS_BITS - IPV4_OFFSET_BITS : ADDRESS_BITS;
}

bool address_from_socket(const struct sockaddr *from, struct address *address, uint16_t *port)
{
    union socket_address copy = {.ipv6 = {0}};
    bool ipv4 = from->sa_family == AF_INET;

    if (!ipv4 && from->sa_family != AF_INET6)
        return false;
    memcpy(&copy, from, ipv4 ? sizeof(copy.ipv4) : sizeof(copy.ipv6));
    *address = ipv4 ? address_from_bytes(AF_INET, &copy.ipv4.sin_addr)
                    : address_from_bytes(AF_INET6, &copy.ipv6.sin6_addr);
    if (port)
        *port = ntohs(copy.ipv4.sin_port);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, union socket_address *to)
{
    if (address_family(address) == AF_INET) {
        to->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&to->ipv4.sin_addr, address->bytes + IPV4_OFFSET, sizeof(to->ipv4.sin_addr));
        return sizeof(to->ipv4);
    }
    to->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&to->ipv6.sin6_addr, address->bytes, sizeof(address->bytes));
    return sizeof(to->ipv6);
}

struct address address_loopback(int family)
{
    return family == AF_INET ? address_from_bytes(family, (unsigned char[]){127, 0, 0, 1})
                             : address_from_bytes(family, &in6addr_loopback);
}

int address_family(const struct address *address)
{
    return block_holds(&(struct block){IPV4(0, 0, 0, 0, 0)}, address) ? AF_INET : AF_INET6;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return address_within(a, b, ADDRESS_BITS);
}

bool address_within(const struct address *address, const struct address *network, unsigned bits)
{
    size_t whole = bits / 8;

    return memcmp(address->bytes, network->bytes, whole) == 0 &&
           (bits % 8 == 0 ||
            (address->bytes[whole] ^ network->bytes[whole]) >> (8 - bits % 8) == 0);
}

bool address_is_loopback(const struct address *address)
{
    return block_holds(&(struct block){IPV4(127, 0, 0, 0, 8)}, address) ||
           block_holds(&(struct block){IPV6(128, [15] = 1)}, address);
}

bool address_is_unspecified(const struct address *address)
{
    return block_holds(&(struct block){IPV4(0, 0, 0, 0, 32)}, address) ||
           block_holds(&(struct block){IPV6(128, 0)}, address);
}

struct address address_reached(struct address address)
{
    return address_is_unspecified(&address) ? address_loopback(address_family(&address)) : address;
}

struct address address_unwrap(struct address address)
{
    if (block_holds(&(struct block){IPV6(96, 0, 0x64, 0xFF, 0x9B)}, &address))
        return address_from_bytes(AF_INET, address.bytes + IPV4_OFFSET);
    if (block_holds(&(struct block){IPV6(16, 0x20, 0x02)}, &address))
        return address_from_bytes(AF_INET, address.bytes + 2);
    return address;
}

const char *address_scope(const struct address *address)
{
    struct address inner = address_unwrap(*address);
    const struct block *block = blocks;

    while (!block_holds(block, &inner))
        block++;
    return block->scope;
}

struct host host_from_address(const struct address *address)
{
    struct host host = {.numeric = true, .address = *address};
    int family = address_family(address);

    inet_ntop(family, address->bytes + (family == AF_INET ? IPV4_OFFSET : 0), host.text,
              sizeof(host.text));
    return host;
}

static bool is_made_of_labels(const char *name)
{
    for (;; name++) {
        size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");

        name += length;
        if (length == 0 || length > LABEL_LENGTH_MAX || *name != '.')
            return length > 0 && length <= LABEL_LENGTH_MAX && !*name;
    }
}

static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *label = dot ? dot + 1 : name;
    const char *hex = text_after(label, "0x");

    return hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, "0123456789")];
}

int host_parse(const char *text, size_t length, struct host *host)
{
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    struct address address;
    struct in_addr ipv4;

    text += bracketed;
    length -= bracketed ? 2 : length > 0 && text[length - 1] == '.';
    if (length > HOST_NAME_LENGTH_MAX || memchr(text, '\0', length))
        return -EINVAL;
    *host = (struct host){0};
    for (size_t i = 0; i < length; i++)
        host->text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    if (bracketed || strchr(host->text, ':')) {
        if (address_parse(host->text, &address) != ADDRESS_BITS)
            return -EINVAL;
    } else if (!is_made_of_labels(host->text)) {
        return -EINVAL;
    } else if (ends_in_number(host->text)) {
        if (!inet_aton(host->text, &ipv4))
            return -EINVAL;
        address = address_from_bytes(AF_INET, &ipv4);
    } else {
        return 0;
    }
    *host = host_from_address(&address);
    return 0;
}

bool host_is_localhost(const struct host *host)
{
    return text_equal(host->text, "localhost");
}

struct place_text place_format(const char *host, unsigned port)
{
    struct place_text place;
    bool bracketed = strchr(host, ':');

    text_format(place.text, sizeof(place.text), "%s%s%s:%u", bracketed ? "[" : "", host,
                bracketed ? "]" : "", port);
    return place;
}
