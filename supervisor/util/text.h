/* Strings, and the safe forms of text that comes from a job. */
#pragma once

#include <string.h>

#include "util/buffer.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* In place, and of ASCII only. */
void text_lower(char *text);

/* These write into a fixed array, and return false if the text had to be cut. */
bool text_format(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3);
bool text_append(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* A whole decimal number and nothing else. */
int text_to_number(const char *text, uint64_t *number);
/* The same, if it can be the id of a process; and of a user or a group. */
bool text_to_pid(const char *text, pid_t *pid);
bool text_to_id(const char *text, uint32_t *id);
/* The number on the line that starts with `key` and a space, colon or tab. */
int field_find(const char *text, const char *key, uint64_t *number);
/* Whether `word` is one of the items of a list separated by spaces, commas or newlines. */
bool word_listed(const char *list, const char *word);

/*
 * Appends bytes as valid UTF-8. A byte that is not part of a valid sequence becomes the
 * private-use character U+EF00 + byte. So does each byte of a real U+EF80..U+EFFF, which makes
 * the mapping reversible.
 */
void text_encode(struct buffer *out, const char *bytes, size_t length);
/* Appends the bytes that text_encode made `text` from. */
void text_decode(struct buffer *out, const char *text, size_t length);

enum escape_mode {
    ESCAPE_ALL_CONTROLS,
    ESCAPE_KEEP_LINES, /* newline and tab pass */
};

/* Appends text, raw or encoded, with whatever a terminal would act on spelled out: \x1b. */
void text_escape(struct buffer *out, const char *text, size_t length, enum escape_mode mode);
/* Whether that would leave it as it is. */
bool text_is_printable(const char *text);
/* Formats a line and appends it with every control spelled out. */
void text_escape_vprintf(struct buffer *out, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* Cuts the text to at most so many bytes, between two characters. */
void text_shorten(struct buffer *text, size_t most);
/* Appends one escaped word, in single quotes if a shell would need them. */
void text_quote(struct buffer *out, const char *word);
