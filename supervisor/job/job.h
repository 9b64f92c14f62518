/* Running a job: all that the command line needs of this folder. */
#pragma once

#include "halter/record.h"
#include "job/adoption/target.h"

#define EXIT_TIMEOUT 124
#define EXIT_ERROR 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_KILLED 137

/* Marks the entries of `enforced.degraded` that say what an adoption could not put back. */
#define RELEASE_REMARK_PREFIX "detach: "

/* A command to start, or a target to adopt. */
struct launch {
    struct options *options;
    char **command; /* ends with NULL */
    const struct target *target;
    bool detach;
    struct briefing *briefing; /* NULL outside a machine */
    bool serves_mcp;           /* the command is an MCP server, and our caller its client */
};

/* Returns the exit status, with any failure already reported. */
int job_run(const struct launch *launch);

/* Reports a job that cannot be started, as job_run would: a message, and a result if asked for. */
int job_refuse(const struct launch *launch, const struct error *error);

/*
 * Runs the command in the live job that has this record and id, and returns the exit status.
 * A grace of UNLIMITED stands for the job's. With a `refusal` it only reports that, as above.
 */
int job_exec(const struct launch *launch, const char *record_path, const char *id,
             const struct error *refusal);

/* Cleans up after every job of the store whose supervisor and keeper have both died. */
void jobs_recover(const struct store *store);

/* Finds the job that the caller is running in. */
bool job_find_outer(char id[JOB_ID_SIZE]);
/* The same for any process. It uses the two below. */
bool job_find_holder(pid_t pid, char id[JOB_ID_SIZE]);
/* Finds a job that this process supervises, or that holds it or an ancestor by descent. */
bool job_find_above(pid_t pid, char id[JOB_ID_SIZE]);
/* Finds a job that holds one of the cgroups in the text of a /proc/PID/cgroup. */
bool job_find_by_cgroup(const char *membership, char id[JOB_ID_SIZE]);
