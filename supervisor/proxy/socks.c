#include "proxy/socks.h"

#include <string.h>

#define METHOD_NONE 0
#define METHOD_UNACCEPTABLE 0xFF
#define COMMAND_CONNECT 1
#define HEADER_BYTES 4
#define PORT_BYTES 2

enum address_type {
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

size_t socks_offer_length(const char *bytes, size_t length)
{
    size_t whole = length < 2 ? SIZE_MAX : 2 + (size_t)(unsigned char)bytes[1];

    return whole <= length ? whole : 0;
}

size_t socks_request_length(const char *bytes, size_t length)
{
    size_t whole = HEADER_BYTES;

    if (length <= HEADER_BYTES)
        return 0;
    if (bytes[3] == TYPE_IPV4)
        whole += sizeof(struct in_addr) + PORT_BYTES;
    else if (bytes[3] == TYPE_IPV6)
        whole += sizeof(struct in6_addr) + PORT_BYTES;
    else if (bytes[3] == TYPE_NAME)
        whole += 1 + (size_t)(unsigned char)bytes[HEADER_BYTES] + PORT_BYTES;
    return whole <= length ? whole : 0;
}

int socks_answer_offer(const char *offer, size_t length, struct buffer *out)
{
    bool plain = memchr(offer + 2, METHOD_NONE, length - 2);

    buffer_add(out, (unsigned char[]){SOCKS_VERSION, plain ? METHOD_NONE : METHOD_UNACCEPTABLE}, 2);
    return plain ? 0 : -EPROTO;
}

int socks_parse_request(const char *request, size_t length, struct host *host, uint16_t *port)
{
    const char *destination = request + HEADER_BYTES;

    if (request[0] != SOCKS_VERSION)
        return -EINVAL;
    if (request[1] != COMMAND_CONNECT)
        return -EOPNOTSUPP;
    if (length == HEADER_BYTES)
        return -EAFNOSUPPORT;
    *port =
        (uint16_t)((unsigned char)request[length - 2] << 8 | (unsigned char)request[length - 1]);
    if (*port == 0)
        return -EINVAL;
    if (request[3] == TYPE_NAME)
        return host_parse(destination + 1, length - HEADER_BYTES - 1 - PORT_BYTES, host);

    struct address address =
        address_from_bytes(request[3] == TYPE_IPV4 ? AF_INET : AF_INET6, destination);

    *host = host_from_address(&address);
    return 0;
}

void socks_add_reply(struct buffer *out, int error)
{
    static const struct {
        int error;
        unsigned char code;
    } codes[] = {
        {0, 0},         {EACCES, 2},       {EPERM, 2},      {ENETUNREACH, 3}, {EHOSTUNREACH, 4},
        {ETIMEDOUT, 4}, {ECONNREFUSED, 5}, {EOPNOTSUPP, 7}, {EAFNOSUPPORT, 8}};
    /* The address that it connected from is the host's business, so that is all zeros. */
    unsigned char reply[10] = {SOCKS_VERSION, 1, 0, TYPE_IPV4};

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        if (codes[i].error == error)
            reply[1] = codes[i].code;
    buffer_add(out, reply, sizeof(reply));
}
