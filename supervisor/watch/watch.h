/* Adopting every process that a folder of policies describes. */
#pragma once

#include "watch/policies.h"

/* Tells of a process that is taken, or in a dry run would be; `job` is NULL then. */
typedef void (*watch_reporter)(void *userdata, const struct candidate *candidate,
                               const char *policy, const char *job);

struct watch_request {
    const char *folder;
    watch_reporter report;
    void *userdata;
};

/* Until SIGTERM or SIGINT. The jobs that it has started go on. */
int watch_run(const struct watch_request *request, struct error *error);
/* Reports what a watch would take if it started now, and touches nothing. */
int watch_rehearse(const struct watch_request *request, struct error *error);
