/* The state of a simulation, for the files that play a record and judge it. */
#pragma once

#include "policy/engine.h"
#include "policy/reach.h"
#include "record/intern.h"
#include "record/revive.h"
#include "review/simulate.h"

struct simulation {
    const json_t *job;
    const struct options *options;
    struct simulation_report *report;
    struct engine *engine;
    struct reach reach;
    struct reviver reviver;
    const struct stored_event *event; /* at hand, or NULL */
    struct intern_table fates;        /* by pid; 0 is the job */
    struct intern_table fired;        /* by rule and pid */
    bool limits_hit[LIMIT_COUNT];
    bool sampled[2], measured[2][SUBJECT_EXEC]; /* of the job, and of its processes */
    bool ended;
    int failure;
    struct error *error;
};

/* simulation.c: what would have been done so far. The first takes the result of an allocation. */
void simulation_check(struct simulation *simulation, int code);
void simulation_decide(struct simulation *simulation, struct outcome outcome, const char *format,
                       ...) PRINTF_LIKE(3);
void simulation_doubt(struct simulation *simulation, const struct rule *rule, const char *format,
                      ...) PRINTF_LIKE(3);
/* Returns whether that is the first time that the rule has fired for the process or the job. */
bool simulation_note_firing(struct simulation *simulation, const struct rule *rule, pid_t pid);

/* A kill takes a process's descendants, and what they did later would never have happened. */
bool simulation_is_dead(struct simulation *simulation, pid_t pid, pid_t ppid);
void simulation_kill(struct simulation *simulation, pid_t pid);
/* Its pid is free for another from here on. */
void simulation_forget(struct simulation *simulation, pid_t pid);

/* simulate_events.c: the event at hand. The first is the engine's handler. */
void events_take_firing(void *simulation, const struct firing *firing);
void events_judge(struct simulation *simulation);
void events_judge_call(struct simulation *simulation, struct tool_place *place);
void events_take_gap(struct simulation *simulation);
void events_doubt_rules(struct simulation *simulation, bool execs_too, const char *why);

static inline bool simulation_has_own_network(const struct simulation *simulation)
{
    return simulation->options->isolation != ISOLATION_NONE && simulation->options->net == NET_NONE;
}

/* simulate_usage.c: samples and peaks. */
void usage_judge_time(struct simulation *simulation, uint64_t time_usec);
void usage_judge_sample(struct simulation *simulation, const struct sample *sample);
void usage_judge_exit(struct simulation *simulation, const struct stored_event *exit);
/* Judges the totals, and says what the record could not show. */
void usage_judge_end(struct simulation *simulation);
