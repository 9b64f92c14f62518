/* A kernel or a module that is compressed, which the host's own xz and its kin unpack. */
#pragma once

#include "util/buffer.h"
#include "util/units.h"

/* Debian's kernel unpacks to an eighth of this. */
#define UNPACKED_MAX_BYTES (512 * MIB)

/* The program for what starts with these bytes, or NULL. */
const char *packed_find_tool(const char *bytes, size_t length);
int packed_unpack(const char *tool, const char *bytes, size_t length, struct buffer *out);
