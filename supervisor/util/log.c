#include "util/log.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <time.h>

#include "util/file.h"
#include "util/text.h"

#define BACKLOG_MAX_BYTES 65536
#define FLUSH_SECONDS 1

static struct {
    bool quiet;
    bool waits_briefly;
    bool never_block;
    bool thread_started;
    bool writing;
    struct buffer backlog;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void *write_backlog(void *unused)
{
    pthread_mutex_lock(&state.lock);
    for (;;) {
        while (state.backlog.length == 0)
            pthread_cond_wait(&state.changed, &state.lock);

        struct buffer lines = state.backlog;

        state.backlog = (struct buffer){0};
        state.writing = true;
        pthread_mutex_unlock(&state.lock);
        fd_write_all(STDERR_FILENO, lines.data, lines.length);
        buffer_free(&lines);
        pthread_mutex_lock(&state.lock);
        state.writing = false;
        pthread_cond_broadcast(&state.changed);
    }
    return unused;
}

static void queue_line(const struct buffer *line)
{
    pthread_t thread;

    pthread_mutex_lock(&state.lock);
    if (!state.thread_started && pthread_create(&thread, NULL, write_backlog, NULL) == 0) {
        pthread_detach(thread);
        state.thread_started = true;
    }
    if (state.backlog.length < BACKLOG_MAX_BYTES)
        buffer_add(&state.backlog, line->data, line->length);
    pthread_cond_broadcast(&state.changed);
    pthread_mutex_unlock(&state.lock);
}

void log_format_line(struct buffer *line, const char *text)
{
    buffer_add_text(line, "halter: ");
    text_escape(line, text, strlen(text), ESCAPE_ALL_CONTROLS);
    buffer_add_text(line, "\n");
}

static bool has_room(void)
{
    struct pollfd watched = {.fd = STDERR_FILENO, .events = POLLOUT};

    return state.backlog.length == 0 && poll(&watched, 1, FLUSH_SECONDS * 1000) != 0;
}

__attribute__((format(printf, 1, 0))) static void log_line(const char *format, va_list arguments)
{
    cleanup_buffer struct buffer line = {0};
    char text[4096];

    vsnprintf(text, sizeof(text), format, arguments);
    log_format_line(&line, text);
    if (state.never_block)
        queue_line(&line);
    else if (state.waits_briefly && !has_room())
        buffer_add(&state.backlog, line.data, line.length);
    else
        fd_write_all(STDERR_FILENO, line.data, line.length);
}

void log_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_notice(const char *format, ...)
{
    va_list arguments;

    if (state.quiet)
        return;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_set_quiet(bool quiet)
{
    state.quiet = quiet;
}

void log_wait_briefly(void)
{
    state.waits_briefly = true;
}

void log_never_block(void)
{
    state.never_block = true;
    if (state.backlog.length > 0)
        queue_line(&(struct buffer){0});
}

void log_flush(void)
{
    struct timespec deadline;
    int r = 0;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_mutex_lock(&state.lock);
    while (r == 0 && state.thread_started && (state.writing || state.backlog.length > 0))
        r = pthread_cond_clockwait(&state.changed, &state.lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&state.lock);
}
