/* Other programs that some features need, and that halter runs without. */
#pragma once

#include <limits.h>

#include "util/error.h"

/* Looks on PATH and then in the usual places. The remedy names a Debian package of the same name.
 */
int tool_find(const char *name, char path[PATH_MAX], struct error *error);
