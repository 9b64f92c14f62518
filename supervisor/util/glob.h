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
/* For short texts: beyond 255 bytes of pattern or text, case matters. */
bool glob_match_any_case(const struct glob *glob, const char *text);
void glob_free(struct glob *glob);

/* Matches one of a glob's choices. */
bool glob_match_choice(const char *choice, enum glob_kind kind, const char *text);
/* Appends the text that every match starts with, and returns the rest of the choice. */
const char *glob_literal_prefix(const char *choice, struct buffer *prefix);
/* Appends a choice that matches just this text. */
void glob_escape(struct buffer *out, const char *text);

/* A choice is made of stars and of pieces: a byte, an escaped byte, `?` or a set. */
enum glob_star {
    STAR_NAME, /* takes anything but '/' */
    STAR_ANYTHING,
    STAR_COMPONENTS, /* takes whole components, each with its '/' */
};

const char *glob_skip_star(const char *choice, const char *at, enum glob_kind kind,
                           enum glob_star *star);
const char *glob_skip_piece(const char *piece);
bool glob_piece_takes(const char *piece, enum glob_kind kind, unsigned char byte);
/* Whether it takes a whole character, and not just the byte that starts one. */
bool glob_piece_is_wild(const char *piece);
