/*
 * Reading a job's processes, but for those that have not run since they were last read. A CPU clock
 * costs a twentieth of what /proc does, and next to nothing changes in a process that does not run.
 */
#pragma once

#include "sample/reading.h"
#include "util/clock.h"

/* The clock of a running process, and a cgroup's, move only at scheduler ticks, of up to 10 ms. */
#define TICK_MAX_USEC (10 * USEC_PER_MSEC)
#define STILL_AFTER_USEC (25 * USEC_PER_MSEC)
/* Others can change its RSS, as reclaim does. */
#define STILL_MAX_USEC (5 * USEC_PER_SEC)

struct survey {
    const struct pids *pids;
    bool carried; /* they are from the last survey, and one may have passed to a stranger since */
    unsigned extras;
    uint64_t time_usec;
    uint64_t weighty_bytes; /* a decision may rest on a larger process, so it is always read */
};

/* Those that are taken over from `before` are `still`, in both lists. */
int survey_take(struct reader *reader, const struct survey *survey, struct readings *before,
                struct readings *after);

/* The CPU time that they have used since they were read; UNMEASURED if one is gone. */
uint64_t survey_work_nsec(const struct readings *readings, bool trusts_alarms);
/* Whether its clock stood still between its last two readings. */
bool survey_is_at_rest(const struct reading *reading);
