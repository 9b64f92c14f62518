/* Reading what a client asks. Anyone may send anything. */
#pragma once

#include "halter/trace_protocol.h"
#include "util/error.h"

/* Pure. On success the request is one that a connection may make, with or without its job. */
int trace_request_parse(const void *data, size_t size, bool has_job, struct trace_request *request,
                        struct error *error);
