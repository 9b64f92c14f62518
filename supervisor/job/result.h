/* A job's result: what it is made from, its JSON form, and its delivery. */
#pragma once

#include "job/plan.h"
#include "record/writer.h"

enum verdict {
    VERDICT_NONE,
    VERDICT_OK,
    VERDICT_FAILED,
    VERDICT_SIGNALED,
    VERDICT_TIMEOUT,
    VERDICT_MEMORY,
    VERDICT_CPU_TIME,
    VERDICT_RULE,
    VERDICT_KILLED,
    VERDICT_ERROR,
    VERDICT_LOST,
    VERDICT_DETACHED,
};

/* Quantities are UNMEASURED until they are measured. */
struct result {
    bool finished;
    bool frozen;
    enum verdict verdict;
    struct error reason;
    int error_status; /* the exit status of VERDICT_ERROR */
    bool command_ended;
    bool status_unknown; /* an adopted process ended, and nothing told us how */
    int wait_status;

    bool recorded;
    bool logs_truncated;
    pid_t pid;
    uint64_t started_wall_usec;
    uint64_t wall_usec;
    uint64_t cpu_usec;
    uint64_t peak_memory_bytes;
    uint64_t peak_rss_bytes;
    uint64_t peak_threads;
    uint64_t oom_kills;
    struct sample latest; /* without its processes */
    bool sampled;

    uint64_t event_counts[EVENT_KIND_COUNT];
    uint64_t lost_events;
    json_t *calls;            /* of tools, which have no answer and so no event yet; may be NULL */
    struct overflow overflow; /* the counts above take no account of it */
    const char *cgroup_kind;
    bool traced;
    bool traced_by_seccomp;
    bool sandboxed;
    int landlock; /* its ABI, or 0 */
    struct strings degraded;
};

void result_init(struct result *result);
/* Gives the verdict, unless there is one already. Returns whether it did. */
bool result_decide(struct result *result, enum verdict verdict, const char *format, ...)
    PRINTF_LIKE(3);
int result_exit_status(const struct result *result);
json_t *result_json(const struct plan *plan, const struct result *result);
/* For a command that never ran, or of which nothing is known. */
json_t *result_json_bare(const struct plan *plan, enum verdict verdict, const char *reason);
json_t *result_command_json(const struct plan *plan);
/* The text as it may be stored or passed on: with its credentials masked, unless they are kept. */
const char *result_mask(const struct plan *plan, const char *text, struct buffer *masked);

/* Opens --result ahead, so that a path that cannot be written stops the job from starting. */
int result_open_file(struct plan *plan, struct error *error);
/* Writes --result and, for --json, prints the result with `output`'s keys added. */
int result_deliver(const struct plan *plan, json_t *summary, json_t *output);
/* Delivers the result of a job whose supervisor has died, and returns its exit status. */
int result_deliver_lost(const struct plan *plan);
/* Reports a job that did not start, and returns the exit status. */
int result_deliver_error(const struct plan *plan, const struct error *error);
