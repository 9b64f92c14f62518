/* Text in columns. Widths are those of the locale, which the caller has set. */
#pragma once

#include "util/buffer.h"

/* Appends the text, escaped, and cut to `width` columns. Returns how many it fills. */
int cell_add_cut(struct buffer *out, const char *text, int width);
/* The same, padded to exactly that width. A negative width aligns it to the right. */
void cell_add(struct buffer *out, const char *text, int width);

/* Of standard output; very many if it is not a terminal. */
int terminal_columns(void);
