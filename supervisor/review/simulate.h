/* Running a policy over a record, through the engine that judges live jobs. */
#pragma once

#include "halter/record.h"
#include "policy/options.h"

/* Something that would have been done. */
struct outcome {
    enum action action;
    bool lifts;
    const char *rule; /* its text, or a limit's name */
    uint64_t time_usec;
    struct actor actor; /* all zero for the whole job */
    uint64_t seq;       /* of the event behind it, or UNMEASURED */
    const char *reason;
};

struct simulation_report {
    int (*take)(void *userdata, const struct outcome *outcome, struct error *error);
    void *userdata;
    bool stops;              /* something would have been denied, frozen or killed */
    struct strings unjudged; /* why the record cannot clear a rule that stops jobs */
    struct strings notes;    /* the same for the other rules and for limits, and lesser doubts */
};

/* Resolves the rules first. The report's two lists are the caller's to free. */
int simulate(struct record *record, const json_t *job, struct options *options,
             struct simulation_report *report, struct error *error);
