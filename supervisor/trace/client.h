/*
 * A supervisor's end of a trace: events in order, with a gap wherever any are missing. If the
 * tracer dies, the trace goes on with the next one.
 */
#pragma once

#include "halter/gate_table.h"
#include "trace/handlers.h"
#include "util/loop.h"

struct trace_client;

/*
 * Asks for the process to be traced, and does not wait. It takes over `tracer_fd`, from
 * tracer_connect, even if it fails. `outer_job` is as for that, and must last.
 */
int trace_client_begin(struct trace_client **client, int tracer_fd, int pidfd,
                       const char *outer_job, const struct trace_handlers *handlers,
                       struct error *error);
/* Once this succeeds, nothing that the process does is missed. Else the client is only to be
 * closed. */
int trace_client_await(struct trace_client *client, struct loop *loop, struct error *error);

/*
 * Follows one more running process. Returns 1, or 0 if it was followed already or will be when the
 * trace resumes.
 */
int trace_client_add(struct trace_client *client, int pidfd, struct error *error);
/* The same without waiting. Gives -ENOTCONN if the tracer has gone away and no other answers. */
int trace_client_add_soon(struct trace_client *client, int pidfd);
/* From now on the job is whatever this cgroup holds. */
int trace_client_add_cgroup(struct trace_client *client, int dir_fd, unsigned hierarchy,
                            struct error *error);

/* The job's start on the monotonic clock, from which events are timed. None is passed on before. */
void trace_client_set_origin(struct trace_client *client, uint64_t origin_usec);

/* Gets the table of deny rules that the kernel applies to the job. It may be called again. */
int trace_client_open_gate(struct trace_client *client, bool for_connects,
                           struct gate_table **table, struct error *error);
/* For rules that respond to events: reads those sooner, and gives them their `written_path`. */
void trace_client_hurry(struct trace_client *client);

/* False from when the tracer has died and taken its programs along, until the trace resumes. */
bool trace_client_is_fed(const struct trace_client *client);

/* Passes on what is in the ring now. Does nothing when called from a handler. */
void trace_client_drain(struct trace_client *client);

/* Ends the trace without waiting, which leaves trace_client_close less to wait for. */
void trace_client_finish(struct trace_client *client);
/* Passes on the last events and losses, and frees the client. */
void trace_client_close(struct trace_client *client);
