/* The server's side of SOCKS5 (RFC 1928), for CONNECT. These take buffers, and do no I/O. */
#pragma once

#include "util/address.h"
#include "util/buffer.h"

#define SOCKS_VERSION 5

/* Each gives the length of the message, or 0 if it has not ended within `length`. */
size_t socks_offer_length(const char *bytes, size_t length);
size_t socks_request_length(const char *bytes, size_t length);

/* Appends the answer to a whole offer. Fails if the client insists on authentication. */
int socks_answer_offer(const char *offer, size_t length, struct buffer *out);
int socks_parse_request(const char *request, size_t length, struct host *host, uint16_t *port);
/* `error` is an errno, or 0. */
void socks_add_reply(struct buffer *out, int error);
