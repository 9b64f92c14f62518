/*
 * A signal once a process runs again, from a timer on its CPU clock. That takes no cgroup and no
 * privilege. The kernel looks at such a timer when a tick finds the process running.
 */
#pragma once

#include <sys/signalfd.h>
#include <time.h>

#include "sample/reading.h"

struct alarm {
    pid_t pid;
    uint64_t cpu_nsec; /* it goes off beyond this */
    timer_t timer;
};

struct alarms {
    struct alarm *items;
    size_t count;
    size_t capacity;
};

/*
 * Leaves one on each process that is at rest, and marks those as `alarmed`. Returns whether that is
 * all of them. The caller has every signal blocked.
 */
bool alarms_update(struct alarms *alarms, struct readings *readings);
void alarms_clear(struct alarms *alarms, struct readings *readings);
bool alarms_sent(const struct signalfd_siginfo *info);
