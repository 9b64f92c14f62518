/* Tool calls, for the parts of a job and for `halter gate`. */
#pragma once

#include "job/job.h"
#include "tool/call.h"

/* gate_address.c. `outer_id` is "" if no job is in sight, as from a sandbox. */
bool gate_has_outer(const char *outer_id);
int gate_connect_outer(const struct store *store, const char *outer_id);
int gate_listen_inside(const char *id);

/* What `halter gate` was asked. */
struct plea {
    struct options *options;
    const char *job; /* as with --job, or NULL */
    struct buffer request;
};

/*
 * plea.c. Has the call judged by the options' rules, by a job, or by both. Returns 0 only if it is
 * allowed; the error is the reason otherwise.
 */
int plea_decide(struct plea *plea, struct error *error);

/* One of its judges: the rules of a gate that has no job, with their windows and their record. */
struct lone_case {
    struct options *options;
    const struct rule_context *context;
    const struct tool_call *call; /* NULL if there was none to be made out */
    const char *refusal;          /* which has been decided elsewhere, or NULL */
    bool tentative;               /* a call that passes is neither counted nor recorded */
};

int lone_decide(const struct lone_case *matter, struct error *error);
