/* Where the credentials stand in a word or a text, for record/mask.c. */
#pragma once

#include "record/mask.h"

/* A longer value is masked whatever it is, or a job could have us scan it again from each byte. */
#define SPARED_LENGTH_MAX 256

struct span {
    const char *start, *end;
};

/* One word of a command line, or a whole text. */
struct scan {
    struct mask *mask;
    const char *text;
    bool plain; /* no shell will split it, so a value at its start runs to its end */
};

static inline size_t span_length(struct span span)
{
    return (size_t)(span.end - span.start);
}

/* The letters, digits, dashes and underscores from there on. */
struct span span_of_name(const char *start);

/* By its end, so that --password-file and --max-tokens are left alone. */
bool secret_is_name(struct span name);
/* The secret that this name is or introduces. Its start is NULL if there is none. */
struct span secret_find(const struct scan *scan, struct span name);
/* The part of a word that is secret because of the option before it. */
struct span secret_find_announced(struct mask *mask, const char *word);
