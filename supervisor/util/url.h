/* URLs, as far as comparing them takes. */
#pragma once

#include "util/buffer.h"

/* What follows "scheme://", or NULL if the text does not start so. */
const char *url_authority(const char *text);
/*
 * Appends the URL as a client would follow it: with no user, scheme and host in lower case, and a
 * path with its escapes and dots resolved.
 */
void url_normalise(const char *url, struct buffer *out);

/* Takes the usual port and a final dot from a normalised URL's host. Returns whether it did. */
bool url_trim_host(struct buffer *url);
/* Appends the path of a file: URL. Returns false for any other text. */
bool url_file_path(const char *text, struct buffer *out);
