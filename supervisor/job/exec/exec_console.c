#include "job/exec/exec_console.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "util/file.h"

/* Nothing tells a running process that it has been given the foreground. */
#define TERMINAL_POLL_MSEC 100

void console_init(struct console *console)
{
    *console = (struct console){.given = {-1, -1, -1}, .master_fd = -1, .input_fd = -1};
    output_init(&console->output);
}

/* The command may run as another user, and open /dev/stdout. No path leads to the pipe. */
static int make_pipe(int *read_fd, int *write_fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    *read_fd = ends[0];
    *write_fd = ends[1];
    return fchmod(ends[0], 0666) < 0 ? negative_errno() : 0;
}

static int lend(struct console *console, int number, int fd)
{
    console->given[number] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return console->given[number] < 0 ? negative_errno() : 0;
}

static int open_output(struct console *console, int number, bool counted, struct exec_terms *terms)
{
    struct stream *stream = &console->output.streams[number - 1];
    bool joins = number == STDERR_FILENO && fd_same_file(STDOUT_FILENO, STDERR_FILENO);
    struct stat status;

    if (counted)
        return make_pipe(&stream->read_fd, &console->given[number]);
    if (isatty(number) && (joins || !exec_wants_terminal(terms))) {
        terms->on_terminal[number] = true;
        ioctl(number, TIOCGWINSZ, &terms->size);
        return tcgetattr(number, &terms->modes) < 0 ? negative_errno() : 0;
    }
    if (fstat(number, &status) < 0)
        return negative_errno();
    /* Such as /dev/null. */
    if (S_ISCHR(status.st_mode) && !isatty(number))
        return lend(console, number, number);
    /* Two pipes would lose the order of their lines. */
    return joins ? lend(console, number, console->given[STDOUT_FILENO])
                 : make_pipe(&stream->read_fd, &console->given[number]);
}

static bool has_foreground(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);

    return group <= 0 || group == getpgrp();
}

int console_open(struct console *console, const struct options *options, struct exec_terms *terms)
{
    bool counted = options->json || options->max_output_bytes != UNLIMITED;
    int r = (console->output.stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 ? negative_errno() : 0;

    console->output.mode = options->json ? OUTPUT_CAPTURED : OUTPUT_RELAYED;
    for (int number = STDOUT_FILENO; r == 0 && number <= STDERR_FILENO; number++) {
        console->output.streams[number - 1].room_bytes =
            counted ? output_room_bytes(options) : UNLIMITED;
        r = open_output(console, number, counted, terms);
    }
    if (r < 0)
        return r;
    console->interactive = terms->on_terminal[STDIN_FILENO] =
        terms->on_terminal[STDOUT_FILENO] && isatty(STDIN_FILENO);
    console->master_number = terms->on_terminal[STDOUT_FILENO] ? STDOUT_FILENO : STDERR_FILENO;
    /* In the background, the modes that we have copied may be those of the shell's line editor. */
    if (console->interactive && !has_foreground()) {
        terms->modes.c_lflag |= ICANON | ECHO | ISIG;
        terms->modes.c_iflag = (terms->modes.c_iflag | ICRNL) & ~(tcflag_t)INLCR;
    }
    if (console->interactive)
        return 0;
    /* The caller's terminal keeps its modes, and adds the carriage returns itself. */
    terms->modes.c_oflag &= ~(tcflag_t)OPOST;
    return isatty(STDIN_FILENO) ? make_pipe(&console->given[STDIN_FILENO], &console->input_fd)
                                : lend(console, STDIN_FILENO, STDIN_FILENO);
}

int console_start(struct console *console, int master_fd, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(console->given); i++)
        fd_close(&console->given[i]);
    /* A writer is to learn when the command has closed its input. */
    if (!isatty(STDIN_FILENO))
        fd_silence(STDIN_FILENO);
    console->master_fd = master_fd;
    if (master_fd >= 0) {
        fcntl(master_fd, F_SETFL, O_NONBLOCK);
        console->output.streams[console->master_number - 1].read_fd =
            fcntl(master_fd, F_DUPFD_CLOEXEC, 0);
    }
    if (console->interactive)
        console->input_fd = fcntl(master_fd, F_DUPFD_CLOEXEC, 0);
    if (console->input_fd >= 0)
        fcntl(console->input_fd, F_SETFL, O_NONBLOCK);
    /* Raw before the first output, which has its carriage returns already. */
    console_prepare(console, &(struct pollfd){0});
    return output_start(&console->output, NULL, error);
}

