/* The little of HTTP/1 that a proxy has to understand. These take buffers, and do no I/O. */
#pragma once

#include "util/address.h"
#include "util/buffer.h"
#include "util/error.h"

#define HTTP_HEAD_MAX_BYTES 65536

/* How far a request's body has got. All zero once it is over. */
struct http_body {
    enum {
        BODY_OVER,
        BODY_PLAIN,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_EXTENSION,
        BODY_CHUNK,
        BODY_TRAILER_START,
        BODY_TRAILER,
    } state;
    uint64_t left;
};

struct http_request {
    bool tunnel;   /* CONNECT */
    bool upgrades; /* it asks for another protocol, such as WebSocket */
    struct host host;
    uint16_t port;
    struct http_body body;
};

/* The length of the head with its empty line, or 0 if it has not ended within `length`. */
size_t http_head_length(const char *text, size_t length);
/* Unless it is a CONNECT, appends the head to send on, which asks the server to close after it. */
int http_parse_request(const char *head, size_t length, struct http_request *request,
                       struct buffer *forward, struct error *error);
/* Appends the head to send on, which says that the connection closes. Returns the status, or 0. */
int http_rewrite_response(const char *head, size_t length, struct buffer *forward);
/* Returns how many of these bytes belong to the body. */
size_t http_body_take(struct http_body *body, const char *bytes, size_t length);
/* An answer of the proxy's own. `status` is as in "403 Forbidden". */
void http_add_failure(struct buffer *out, const char *status, const char *explanation);
