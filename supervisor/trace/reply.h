/* Reading what the tracer says. */
#pragma once

#include "halter/trace_protocol.h"
#include "util/error.h"

/* Pure. On success the type is a known one, and the reason is ended by NUL. */
int reply_parse(const void *data, size_t size, struct trace_reply *reply, struct error *error);
/* Does not wait: gives -EAGAIN if there is none. `passed_fd` is as for message_receive. */
int reply_receive(int fd, struct trace_reply *reply, int *passed_fd, struct error *error);
