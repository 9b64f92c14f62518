/* Masking the credentials that stand in plain sight on command lines. */
#pragma once

#include "util/buffer.h"

#define MASK "***"

/* What the earlier words of a command line say about the next. It starts all zero. */
struct mask {
    const struct secret_option *tool; /* the latest program named that has such an option */
    const char *previous;
    bool cut; /* the next word may lack its end */
    bool changed;
};

/* Appends the next word, masked. `word` must last until the call for the word after it. */
void mask_word(struct mask *mask, const char *word, struct buffer *out);
/* The same for words that each end with NUL. Returns whether anything was masked. */
bool mask_arguments(const char *arguments, size_t length, bool cut, struct buffer *out);
/* For a sentence or a script, in which command lines are quoted as in a shell. */
void mask_text(const char *text, struct buffer *out);
/* Whether what goes by this name, as an option, a variable or a key, is a credential. */
bool mask_is_secret_name(const char *name);
/* For an argument that was taken for a file's name. `out` has it only if this returns true. */
bool mask_path(const char *path, struct buffer *out);
