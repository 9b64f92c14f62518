/* Just enough HTTP for one page to be scraped. A library for it would slow every job's start. */
#pragma once

#include <netinet/in.h>

#include "util/buffer.h"
#include "util/error.h"

struct http_address {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    };
};

/* PORT, :PORT, localhost:PORT, IPV4:PORT or [IPV6]:PORT. The first three are on loopback. */
int http_parse_address(const char *text, struct http_address *address, struct error *error);
bool http_is_loopback(const struct http_address *address);
void http_add_url(const struct http_address *address, const char *path, struct buffer *out);

/* Returns the socket. Port 0 is replaced by the one that was free. */
int http_listen(struct http_address *address, struct error *error);

struct http_page {
    const char *path;
    const char *content_type;
    int (*make)(void *userdata, struct buffer *body, struct error *error);
    void *userdata;
};

/* Returns only if it fails. */
int http_serve(int listener_fd, const struct http_page *page, struct error *error);
