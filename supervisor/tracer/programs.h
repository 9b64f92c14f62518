/*
 * Loading the eBPF programs, and attaching them. The verifier takes its time, so a program is
 * loaded only when the first job needs it.
 */
#pragma once

#include "util/error.h"

enum purpose {
    PURPOSE_TRACE,
    PURPOSE_ARRIVALS, /* following what enters a cgroup */
    PURPOSE_DENY_EXEC,
    PURPOSE_DENY_CONNECT,
};

/* The descriptors of what all the programs share. */
struct program_maps {
    int members, jobs, cgroups, rings, gates, headcounts;
};

struct programs;

/* Makes the maps, and loads the programs that every job needs. */
int programs_load(struct programs **programs, struct program_maps *maps, struct error *error);
/* Does nothing if they are attached already. PURPOSE_TRACE comes before the others. */
int programs_attach(struct programs *programs, enum purpose purpose, struct error *error);
/* Pins all that is attached, and lends what keeps it so if the tracer dies; -1 if nothing can. */
int programs_anchor(struct programs *programs);
void programs_detach_arrivals(struct programs *programs);
/* Takes all of them off their hooks. Returns whether any was attached. */
bool programs_detach(struct programs *programs);

/* The kernel skips a program that is already running on the CPU, as after a preemption in it. */
uint64_t programs_skipped_runs(const struct programs *programs);
