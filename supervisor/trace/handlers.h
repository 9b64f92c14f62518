/* What a trace tells its job, and what it asks of it. */
#pragma once

#include "halter/event.h"
#include "util/tree.h"

struct trace_handlers {
    void (*event)(void *userdata, const struct event *event);
    /* A process was moved to the cgroup at `event->path` in the numbered hierarchy. */
    void (*moved)(void *userdata, const struct event *event, unsigned hierarchy);
    /* A process has entered or left the cgroup of trace_client_add_cgroup, and so the job. */
    void (*crossed)(void *userdata, const struct event *event, bool entered);
    /* The kernel has denied this exec or connect, by the rule at `position` or a GATE_BY_... */
    void (*denied)(void *userdata, const struct event *event, unsigned position, bool held);
    /* The process has stopped to be told of a denial, and needs a SIGCONT. */
    void (*waiting)(void *userdata, const struct event *event);
    /* The deny rules are no longer applied. */
    void (*unguarded)(void *userdata, const char *cause);
    /* The events that were waiting have all been passed on. */
    void (*drained)(void *userdata);
    /* The answer to the oldest trace_client_add_soon. `refusal` is NULL if it is followed now. */
    void (*added)(void *userdata, const char *refusal);
    /*
     * Lists the job's processes for a new tracer, parents first. `glimpsed` takes the pids that are
     * known in another way, as a sign that the list may have missed one.
     */
    int (*list)(void *userdata, struct tree *processes, struct pids *glimpsed);
    /* Has tracer_start called by a process that is outside the job and its supervisor. */
    void (*start_tracer)(void *userdata);
    void *userdata;
};
