/* Paths as a process with another root sees them, such as a container's. */
#pragma once

#include <limits.h>

#include "util/buffer.h"

/* `root` is a link of /proc to that folder, or NULL for our own. These are open and realpath. */
int file_open_under(const char *root, const char *path, int flags);
bool file_real_under(const char *root, const char *path, char real[PATH_MAX]);
/* Writes an absolute path with its symlinks followed, for as far as it exists. */
void file_resolve_under(const char *root, const char *path, struct buffer *out);
/* The path that a link of /proc gave us, as that process would name it. */
const char *path_under(const char *root, const char *path);