/* In raw mode, a Ctrl-D that was typed ahead would be read as a NUL. */
static void take_typed_lines(struct console *console)
{
    while (console->modes.c_lflag & ICANON && console->key_count < sizeof(console->keys) - 1 &&
           fd_wait_readable(STDIN_FILENO, 0) > 0) {
        char *end = console->keys + console->key_count;
        ssize_t length = read(STDIN_FILENO, end, sizeof(console->keys) - 1 - console->key_count);

        if (length < 0)
            return;
        if (length == 0)
            end[length++] = (char)console->modes.c_cc[VEOF];
        console->key_count += (size_t)length;
    }
}

static bool may_read_keys(struct console *console)
{
    struct termios modes;

    if (!has_foreground())
        return false;
    /* A terminal that has hung up is left for the read to find. */
    if (console->raw || tcgetattr(STDIN_FILENO, &modes) < 0)
        return true;
    /* Single keys are for another program of the pipeline, such as a pager. */
    if (!console->interactive)
        return modes.c_lflag & ICANON;
    console->modes = modes;
    take_typed_lines(console);
    cfmakeraw(&modes);
    console->raw = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
    console_resize(console);
    return true;
}

int console_prepare(struct console *console, struct pollfd *watched)
{
    *watched = (struct pollfd){.fd = -1};
    if (console->input_fd < 0)
        return -1;

    bool reads = may_read_keys(console);

    if (console->key_count > 0)
        *watched = (struct pollfd){console->input_fd, POLLOUT};
    else if (reads)
        *watched = (struct pollfd){STDIN_FILENO, POLLIN};
    return watched->fd < 0 ? TERMINAL_POLL_MSEC : -1;
}

static bool was_typed(const struct console *console, int key)
{
    return console->raw && memchr(console->keys, console->modes.c_cc[key], console->key_count);
}

void console_pass_keys(struct console *console)
{
    ssize_t length = (ssize_t)console->key_count;

    if (length == 0 && !may_read_keys(console))
        return;
    if (length == 0)
        length = read(STDIN_FILENO, console->keys, sizeof(console->keys));
    if (length > 0) {
        console->key_count = (size_t)length;
        console->typed_interrupt |= was_typed(console, VINTR);
        console->typed_suspend |= was_typed(console, VSUSP);
        length = write(console->input_fd, console->keys, console->key_count);
    }
    if (length > 0) {
        console->key_count -= (size_t)length;
        memmove(console->keys, console->keys + length, console->key_count);
    } else if (length == 0 || errno != EAGAIN) {
        fd_close(&console->input_fd);
    }
}

void console_resize(const struct console *console)
{
    struct winsize size;

    if (console->master_fd >= 0 && ioctl(console->master_number, TIOCGWINSZ, &size) == 0)
        ioctl(console->master_fd, TIOCSWINSZ, &size);
}

void console_restore(struct console *console)
{
    if (console->raw && has_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &console->modes);
    console->raw = false;
}

void console_free(struct console *console)
{
    output_finish(&console->output);
    console_restore(console);
    for (size_t i = 0; i < ARRAY_SIZE(console->given); i++)
        fd_close(&console->given[i]);
    for (size_t i = 0; i < ARRAY_SIZE(console->output.streams); i++) {
        fd_close(&console->output.streams[i].read_fd);
        buffer_free(&console->output.streams[i].captured);
    }
    fd_close(&console->master_fd);
    fd_close(&console->input_fd);
}
