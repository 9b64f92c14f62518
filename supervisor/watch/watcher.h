/* The state of a running watch. */
#pragma once

#include "util/loop.h"
#include "watch/census.h"
#include "watch/watch.h"

/* Each is a process, and soon a supervisor; the rest wait their turn. */
#define HANDOVERS_MAX 16
/* With no events, this leaves an adoption most of its 100 ms. */
#define SCAN_USEC (25 * USEC_PER_MSEC)

/* An adoption in progress, by a child that does what `halter attach -d` would. */
struct handover {
    struct watcher *watcher;
    struct loop_source *source; /* NULL while the place is free */
    int id_fd;
    struct candidate candidate;
    char *policy;
};

struct watcher {
    const struct watch_request *request;
    struct policies policies;
    struct census census;
    struct loop *loop;
    struct loop_source *scan_timer;
    struct loop_source *exec_source; /* NULL if there are no exec events */
    struct loop_source *rest_timer;
    struct loop_source *tracer_source;
    struct loop_source *watchdog_timer;
    uint64_t watchdog_usec;
    uint64_t inspection_due_usec;
    struct pids waiting; /* to be looked at again when a handover ends */
    struct handover handovers[HANDOVERS_MAX];
};

/* Starts to adopt those of the processes that a policy describes. */
void handover_consider(struct watcher *watcher, const struct pids *pids);
/* Adds the processes of jobs that have lost their supervisor, and so are to be adopted again. */
void handover_find_lost(struct watcher *watcher, struct pids *pids);
void handovers_free(struct watcher *watcher);
