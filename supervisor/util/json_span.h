/*
 * JSON as the text that it came in. A message can be looked into and cut up with these, and what
 * is left of it stays the same to the byte, even where jansson would refuse or round it. They
 * take any bytes, and do not check that those are JSON.
 */
#pragma once

#include "util/buffer.h"

struct json_span {
    const char *start; /* NULL for a value that is not there */
    size_t length;
};

/* Without the white space around it. */
struct json_span json_span_trim(const char *text, size_t length);

static inline bool json_span_opens(struct json_span span, char opener)
{
    return span.start && span.length > 0 && *span.start == opener;
}

/* Walks an array's elements, or an object's keys and values in turn. `item` starts all zero. */
bool json_span_next(struct json_span container, struct json_span *item);
/* The last member of this name, as most parsers have it. */
struct json_span json_span_get(struct json_span object, const char *key);
/* Appends the text of a string, or of as much of its start as `most` bytes of JSON hold. */
bool json_span_text(struct json_span string, size_t most, struct buffer *out);
void json_span_append(struct buffer *out, struct json_span span);

/* Follows a message of any size as it goes by. It starts all zero. */
struct json_shape {
    size_t depth, deepest, values;
    bool in_string, escaped;
};

/* `outline`, unless NULL, gets the start of the message with all that is nested left out. */
void json_shape_feed(struct json_shape *shape, const char *text, size_t length,
                     struct buffer *outline);

/* Whether a lenient parser could take one key for the other: Go's ignores case, for one. */
bool json_keys_alike(const char *key, const char *name, size_t name_length);
