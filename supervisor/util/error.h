/*
 * A failure travels up as a negative errno, with a sentence for the user beside it. A remedy
 * follows the cause after a semicolon, which is where `halter doctor` parts them.
 */
#pragma once

#include "util/base.h"

struct error {
    char text[1024];
};

void error_format(struct error *error, int describe, const char *format, ...) PRINTF_LIKE(3);
void error_prepend(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* These are macros so that the analyser sees the code that they evaluate to. */

/* Sets the sentence and evaluates to `code`. */
#define error_set(error, code, ...) (error_format(error, 0, __VA_ARGS__), (code))

/* Like error_set, and ends the sentence with the description of `code`. */
#define error_system(error, code, ...)                \
    ({                                                \
        int error_code = (code);                      \
        error_format(error, error_code, __VA_ARGS__); \
        error_code;                                   \
    })

#define error_errno(error, ...) error_system(error, negative_errno(), __VA_ARGS__)
#define error_memory(error) error_set(error, -ENOMEM, "out of memory")

/* Puts context in front of the sentence and evaluates to `code`. */
#define error_wrap(error, code, ...) (error_prepend(error, __VA_ARGS__), (code))
