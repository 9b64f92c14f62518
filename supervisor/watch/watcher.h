/* The state of a running watch. */
#pragma once

#include "util/loop.h"
#include "watch/census.h"
#include "watch/watch.h"

/* Each is a process, and soon a supervisor; the rest wait their turn. */
#define HANDOVERS_MAX 16

/* An adoption in progress, by a child that does what `halter attach -d` would. */
struct handover {
    struct watcher *watcher;
    sd_event_source *source; /* NULL while the place is free */
    int id_fd;
    struct candidate candidate;
    char *policy;
};

struct watcher {
    const struct watch_request *request;
    struct policies policies;
    struct census census;
    sd_event *loop;
    sd_event_source *scan_timer;
    sd_event_source *exec_source; /* NULL if there are no exec events */
    sd_event_source *rest_timer;
    sd_event_source *tracer_source;
    struct pids waiting; /* to be looked at again when a handover ends */
    struct handover handovers[HANDOVERS_MAX];
};

/* Starts to adopt those of the processes that a policy describes. */
void handover_consider(struct watcher *watcher, const struct pids *pids);
void handovers_free(struct watcher *watcher);
