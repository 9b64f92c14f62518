/* A line for --allow-net, and then what a client or a server sends to the sandbox's proxy. */
#include "fuzz.h"

#include "policy/reach.h"
#include "proxy/http.h"
#include "proxy/socks.h"

/* A host has one spelling, so what was judged is what gets resolved. */
static void check_destination(const struct reach *reach, const struct host *host, uint16_t port)
{
    struct address loopback = address_loopback(AF_INET);
    bool lists_addresses = false;
    struct host again;

    require(port > 0 && host_parse(host->text, strlen(host->text), &again) == 0);
    require(text_equal(again.text, host->text) && again.numeric == host->numeric);
    for (size_t i = 0; i < reach->count; i++)
        lists_addresses |= reach->items[i].kind == OPENING_NETWORK;
    /* No name opens the way to this machine. */
    require(lists_addresses || !reach_permits(reach, host, &loopback, port, true));
    if (host->numeric)
        reach_permits(reach, host, &host->address, port, false);
    else
        reach_lists_name(reach, host->text, port);
}

/* The body ends at the same byte however it is cut into packets. */
static void check_body(struct http_body body, const char *bytes, size_t length)
{
    struct http_body by_bytes = body;
    size_t taken = 0;

    while (taken < length && http_body_take(&by_bytes, bytes + taken, 1) == 1)
        taken++;
    require(http_body_take(&body, bytes, length) == taken);
    require(body.state == by_bytes.state && body.left == by_bytes.left);
}

/* The server must see one head, for one host, with no line that it could cut in another place. */
static void check_forwarded(const struct buffer *head)
{
    const char *host = strcasestr(head->data, "\nHost:");

    require(http_head_length(head->data, head->length) == head->length);
    require(host && !strcasestr(host + 1, "\nHost:"));
    require(!strcasestr(head->data, "\nProxy-Authorization:"));
    for (size_t i = 0; i < head->length; i++)
        require(head->data[i] && (head->data[i] == '\r') == (head->data[i + 1] == '\n'));
}

static void take_http(const struct reach *reach, const char *bytes, size_t size)
{
    size_t length = http_head_length(bytes, size);
    cleanup_buffer struct buffer forward = {0};
    struct http_request request;
    struct error error = {""};

    require(length <= size);
    if (length == 0)
        return;

    cleanup_free char *head = copy_exactly(bytes, length);

    require(http_head_length(head, length - 1) == 0);
    if (http_rewrite_response(head, length, &forward) >= 200)
        require(text_ends_with(forward.data, "Connection: close\r\n\r\n"));
    buffer_clear(&forward);
    if (!accepted(http_parse_request(head, length, &request, &forward, &error), &error))
        return;
    check_destination(reach, &request.host, request.port);
    if (!request.tunnel)
        check_forwarded(&forward);
    check_body(request.body, bytes + length, size - length);
}

static void take_socks(const struct reach *reach, const char *bytes, size_t size)
{
    size_t offered = socks_offer_length(bytes, size);
    size_t length = socks_request_length(bytes + offered, size - offered);
    cleanup_buffer struct buffer answer = {0};
    struct host host;
    uint16_t port;

    require(offered + length <= size);
    if (offered == 0 || socks_answer_offer(bytes, offered, &answer) < 0 || length == 0)
        return;

    cleanup_free char *request = copy_exactly(bytes + offered, length);
    int r = socks_parse_request(request, length, &host, &port);

    if (r == 0)
        check_destination(reach, &host, port);
    socks_add_reply(&answer, -r);
}

void fuzz(char *input, size_t size)
{
    cleanup_reach struct reach reach = {0};
    struct error error = {""};
    char *rest = input;

    accepted(reach_add(&reach, take_line(&rest), &error), &error);
    if (!rest)
        return;

    size_t length = size - (size_t)(rest - input);
    cleanup_free char *bytes = copy_exactly(rest, length);

    (*rest == SOCKS_VERSION ? take_socks : take_http)(&reach, bytes, length);
}
