/* A job's processes, with who started whom: from the trace or, without one, from the samples. */
#pragma once

#include "halter/record.h"
#include "record/intern.h"

/* Members and programs are numbered from 1, and 0 is none. */
struct member {
    struct actor actor; /* with the parent that started it */
    uint32_t parent, first_child, last_child, next_sibling;
    uint32_t first_program, last_program;
    int exit_code, signal; /* -1 if it has none */
    uint64_t ended_usec;   /* these are UNMEASURED if the record does not say */
    uint64_t cpu_usec;
    uint64_t peak_rss_bytes;
    bool measured_at_exit; /* else those two are from the samples */
};

/* An exec that succeeded or was denied. */
struct program {
    uint64_t seq;
    uint64_t time_usec;
    uint32_t next;
};

struct family {
    struct record *record;
    uint64_t started_wall_usec;
    uint64_t end_usec;      /* how far the job has got */
    struct member *members; /* the first stands for halter, the parent of those that have none */
    size_t count, capacity;
    struct program *programs;
    size_t program_count, program_capacity;
    struct intern_table births, pids;
};

#define cleanup_family CLEANUP(family_free)

int family_load(struct family *family, struct record *record, const json_t *job,
                struct error *error);
void family_free(struct family *family);

/* The member that had the actor's pid at that time. */
uint32_t family_find(const struct family *family, const struct actor *actor, uint64_t time_usec);
/* Walks depth first, from 0 and back to it. *depth starts as 0, and is 1 for the command. */
uint32_t family_next(const struct family *family, uint32_t member, size_t *depth);
/* Until it ended or, if that is not known, until the job's end. */
uint64_t family_lifetime_usec(const struct family *family, uint32_t member);

/*
 * The member as an object of docs/review.md, with the programs that it had run by `until_usec`.
 * One that has run none has its parent's code, and no `argv`.
 */
int family_describe(const struct family *family, uint32_t member, uint64_t until_usec,
                    json_t **process, struct error *error);
/* Appends that object's command line, quoted and escaped; and how it ended. */
void process_add_command(const json_t *process, struct buffer *out);
struct unit_text process_ending(const json_t *process);
