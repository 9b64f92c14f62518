/* Just enough HTTP for one page to be scraped. */
#pragma once

#include "util/address.h"
#include "util/buffer.h"
#include "util/error.h"

/* PORT, :PORT, localhost:PORT, IPV4:PORT or [IPV6]:PORT. The first three are on loopback. */
int http_parse_address(const char *text, union socket_address *address, struct error *error);
bool http_is_loopback(const union socket_address *address);
void http_add_url(const union socket_address *address, const char *path, struct buffer *out);

/* Returns the socket. Port 0 is replaced by the one that was free. */
int http_listen(union socket_address *address, struct error *error);

struct http_page {
    const char *path;
    const char *content_type;
    int (*make)(void *userdata, struct buffer *body, struct error *error);
    void *userdata;
};

/* Returns only if it fails. */
int http_serve(int listener_fd, const struct http_page *page, struct error *error);
