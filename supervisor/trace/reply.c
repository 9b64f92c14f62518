#include "trace/reply.h"

#include <string.h>

#include "util/message.h"

int reply_parse(const void *data, size_t size, struct trace_reply *reply, struct error *error)
{
    *reply = (struct trace_reply){0};
    memcpy(reply, data, MIN(size, sizeof(*reply)));
    reply->reason[sizeof(reply->reason) - 1] = '\0';
    if (reply->version != TRACE_VERSION)
        return error_set(error, -EPROTO,
                         "the tracer is of another version of halter; restart it after an upgrade");
    if (size != sizeof(*reply) || reply->type < TRACE_REPLY_REFUSED ||
        reply->type >= TRACE_REPLY_TYPES_END)
        return error_set(error, -EPROTO, "the tracer's answer makes no sense; restart it");
    return 0;
}

int reply_receive(int fd, struct trace_reply *reply, int *passed_fd, struct error *error)
{
    char data[sizeof(*reply) + 1];
    ssize_t length = message_receive(fd, data, sizeof(data), passed_fd);

    if (length == -EAGAIN)
        return error_set(error, -EAGAIN, "the tracer has not answered yet");
    if (length <= 0 && length != -EMSGSIZE)
        return error_set(error, -ECONNRESET, "the tracer hung up; `halter tracer` shows why");
    return reply_parse(data, length < 0 ? sizeof(data) : (size_t)length, reply, error);
}
