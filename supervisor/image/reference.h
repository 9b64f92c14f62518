/* What --image names. */
#pragma once

#include "image/image.h"

struct reference {
    char source[PATH_MAX + 64]; /* as skopeo takes it */
    size_t name_length;         /* of a registry's `source` without tag and digest; else 0 */
    char hex[HEX_SIZE];         /* the digest that it gives, or "" */
    bool on_loopback;
    char file[PATH_MAX]; /* of a local image: what changes when the image does */
};

/* Touches no file. */
int reference_parse(struct reference *reference, const char *text, struct error *error);
bool hex_is_digest(const char *text);
