/*
 * The parts of a supervisor that only an adopted job has. Its processes are not the supervisor's
 * descendants, so they are found by their cgroup, by the trace and by descent from each other.
 * Its marker file is a ledger of all that was changed, and one routine undoes that, whether the job
 * is let go or the supervisor has died.
 */
#pragma once

#include "job/supervisor.h"

/* A process of the job whose parent is not. The job lives for as long as one of these does. */
struct elder {
    struct tree_member process;
    bool named; /* it stands for the command */
    int wait_status;
    struct loop_source *exit_source;
    struct loop_source *claim_source;
};

/* A fork that the trace has reported. */
struct birth {
    pid_t pid;
    uint64_t time_usec;
};

struct adoption {
    struct tree roster; /* the processes, as last listed */
    struct birth *births;
    size_t birth_count, birth_capacity;
    struct elder *elders;
    size_t elder_count, elder_capacity;
    size_t named_count; /* of those that live */
    bool doubt;         /* the elders may have changed */
    bool has_headless;  /* v2 lists a process where its first thread exited, and not here */
    uint64_t looked_usec, looked_cpu_usec;

    uint64_t start_ticks;

    struct loop_source *cgroup_claim;
    struct pids placeholders;
    bool has_noted_stop;
    uint64_t stopped_hash; /* of the processes that the ledger says others had stopped */
};

/* adoption.c: from a plan to a supervised job. */
int adoption_setup(struct supervisor *supervisor, struct error *error);
void adoption_take_signal(struct supervisor *supervisor, int signal);

/* intake.c: puts processes in the job's trace, cgroup and rlimits. */
int intake_all(struct supervisor *supervisor, struct error *error);
/* Puts their programs, files and sockets in the record, as found. */
void intake_record(struct supervisor *supervisor, const struct tree *processes, uint64_t time_usec);
/* For one that has come into the job's cgroup from outside. */
void intake_arrival(struct supervisor *supervisor, const struct tree_member *process);
int intake_change_rlimit(struct supervisor *supervisor, enum limit limit);

/* following.c: who is in the job, and whether anyone still is. */
int following_name(struct supervisor *supervisor, const struct tree_member *process,
                   struct error *error);
/* Brings the roster up to date. */
int following_list(struct supervisor *supervisor);
/* Judges the named processes that have ended. Returns whether the job has any process left. */
bool following_update(struct supervisor *supervisor);
void following_take_event(struct supervisor *supervisor, const struct event *event);
void following_take_crossing(struct supervisor *supervisor, const struct event *event,
                             bool entered);
/* Returns whether an orphan is in the job only if a sample has seen it while its parent lived. */
bool following_take_sample(struct supervisor *supervisor, const struct sample *sample);
void following_close(struct supervisor *supervisor);

/* placeholder.c */
pid_t placeholder_start(void *supervisor);
void placeholders_end(struct supervisor *supervisor);

/* release.c. The first lists a process in the ledger, so that it and its descendants are found. */
int release_note_process(struct supervisor *supervisor, const struct tree_member *process);
/* Before any process is stopped by a signal, with a fresh roster. */
void release_note_stop(struct supervisor *supervisor);
/* Takes that back once nothing is paused, so that a later stop by someone else is left alone. */
void release_note_rest(struct supervisor *supervisor);
/* Returns false if something is left for a later command to remove. */
bool release_job(struct supervisor *supervisor);
