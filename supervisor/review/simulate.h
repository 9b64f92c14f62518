/* Running a policy over a record, through the engine that judges live jobs. */
#pragma once

#include "halter/record.h"
#include "policy/engine.h"
#include "policy/options.h"
#include "record/intern.h"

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

/* For simulate_usage.c, which has what is judged from samples and peaks. */
struct simulation {
    const json_t *job;
    const struct options *options;
    struct simulation_report *report;
    struct engine *engine;
    const struct stored_event *event; /* at hand, or NULL */
    struct intern_table fates;        /* by pid; 0 is the job */
    struct intern_table fired;        /* by rule and pid */
    bool limits_hit[LIMIT_COUNT];
    bool sampled[2], measured[2][SUBJECT_EXEC]; /* of the job, and of its processes */
    bool ended;
    int failure;
    struct error *error;
};

void simulation_decide(struct simulation *simulation, struct outcome outcome, const char *format,
                       ...) PRINTF_LIKE(3);
void simulation_doubt(struct simulation *simulation, const struct rule *rule, const char *format,
                      ...) PRINTF_LIKE(3);
/* Returns whether that is the first time that the rule has fired for the process or the job. */
bool simulation_note_firing(struct simulation *simulation, const struct rule *rule, pid_t pid);

void usage_judge_time(struct simulation *simulation, uint64_t time_usec);
void usage_judge_sample(struct simulation *simulation, const struct sample *sample);
void usage_judge_exit(struct simulation *simulation, const struct stored_event *exit);
/* Judges the totals, and says what the record could not show. */
void usage_judge_end(struct simulation *simulation);
