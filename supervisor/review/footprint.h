/* The programs, files and destinations of one run, in a form that two runs can be compared in. */
#pragma once

#include "record/family.h"
#include "review/acts.h"

struct imprint {
    enum act act;
    bool failed;
    char *subject;
    char *pattern; /* with `*` for what changes from run to run, and `.` for the job's folder */
    uint64_t seq;
    bool unconfirmed; /* it may have failed all the same */
};

struct footprint {
    struct imprint *imprints; /* by act, and then by pattern */
    size_t count, capacity;
    struct intern_table keys;
};

int footprint_load(struct footprint *footprint, struct record *record, const json_t *job,
                   struct error *error);
/* Whether the run did the same, to the very same subject or to one of the same pattern. */
bool footprint_has(const struct footprint *footprint, const struct imprint *imprint);
void footprint_free(struct footprint *footprint);
