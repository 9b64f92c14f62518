/* Growing memory: a byte buffer, any array, and a list of strings. */
#pragma once

#include <stdarg.h>

#include "util/base.h"

/*
 * `data` is NUL-terminated once anything was added. A failed allocation sets `failed` and makes
 * later additions do nothing, so a caller that builds text checks once, at the end.
 */
struct buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

#define cleanup_buffer CLEANUP(buffer_free)

/* Makes room for `extra` more bytes and returns where they go, or NULL. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_add(struct buffer *buffer, const void *data, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void buffer_truncate(struct buffer *buffer, size_t length);
/* Empties the buffer, keeps its memory and forgets a failure. */
void buffer_clear(struct buffer *buffer);
/* The contents; "" for an empty buffer. */
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Grows the array that `items` points to until it holds `wanted` elements. */
int array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* Owns copies of its strings. `items` ends with NULL once anything was added. */
struct strings {
    char **items;
    size_t count;
    size_t capacity;
};

#define cleanup_strings CLEANUP(strings_free)

int strings_add(struct strings *list, const char *text);
/* Unless the list has it already. */
int strings_add_once(struct strings *list, const char *text);
int strings_add_all(struct strings *list, const struct strings *more);
bool strings_contain(const struct strings *list, const char *text);
void strings_remove(struct strings *list, size_t position);
void strings_free(struct strings *list);
