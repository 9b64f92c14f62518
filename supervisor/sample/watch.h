/* What decisions rest on. Near these the sampler looks more often, and more exactly. */
#pragma once

#include "halter/sample.h"

struct threshold {
    enum {
        ON_JOB_RSS,
        ON_JOB_MEMORY,
        ON_PROCESS_RSS,
        ON_PROCESS_MEMORY
    } on;
    uint64_t bytes;
};

struct sampler_watch {
    struct threshold *thresholds;
    size_t threshold_count;
    uint64_t held_threshold; /* UINT64_MAX for none */
    unsigned extras;         /* enum reading_extras */
};

/* Both give UINT64_MAX if there is no threshold. */
uint64_t watch_lowest_bytes(const struct sampler_watch *watch);
/* How far the job is below the nearest. */
uint64_t watch_headroom_bytes(const struct sampler_watch *watch, const struct sample *sample);
