/*
 * Decides when rules fire. It is a pure function of the events and samples that it is given: it
 * has no clock and makes no system call, so a record can be run through it as well as a live job.
 */
#pragma once

#include "halter/sample.h"
#include "policy/rule.h"

struct engine;

struct firing {
    const struct rule *rule;
    bool lifts; /* the rule's throttle ends */
    uint64_t time_usec;
    struct actor actor;        /* who it is about; all zero for a metric of the whole job */
    uint64_t value;            /* of a metric */
    const struct event *event; /* NULL for a metric or a lift */
};

/* A handler must not call back into the engine. */
typedef void (*firing_handler)(void *userdata, const struct firing *firing);

struct engine *engine_new(const struct rules *rules, firing_handler handler, void *userdata);
/* Takes in the rules that were added since. They must have been resolved. */
int engine_update(struct engine *engine);
void engine_free(struct engine *engine);

/* These apply every rule but `deny`. They fail only for want of memory. */
int engine_event(struct engine *engine, const struct event *event);
int engine_sample(struct engine *engine, const struct sample *sample);

/* Whether something is above a threshold, or throttled: then time alone can make a rule act. */
bool engine_is_waiting(const struct engine *engine);

/* Sets *rule to what denies an exec, a connect or a tool call that is about to happen, or to NULL.
 */
int engine_judge(struct engine *engine, const struct event *event, const struct rule **rule);
/* The same for a tool call that may yet be denied elsewhere: it uses up no rate. */
int engine_foresee(struct engine *engine, const struct event *event, const struct rule **rule);
/* The whole job's window for a rule with `over`; NULL for any other, or for want of memory. */
struct window *engine_window(struct engine *engine, const struct rule *rule, uint64_t time_usec);

/* How near a rule is to firing. */
struct gauge {
    uint64_t value;     /* of the metric, or the matches in the window */
    pid_t pid;          /* for a `process` rule, the process that is nearest; else 0 */
    uint64_t held_usec; /* how much of the rule's `for` has passed */
};

/*
 * As of the sample that the engine was given last. The value is UNMEASURED for an event rule
 * without `over`, which is never near.
 */
struct gauge engine_gauge(const struct engine *engine, const struct rule *rule,
                          const struct sample *sample);

/* After a thaw, what led to the freeze no longer counts. */
void engine_thawed(struct engine *engine);
