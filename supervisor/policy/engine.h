/* Decides when rules fire. It is a pure function of the samples that it is given. */
#pragma once

#include "halter/sample.h"
#include "policy/rule.h"

struct engine;

struct firing {
    const struct rule *rule;
    uint64_t value; /* what was measured */
};

typedef void (*firing_handler)(void *userdata, const struct firing *firing);

struct engine *engine_new(const struct rules *rules, firing_handler handler, void *userdata);
void engine_free(struct engine *engine);

void engine_sample(struct engine *engine, const struct sample *sample);
