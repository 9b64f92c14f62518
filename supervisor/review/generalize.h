/* Seeing through the parts of a path that change from run to run: pids and temporary names. */
#pragma once

#include "record/intern.h"
#include "util/buffer.h"

struct path_facts {
    const struct intern_table *pids; /* the job's; may be NULL */
    bool transient;                  /* the job made the file, and then removed or renamed it */
};

/* Appends a glob that matches the path, with `*` for each such part. */
void path_generalize(const char *path, const struct path_facts *facts, struct buffer *out);
