/* Scripts that are run without an exec of their own, as in `python3 x.py`. */
#pragma once

#include "halter/event.h"
#include "util/buffer.h"

/* The absolute path, in `out`, of the file that an exec hands to an interpreter; or NULL. */
const char *exec_handed_script(const struct event *exec, struct buffer *out);
