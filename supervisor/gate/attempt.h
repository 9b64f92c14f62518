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
 * Gives -EPERM if the caller is not ours to read, and else the error that the kernel would give
 * it. The actor is set in every case in which the process is still there.
 */
int attempt_read(struct attempt *attempt, const struct seccomp_notif *call);
void attempt_free(struct attempt *attempt);
