#include "review/http.h"

#include <arpa/inet.h>
#include <poll.h>

#include "util/clock.h"
#include "util/log.h"
#include "util/text.h"

/* A new client takes the place of the oldest, so idle ones cannot lock a scraper out. */
#define CLIENTS_MAX 64
#define REQUEST_MAX_BYTES 16384
#define CLIENT_USEC (30 * USEC_PER_SEC)

struct client {
    int fd;
    uint64_t deadline_usec;
    struct buffer request, response;
    size_t sent;
};

int http_parse_address(const char *text, union socket_address *address, struct error *error)
{
    const char *colon = strrchr(text, ':');
    int length = colon ? (int)(colon - text) : 0;
    bool bracketed = length >= 2 && *text == '[' && colon[-1] == ']';
    char host[INET6_ADDRSTRLEN];
    uint64_t port;
    bool valid = text_to_number(colon ? colon + 1 : text, &port) == 0 && port <= UINT16_MAX &&
                 text_format(host, sizeof(host), "%.*s", length - 2 * bracketed, text + bracketed);

    if (valid && bracketed) {
        address->ipv6 = (struct sockaddr_in6){AF_INET6, htons((uint16_t)port)};
        valid = inet_pton(AF_INET6, host, &address->ipv6.sin6_addr) == 1;
    } else if (valid) {
        address->ipv4 =
            (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
        valid = !*host || text_equal(host, "localhost") ||
                inet_pton(AF_INET, host, &address->ipv4.sin_addr) == 1;
    }
    return valid ? 0
                 : error_set(error, -EINVAL,
                             "'%s' is not a port such as 9464, or an address and a port such as "
                             "0.0.0.0:9464 or [::1]:9464",
                             text);
}

bool http_is_loopback(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->ipv6.sin6_addr);
    return ntohl(address->ipv4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

void http_add_url(const union socket_address *address, const char *path, struct buffer *out)
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6)
        buffer_printf(out, "http://[%s]",
                      inet_ntop(AF_INET6, &address->ipv6.sin6_addr, host, sizeof(host)));
    else
        buffer_printf(out, "http://%s",
                      inet_ntop(AF_INET, &address->ipv4.sin_addr, host, sizeof(host)));
    buffer_printf(out, ":%u%s", ntohs(address->ipv4.sin_port), path);
}

int http_listen(union socket_address *address, struct error *error)
{
    cleanup_buffer struct buffer url = {0};
    socklen_t size = sizeof(*address);

    http_add_url(address, "", &url);

    cleanup_close int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address->any, &size) < 0)
        return error_errno(error, "cannot listen on %s", buffer_text(&url));
    return fd_take(&fd);
}

static void dismiss(struct client *client)
{
    fd_close(&client->fd);
    buffer_free(&client->request);
    buffer_free(&client->response);
    *client = (struct client){.fd = -1};
}

static bool is_whole(const char *request)
{
    return strstr(request, "\r\n\r\n") || strstr(request, "\n\n");
}

/* Returns the status, with the page or else a line of explanation in `body`. */
static const char *answer(const char *request, const struct http_page *page, struct buffer *body)
{
    const char *target = strchr(request, ' ');
    const char *rest = target ? text_after(target + 1, page->path) : NULL;
    struct error error;

    if (!is_whole(request)) {
        buffer_printf(body, "A request has at most %d bytes, and no NUL.\n", REQUEST_MAX_BYTES);
        return "431 Request Header Fields Too Large";
    }
    if (!text_after(request, "GET ") && !text_after(request, "HEAD ")) {
        buffer_add_text(body, "Only GET and HEAD are served.\n");
        return "405 Method Not Allowed";
    }
    if (!rest || (*rest != ' ' && *rest != '?')) {
        buffer_printf(body, "Only %s is served.\n", page->path);
        return "404 Not Found";
    }
    if (page->make(page->userdata, body, &error) == 0)
        return "200 OK";
    log_error("%s", error.text);
    buffer_clear(body);
    buffer_add_text(body, "The page could not be made; halter's log says why.\n");
    return "500 Internal Server Error";
}

/* These return whether the client is to be kept. */
static bool receive(struct client *client, const struct http_page *page)
{
    cleanup_buffer struct buffer body = {0};
    char piece[4096];
    ssize_t length =
        recv(client->fd, piece, MIN(sizeof(piece), REQUEST_MAX_BYTES - client->request.length), 0);

    if (length <= 0)
        return length < 0 && errno == EAGAIN;
    buffer_add(&client->request, piece, (size_t)length);

    const char *request = buffer_text(&client->request);

    if (!is_whole(request) && client->request.length < REQUEST_MAX_BYTES)
        return !client->request.failed;

    const char *status = answer(request, page, &body);

    buffer_printf(&client->response,
                  "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nAllow: GET, HEAD\r\n"
                  "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
                  status, page->content_type, body.length);
    buffer_add(&client->response, body.data, text_after(request, "HEAD ") ? 0 : body.length);
    return !client->response.failed;
}

static bool transmit(struct client *client)
{
    ssize_t length = send(client->fd, client->response.data + client->sent,
                          client->response.length - client->sent, MSG_NOSIGNAL);

    if (length < 0)
        return errno == EAGAIN;
    client->sent += (size_t)length;
    return client->sent < client->response.length;
}

static void admit(int listener_fd, struct client *clients)
{
    int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct client *oldest = clients;

    if (fd < 0)
        return;
    for (struct client *client = clients; client < clients + CLIENTS_MAX; client++)
        if (client->deadline_usec < oldest->deadline_usec)
            oldest = client;
    dismiss(oldest);
    *oldest = (struct client){fd, clock_now_usec() + CLIENT_USEC};
}

int http_serve(int listener_fd, const struct http_page *page, struct error *error)
{
    struct client clients[CLIENTS_MAX];
    struct pollfd watched[CLIENTS_MAX + 1] = {[CLIENTS_MAX] = {listener_fd, POLLIN}};

    for (size_t i = 0; i < CLIENTS_MAX; i++)
        clients[i] = (struct client){.fd = -1};
    for (;;) {
        uint64_t deadline_usec = USEC_NEVER;

        for (size_t i = 0; i < CLIENTS_MAX; i++) {
            watched[i] =
                (struct pollfd){clients[i].fd, clients[i].response.length ? POLLOUT : POLLIN};
            if (clients[i].fd >= 0)
                deadline_usec = MIN(deadline_usec, clients[i].deadline_usec);
        }
        if (poll(watched, ARRAY_SIZE(watched), clock_msec_until(deadline_usec)) < 0 &&
            errno != EINTR)
            return error_errno(error, "cannot wait for requests");
        for (size_t i = 0; i < CLIENTS_MAX; i++) {
            struct client *client = &clients[i];
            bool kept = clock_now_usec() < client->deadline_usec;

            if (kept && watched[i].revents)
                kept = client->response.length ? transmit(client) : receive(client, page);
            if (!kept)
                dismiss(client);
        }
        if (watched[CLIENTS_MAX].revents)
            admit(listener_fd, clients);
    }
}
