/* A job on show: its record, and how it stood at the playhead. */
#pragma once

#include "halter/timeline.h"

#define SPARK_POINTS 32

/* Where in time the dashboard is. All jobs share it, so it is on the wall clock. */
struct position {
    bool present;
    uint64_t wall_usec;
    /* After a step to an event: the job's key, and the event. */
    uint64_t key, seq;
};

struct job {
    struct timeline *timeline;
    json_t *summary;
    uint64_t key;
    char *command;
    uint64_t started_usec; /* on the wall clock */
    uint64_t origin_usec;  /* the same on the monotonic clock; UNMEASURED if it is not known */
    struct moment end;     /* so far */
    bool finished;
    uint64_t leaves_usec; /* when it leaves the list, once it has finished */
    bool pinned;          /* the user asked for it by name, so it stays */
    bool unread;          /* the record may have more */
    struct error trouble;

    struct position shown;
    bool sought; /* what follows is of that position */
    struct moment at;
    bool unborn, over;
    struct reading reading;
    uint64_t event_rate;
    struct past_action last_action;
    struct series recent;
};

/* Takes over the record, even if it fails. */
int job_open(struct job **job, struct record *record, struct error *error);
void job_close(struct job *job);
uint64_t job_key(const char *id);

/* Returns whether there is more to do. */
bool job_work(struct job *job, const struct position *position, uint64_t deadline_usec);
bool job_is_current(const struct job *job, const struct position *position);

const char *job_id(const struct job *job);
const char *job_name(const struct job *job);
/* Why its record could not be read; "" if it could. */
const char *job_trouble(const struct job *job);

/* Whether events are missing anywhere in the record. */
bool job_has_gaps(const struct job *job);
/* The first way in which it is held less well than was asked; NULL if there is none. */
const char *job_weakening(const struct job *job);

/* These are as of the playhead. */
const char *job_status(const struct job *job);
const json_t *job_limits(const struct job *job);
/* The first thing that the use would meet: a limit, or a rule's threshold. */
uint64_t job_cpu_bound(const struct job *job);
uint64_t job_rss_bound(const struct job *job);
uint64_t job_time_left_usec(const struct job *job);
