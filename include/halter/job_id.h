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
