/* All that a guest is told of its job. */
#pragma once

#include "job/plan.h"

struct briefing {
    char id[JOB_ID_SIZE];
    char host_name[HOST_NAME_MAX + 1];
    struct options options;
    struct strings command, environment;
    struct layout layout;
    bool lines_apart; /* halter's own lines are not to go where the job's errors do */
    /* The guest's init adds these. */
    int uplink_fd;
    int error_fd; /* the job's standard error, if that is not halter's; else -1 */
};

int briefing_encode(const struct plan *plan, struct buffer *out);
/* It is kept for as long as the guest lives, and so never freed. */
int briefing_decode(const char *text, size_t length, struct briefing *briefing,
                    struct error *error);
