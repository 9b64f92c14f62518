#include "policy/engine.h"

#include "util/clock.h"
#include "util/json.h"

struct breach {
    uint64_t since_usec; /* USEC_NEVER while the value is within the threshold */
    bool fired;
};

struct engine {
    const struct rules *rules;
    firing_handler handler;
    void *userdata;
    struct breach breaches[];
};

struct engine *engine_new(const struct rules *rules, firing_handler handler, void *userdata)
{
    struct engine *engine = malloc(sizeof(*engine) + rules->count * sizeof(struct breach));

    if (!engine)
        return NULL;
    *engine = (struct engine){rules, handler, userdata};
    for (size_t i = 0; i < rules->count; i++)
        engine->breaches[i] = (struct breach){.since_usec = USEC_NEVER};
    return engine;
}

void engine_free(struct engine *engine)
{
    free(engine);
}

void engine_sample(struct engine *engine, const struct sample *sample)
{
    for (size_t i = 0; i < engine->rules->count; i++) {
        const struct rule *rule = &engine->rules->items[i];
        struct breach *breach = &engine->breaches[i];
        uint64_t value = rule->metric == METRIC_CPU ? sample->cpu_rate : sample->rss_bytes;

        if (value == UNMEASURED || value <= rule->threshold) {
            *breach = (struct breach){.since_usec = USEC_NEVER};
            continue;
        }
        breach->since_usec = MIN(breach->since_usec, sample->time_usec);
        if (!breach->fired && sample->time_usec - breach->since_usec >= rule->for_usec) {
            breach->fired = true;
            engine->handler(engine->userdata, &(struct firing){rule, value});
        }
    }
}
