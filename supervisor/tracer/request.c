#include "tracer/request.h"

#include <string.h>

static bool is_in_turn(uint32_t type, bool has_job)
{
    switch (type) {
    case TRACE_REQUEST_ENROL:
    case TRACE_REQUEST_RESUME:
        return !has_job;
    case TRACE_REQUEST_FINISH:
    case TRACE_REQUEST_GATE:
    case TRACE_REQUEST_GATE_WITH_CONNECT:
    case TRACE_REQUEST_ADD:
    case TRACE_REQUEST_ADD_CGROUP:
        return has_job;
    default:
        return false;
    }
}

int trace_request_parse(const void *data, size_t size, bool has_job, struct trace_request *request,
                        struct error *error)
{
    *request = (struct trace_request){0};
    memcpy(request, data, MIN(size, sizeof(*request)));
    if (request->version != TRACE_VERSION)
        return error_set(error, -EPROTO,
                         "the tracer speaks version %d, not %u; restart it after an upgrade",
                         TRACE_VERSION, request->version);
    if (size != sizeof(*request) || !is_in_turn(request->type, has_job))
        return error_set(error, -EPROTO, "the tracer did not understand the request");
    return 0;
}
