/* An exec that waits at the seccomp filter, read as the event that it would be. */
#pragma once

#include <linux/seccomp.h>

#include "halter/event.h"
#include "util/buffer.h"

struct attempt {
    struct event event; /* without its time */
    uint64_t start_ticks;
    struct buffer path, exe, script, arguments;
};

/*
 * Returns 1 for an exec to judge, 0 for one that the kernel will fail anyway, or a negative errno
 * if it cannot be read. The actor is set in every case in which the process is still there.
 */
int attempt_read(struct attempt *attempt, const struct seccomp_notif *call);
void attempt_free(struct attempt *attempt);
