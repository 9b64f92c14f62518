/*
 * Globs: `*`, `**`, `?`, `[a-z]`, `{a,b}`, and a backslash to take the next character as it is.
 * Matching never takes more than a time proportional to the product of the lengths and the
 * length of a path component.
 */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

enum glob_kind {
    GLOB_TEXT, /* `*` matches anything */
    GLOB_PATH, /* `*` stops at '/' and `**` does not; as a whole component it may match none */
};

struct glob {
    enum glob_kind kind;
    struct strings choices; /* with the braces multiplied out */
};

#define cleanup_glob CLEANUP(glob_free)

int glob_compile(struct glob *glob, const char *pattern, enum glob_kind kind, struct error *error);
bool glob_match(const struct glob *glob, const char *text);
void glob_free(struct glob *glob);

/* Matches one of a glob's choices. */
bool glob_match_choice(const char *choice, enum glob_kind kind, const char *text);
