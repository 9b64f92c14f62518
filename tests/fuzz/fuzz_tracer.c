/* The same bytes as a request to the tracer, as its reply, and as a record of a job's ring. */
#include "fuzz.h"

#include "trace/decode.h"
#include "trace/reply.h"
#include "tracer/request.h"

static void take_request(const void *data, size_t size)
{
    struct trace_request first, later;
    struct error error = {""};
    bool begins = accepted(trace_request_parse(data, size, false, &first, &error), &error);
    bool goes_on = accepted(trace_request_parse(data, size, true, &later, &error), &error);

    /* A connection has one job, and can do nothing to a job before it has one. */
    require(!begins || !goes_on);
    require(!begins || first.type == TRACE_REQUEST_ENROL || first.type == TRACE_REQUEST_RESUME);
    require(!(begins || goes_on) || (size == sizeof(first) && memcmp(data, &later, size) == 0));
}

static void take_reply(const void *data, size_t size)
{
    struct trace_reply reply;
    struct error error = {""};

    if (accepted(reply_parse(data, size, &reply, &error), &error))
        require(size == sizeof(reply) && memchr(reply.reason, '\0', sizeof(reply.reason)));
}

/* As it is, and then with the version and size that get it past the first checks. */
static void offer(void (*take)(const void *, size_t), size_t fitting, const char *input,
                  size_t size)
{
    cleanup_free char *raw = copy_exactly(input, size);
    cleanup_free char *fitted = calloc(1, fitting);

    require(fitted);
    take(raw, size);
    memcpy(fitted, input, MIN(size, fitting));
    memcpy(fitted, &(uint32_t){TRACE_VERSION}, sizeof(uint32_t));
    take(fitted, fitting);
}

/* Rules go by these, so a second spelling of a path would get past them. */
static void check_path(const char *path)
{
    require(!path || (*path == '/' && !strstr(path, "//") && !strstr(path, "/./") &&
                      !strstr(path, "/../") && !text_ends_with(path, "/..")));
}

static void take_record(const char *input, size_t size)
{
    CLEANUP(decoder_free) struct decoder decoder = {1000, .keeps_written_paths = true};
    cleanup_free struct trace_header *header = copy_exactly(input, size);
    struct event event;

    if (decode_record(&decoder, header, size, &event) < 0)
        return;
    check_path(event.path);
    if (event.kind == EVENT_RENAME)
        check_path(event.rename.to);
    if (event.kind == EVENT_EXEC) {
        check_path(event.exec.exe);
        check_path(event.exec.script);
        require(event.exec.arguments_length == 0 ||
                event.exec.arguments[event.exec.arguments_length - 1] == '\0');
    }
    if (header->type != TRACE_MOVED)
        consume_event(&event);
}

void fuzz(char *input, size_t size)
{
    offer(take_request, sizeof(struct trace_request), input, size);
    offer(take_reply, sizeof(struct trace_reply), input, size);
    take_record(input, size);
}
