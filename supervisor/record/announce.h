/* Starts, actions and verdicts for journald, which keeps them out of the job's reach. */
#pragma once

#include "halter/record.h"

struct announcer {
    bool started;
    uint64_t actions;
    uint64_t skipped; /* since the last that was sent */
    uint64_t next_usec;
};

/* Whether this host has a journald. Without one, the others do nothing and succeed. */
bool announce_is_heard(void);

/* These never wait, but for the last, which waits a second at most. */
int announce_start(struct announcer *announcer, const json_t *summary);
int announce_action(struct announcer *announcer, const char *id, const struct event *action);
int announce_verdict(const json_t *summary);
