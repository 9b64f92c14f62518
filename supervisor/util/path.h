/* Paths as text; nothing here touches the file system. */
#pragma once

#include "util/buffer.h"

/*
 * Appends the components of `name` to the absolute path in `path`, dropping "." and empty ones
 * and folding "..". An empty buffer stands for the root, and the result is never empty.
 */
void path_extend(struct buffer *path, const char *name, size_t length);

/* What follows `directory` in `path` ("" or "/..."), or NULL if the path is not within it. */
const char *path_within(const char *path, const char *directory);

const char *path_base(const char *path);
