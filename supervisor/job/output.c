#include "job/output.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "util/file.h"
#include "util/log.h"

#define DEFAULT_MAX_BYTES (16 * MIB)
#define CHUNK_BYTES 65536
/* More than a terminal holds. It reports only the first 4 KiB of that. */
#define TERMINAL_BYTES (256 * 1024)

void output_init(struct output *output)
{
    *output = (struct output){.child_fds = {-1, -1}, .stop_fd = -1};
    for (int i = 0; i < 2; i++)
        output->streams[i] = (struct stream){.output = output, .number = i + 1, .read_fd = -1};
}

uint64_t output_room_bytes(const struct options *options)
{
    return options->max_output_bytes == UNLIMITED ? DEFAULT_MAX_BYTES : options->max_output_bytes;
}

int output_open(struct output *output, const struct plan *plan, struct error *error)
{
    uint64_t most = plan->options->max_output_bytes;

    if (plan->detach)
        output->mode = OUTPUT_RECORDED;
    else if (plan->options->json)
        output->mode = OUTPUT_CAPTURED;
    else if (most != UNLIMITED || plan_relays_file(plan, STDOUT_FILENO) ||
             plan_relays_file(plan, STDERR_FILENO))
        output->mode = OUTPUT_RELAYED;
    else
        return 0;

    bool whole = output->mode == OUTPUT_RELAYED && most == UNLIMITED;

    /* An MCP server's standard output goes to the proxy. */
    for (size_t i = plan->serves_mcp; i < 2; i++) {
        int ends[2];

        if (whole && !plan_relays_file(plan, output->streams[i].number))
            continue;
        /* One pipe keeps the lines of the two in order. */
        if (whole && i == 1 && output->child_fds[0] >= 0 &&
            fd_same_file(STDOUT_FILENO, STDERR_FILENO)) {
            output->child_fds[1] = fcntl(output->child_fds[0], F_DUPFD_CLOEXEC, 0);
            continue;
        }
        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_errno(error, "cannot make a pipe for the job's output");
        output->streams[i].read_fd = ends[0];
        output->streams[i].room_bytes = whole ? UNLIMITED : output_room_bytes(plan->options);
        output->child_fds[i] = ends[1];
        /* Or the job could not open /dev/stdout. */
        if (plan->user.changes && fchown(ends[1], plan->user.uid, plan->user.gid) < 0)
            return error_errno(error, "--user: cannot hand over the pipe for the job's output");
    }
    output->stop_fd = eventfd(0, EFD_CLOEXEC);
    return output->stop_fd < 0 ? error_errno(error, "cannot set up the job's output") : 0;
}

/* Returns false if the destination is gone. */
static bool pass_on(struct stream *stream, const char *data, size_t length)
{
    struct output *output = stream->output;
    size_t kept = MIN(length, stream->room_bytes);

    if (kept < length)
        stream->truncated = true;
    stream->room_bytes -= kept;
    if (kept == 0)
        return true;
    if (output->mode == OUTPUT_RELAYED)
        return (stream->failure = fd_write_all(stream->number, data, kept)) == 0;
    if (output->mode == OUTPUT_CAPTURED)
        buffer_add(&stream->captured, data, kept);
    if (output->mode == OUTPUT_CAPTURED
            ? stream->captured.failed
            : !record_add_output(output->writer, stream->number, data, kept))
        stream->truncated = true;
    return true;
}

static void *read_stream(void *argument)
{
    struct stream *stream = argument;
    char chunk[CHUNK_BYTES];
    int left = -1; /* once told to stop: what was in the pipe then, as a leftover may write on */

    while (left != 0) {
        struct pollfd watched[] = {{stream->read_fd, POLLIN, 0},
                                   {stream->output->stop_fd, POLLIN, 0}};

        if (left < 0 && poll(watched, ARRAY_SIZE(watched), -1) < 0)
            continue;
        if (watched[1].revents && isatty(stream->read_fd))
            left = TERMINAL_BYTES;
        else if (watched[1].revents && (ioctl(stream->read_fd, FIONREAD, &left) < 0 || left == 0))
            break;

        ssize_t length = read(stream->read_fd, chunk, sizeof(chunk));

        if (length < 0 && errno == EAGAIN) {
            left = MIN(left, 0);
            continue;
        }
        if (length <= 0 || !pass_on(stream, chunk, (size_t)length)) {
            /* If our reader has gone, the job now learns it the usual way. */
            fd_close(&stream->read_fd);
            break;
        }
        if (left > 0)
            left = MAX(0, left - (int)length);
    }
    return NULL;
}

static int start_threads(struct output *output)
{
    for (size_t i = 0; i < 2; i++) {
        struct stream *stream = &output->streams[i];
        int r =
            stream->read_fd < 0 ? -1 : pthread_create(&stream->thread, NULL, read_stream, stream);

        if (r > 0)
            return -r;
        stream->running = r == 0;
    }
    return 0;
}

int output_start(struct output *output, struct record_writer *writer, struct error *error)
{
    output->writer = writer;
    fd_close(&output->child_fds[0]);
    if (output->mode != OUTPUT_RECORDED)
        fd_close(&output->child_fds[1]);

    int r = start_threads(output);
    return r < 0 ? error_system(error, r, "cannot start a thread for the job's output") : 0;
}

void output_join_stderr(struct output *output)
{
    if (dup2(output->child_fds[1], STDERR_FILENO) < 0)
        fd_silence(STDERR_FILENO);
    fd_close(&output->child_fds[1]);
}

void output_finish(struct output *output)
{
    if (output->stop_fd >= 0)
        eventfd_write(output->stop_fd, 1);
    for (size_t i = 0; i < 2; i++) {
        if (output->streams[i].running)
            pthread_join(output->streams[i].thread, NULL);
        output->streams[i].running = false;
    }
    fd_close(&output->stop_fd);
}

void output_discard(struct output *output)
{
    for (size_t i = 0; i < 2; i++) {
        output->streams[i].room_bytes = 0;
        buffer_free(&output->streams[i].captured);
    }
    start_threads(output);
}

bool output_report_loss(const struct output *output)
{
    for (size_t i = 0; i < 2; i++) {
        int failure = output->streams[i].failure;

        /* Of a reader that has gone, SIGPIPE tells it. */
        if (failure < 0 && failure != -EPIPE && failure != -ECONNRESET) {
            log_error("cannot write the command's output: %s", strerror(-failure));
            return true;
        }
    }
    return false;
}

bool output_is_truncated(const struct output *output)
{
    return output->streams[0].truncated || output->streams[1].truncated;
}

json_t *output_json(const struct output *output)
{
    const struct buffer *out = &output->streams[0].captured;
    const struct buffer *err = &output->streams[1].captured;

    return json_pack("{so so sb}", "stdout", json_bytes(buffer_text(out), out->length), "stderr",
                     json_bytes(buffer_text(err), err->length), "truncated",
                     output_is_truncated(output));
}
