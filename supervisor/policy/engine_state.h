/* What the engine remembers, between events and between samples. */
#pragma once

#include "policy/engine.h"
#include "policy/rule_index.h"
#include "policy/window.h"

#define VIA_ENV_MAX 256

/* The job or a process, while it is above a rule's threshold or throttled for having been. */
struct breach {
    struct actor actor;
    uint64_t start_ticks;
    uint64_t since_usec; /* above the threshold or, once throttled, below it; USEC_NEVER if not */
    bool fired;
};

struct breaches {
    struct breach *items; /* by pid */
    size_t count;
    size_t capacity;
};

struct memory {
    struct breaches breaches;
    struct windows windows;
};

struct engine {
    const struct rules *rules;
    firing_handler handler;
    void *userdata;

    struct memory *memories; /* one for each rule */
    size_t count;
    size_t capacity;
    struct rule_index responses;
    struct rule_index denials;
    struct candidates candidates;
    struct breaches spare;
    /* The processes that are running `env` as an allowed script's interpreter. */
    struct actor via_env[VIA_ENV_MAX];
};
