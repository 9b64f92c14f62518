/* A job's id: short enough to fit, after the prefix, in its supervisor's process name. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define SUPERVISOR_COMM_PREFIX "halter:"
#define JOB_ID_LENGTH 8
#define JOB_ID_SIZE (JOB_ID_LENGTH + 1)
/* Digits and letters, less those that are easily misread. */
#define JOB_ID_ALPHABET "0123456789abcdefghjkmnpqrstvwxyz"

/* Whether the text starts with an id. The caller checks what follows it. */
static inline bool job_id_starts(const char *text)
{
    return strspn(text, JOB_ID_ALPHABET) >= JOB_ID_LENGTH;
}

/* The id in a supervisor's process name, or NULL for any other name. */
static inline const char *job_id_of_supervisor(const char *comm)
{
    size_t length = strlen(SUPERVISOR_COMM_PREFIX);

    return strncmp(comm, SUPERVISOR_COMM_PREFIX, length) == 0 && job_id_starts(comm + length)
               ? comm + length
               : NULL;
}
