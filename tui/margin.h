/* How near a job is to each of its limits and rules, as of the playhead. */
#pragma once

#include "job.h"

struct margin {
    const char *name; /* as actions call it: "memory", or a rule's text */
    bool is_limit;
    bool stops;            /* else it only slows the job down, or warns */
    bool omitted;          /* the sample kept only nearer ones */
    uint64_t value, bound; /* UNMEASURED if there is nothing to measure */
    struct unit_text (*format)(uint64_t);
    uint64_t pid; /* of the nearest process; 0 for the whole job */
    uint64_t held_usec, for_usec;
};

/* The limits, then the rules, then --allow-exec and --allow-tool. */
size_t margin_count(const struct job *job);
struct margin margin_at(const struct job *job, size_t index);
/* Of those that would stop the job or a process. Its name is NULL if none is measured. */
struct margin margin_nearest(const struct job *job);
/* As the user would write it. */
void margin_describe(const struct job *job, const struct margin *margin, struct buffer *out);
