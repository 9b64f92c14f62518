/* Finding a tracer, and starting one if root has none. */
#pragma once

#include "util/error.h"

/* The socket that the host's tracer listens on. */
const char *tracer_address(void);

/*
 * Returns a connection, or an error that says how to get tracing. A tracer that this starts is
 * no child of the caller, which must not be a subreaper. `outer_job` is the job that the caller
 * runs in, or "".
 */
int tracer_connect(const char *outer_job, struct error *error);
/* Neither starts one nor waits. */
int tracer_reach(const char *outer_job);
/* Starts one, unless there is one, as the caller's sibling: the caller may be a subreaper. */
void tracer_start(const char *outer_job);
