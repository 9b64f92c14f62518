/* A policy that fits the runs that it has been shown. */
#pragma once

#include "halter/limits.h"
#include "review/fence.h"

struct lesson {
    uint64_t peaks[LIMIT_COUNT]; /* 0 for a limit that is not learned */
    struct strings programs;     /* patterns for allow-exec */
    struct strings tools;        /* and for allow-tool */
    struct strings runs, caveats;
    bool untraced;
    bool fenced; /* the caller wants a sandbox proposed */
    struct fence fence;
    bool measured; /* one of the runs had processes */
};

#define cleanup_lesson CLEANUP(lesson_free)

int lesson_add(struct lesson *lesson, struct record *record, const json_t *job,
               struct error *error);
/* Once every run has been added. */
int lesson_settle(struct lesson *lesson);
/* Each sorts the programs. The object has the form that `halter policy --json` prints. */
void lesson_write(struct lesson *lesson, struct buffer *out);
json_t *lesson_json(struct lesson *lesson);
void lesson_free(struct lesson *lesson);
