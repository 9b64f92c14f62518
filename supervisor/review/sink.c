#include "review/sink.h"

#include "util/clock.h"
#include "util/file.h"
#include "util/units.h"

#define WRITE_BYTES (64 * KIB)
#define PROGRESS_USEC (200 * USEC_PER_MSEC)
#define CLEAR_LINE "\r\033[K"

void sink_init(struct sink *sink, int fd, bool with_progress)
{
    *sink = (struct sink){fd, isatty(fd), .due_usec = clock_now_usec() + PROGRESS_USEC};
    sink->shows_progress = with_progress && !sink->is_terminal && isatty(STDERR_FILENO);
}

int sink_finish(struct sink *sink, struct error *error)
{
    if (sink->text.failed)
        return error_memory(error);

    int r = fd_write_all(sink->fd, sink->text.data, sink->text.length);

    buffer_clear(&sink->text);
    return r < 0 ? error_system(error, r, "cannot write the output") : 0;
}

int sink_step(struct sink *sink, uint64_t done, uint64_t total, struct error *error)
{
    if (sink->text.length < WRITE_BYTES && !sink->text.failed)
        return 0;
    if (sink->shows_progress && total > 0 && clock_now_usec() >= sink->due_usec) {
        dprintf(STDERR_FILENO, CLEAR_LINE "halter: exported %ju of %ju (%ju%%)", (uintmax_t)done,
                (uintmax_t)total, (uintmax_t)(MIN(done, total) * 100 / total));
        sink->has_shown = true;
        sink->due_usec = clock_now_usec() + PROGRESS_USEC;
    }
    return sink_finish(sink, error);
}

void sink_free(struct sink *sink)
{
    if (sink->has_shown)
        dprintf(STDERR_FILENO, CLEAR_LINE);
    buffer_free(&sink->text);
}
