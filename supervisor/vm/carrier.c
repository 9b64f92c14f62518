#include "vm/carrier.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/signals.h"
#include "util/text.h"
#include "util/title.h"
#include "vm/link.h"
#include "vm/qemu.h"

#define CONSOLE_KEPT_BYTES 16384
#define CAUSE_BYTES 500

struct carrier {
    struct link link;
    struct caller_state setup;
    pid_t qemu_pid;
    int qemu_pidfd;
    int console_fd;
    int signal_fd;
    struct buffer console;
    pthread_t listener;
    atomic_bool awake;    /* the guest takes signals */
    atomic_bool complete; /* it has delivered everything */
    atomic_bool garbled;
    int fatal_signal; /* one that came while it was still starting */
};

static bool has_terminal(const struct carrier *carrier)
{
    return carrier->setup.terminal && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* The guest's terminal does the editing, the echo and the signals. */
static void set_raw(const struct carrier *carrier, bool raw)
{
    struct termios modes = carrier->setup.modes;

    if (raw)
        cfmakeraw(&modes);
    if (carrier->awake && has_terminal(carrier))
        tcsetattr(STDIN_FILENO, TCSADRAIN, &modes);
}

static void describe_caller(struct caller_state *setup)
{
    sigemptyset(&setup->ignored);
    for (int number = 1; number < NSIG; number++)
        if (signal_is_ignored(number))
            sigaddset(&setup->ignored, number);
    setup->umask = umask(0);
    getrlimit(RLIMIT_NOFILE, &setup->open_files);
    setup->merged = fd_same_file(STDOUT_FILENO, STDERR_FILENO);
    setup->terminal = fd_same_file(STDIN_FILENO, STDOUT_FILENO) &&
                      tcgetpgrp(STDIN_FILENO) == getpgrp() &&
                      tcgetattr(STDIN_FILENO, &setup->modes) == 0 &&
                      ioctl(STDIN_FILENO, TIOCGWINSZ, &setup->size) == 0;
}

/* Each stream gets the only copy, so that the other end of a pipe learns when the job closes it. */
static int start_streams(struct carrier *carrier)
{
    int r = 0;

    for (int fd = 0; r == 0 && fd <= STDERR_FILENO; fd++) {
        if (fd != STDERR_FILENO || !carrier->setup.merged)
            r = link_start_stream(&carrier->link, (unsigned)fd, fcntl(fd, F_DUPFD_CLOEXEC, 0),
                                  fd == STDIN_FILENO);
        if (fd != STDIN_FILENO || !carrier->setup.terminal)
            fd_silence(fd);
    }
    return r;
}

/* No input is taken from the caller until the guest is there to have it. */
static void *listen_to_guest(void *argument)
{
    struct carrier *carrier = argument;
    struct frame frame;
    int r = link_receive(&carrier->link, &frame);

    if (r == 0 && frame.type == FRAME_CALLER) {
        carrier->awake = true;
        set_raw(carrier, true);
        r = start_streams(carrier);
        if (r == 0)
            r = link_receive(&carrier->link, &frame);
    }
    carrier->complete = r == 0 && frame.type == FRAME_EXIT;
    carrier->garbled = r != -ENODATA && !carrier->complete;
    if (r != -ENODATA)
        pidfd_send_signal(carrier->qemu_pidfd, SIGKILL, NULL, 0);
    return NULL;
}

static int start(struct carrier *carrier, int channel_fd, char **words)
{
    int port[2], console[2];
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    describe_caller(&carrier->setup);
    signal(SIGCHLD, SIG_DFL);
    carrier->signal_fd = signalfd(-1, &all, SFD_CLOEXEC);
    if (carrier->signal_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, port) < 0 ||
        pipe2(console, O_CLOEXEC) < 0)
        return negative_errno();
    carrier->qemu_pid = qemu_start(words[0], words + 1, port[1], console[1]);
    if (carrier->qemu_pid < 0)
        return carrier->qemu_pid;
    close(port[1]);
    close(console[1]);
    carrier->console_fd = console[0];
    carrier->qemu_pidfd = pidfd_open(carrier->qemu_pid, 0);
    if (carrier->qemu_pidfd < 0)
        return negative_errno();
    link_init(&carrier->link, port[0], channel_fd);
    /* If QEMU has failed already, its own words say more than this would. */
    link_send(&carrier->link, &(struct frame){FRAME_CALLER, .data = (char *)&carrier->setup,
                                              sizeof(carrier->setup)});

    int r = link_start_relay(&carrier->link);
    return r < 0 ? r : -pthread_create(&carrier->listener, NULL, listen_to_guest, carrier);
}

static void suffer(int signal_number)
{
    raise(signal_number);
    signal_suffer(signal_number);
}

static void take_signal(struct carrier *carrier, const struct signalfd_siginfo *info)
{
    struct signal_order order = {(int)info->ssi_signo, info->ssi_code == SI_KERNEL ||
                                                           info->ssi_code == CARRIER_GROUP_CODE};
    struct winsize size;

    if (order.signal == SIGCHLD)
        return;
    if (order.signal == SIGCONT) {
        set_raw(carrier, true);
    } else if (signal_suspends(order.signal)) {
        set_raw(carrier, false);
        kill(carrier->qemu_pid, SIGSTOP);
        suffer(order.signal);
        kill(carrier->qemu_pid, SIGCONT);
        set_raw(carrier, true);
    } else if (order.signal == SIGWINCH && carrier->setup.terminal) {
        if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
            link_send(&carrier->link,
                      &(struct frame){FRAME_RESIZE, 0, (char *)&size, sizeof(size)});
    } else if (carrier->awake) {
        link_send(&carrier->link, &(struct frame){FRAME_SIGNAL, 0, (char *)&order, sizeof(order)});
    } else if (order.signal != SIGWINCH && order.signal != SIGURG &&
               !sigismember(&carrier->setup.ignored, order.signal)) {
        carrier->fatal_signal = order.signal;
        kill(carrier->qemu_pid, SIGKILL);
    }
}

/* Returns once QEMU has closed its output, which is as it dies. */
static void serve(struct carrier *carrier)
{
    for (;;) {
        struct pollfd watched[] = {{carrier->signal_fd, POLLIN, 0},
                                   {carrier->console_fd, POLLIN, 0}};
        struct signalfd_siginfo info;
        char text[4096];

        poll(watched, ARRAY_SIZE(watched), -1);
        if (watched[0].revents && read(carrier->signal_fd, &info, sizeof(info)) == sizeof(info))
            take_signal(carrier, &info);
        if (!watched[1].revents)
            continue;

        ssize_t length = read(carrier->console_fd, text, sizeof(text));

        if (length <= 0)
            return;
        if (carrier->console.length > CONSOLE_KEPT_BYTES)
            buffer_clear(&carrier->console);
        buffer_add(&carrier->console, text, (size_t)length);
    }
}

/* What init said, or else what the kernel did, or else QEMU's last words. */
static void find_cause(const struct carrier *carrier, char cause[CAUSE_BYTES])
{
    const char *console = buffer_text(&carrier->console);
    const char *line = strstr(console, "halter: ");

    line = line ? line + strlen("halter: ") : strstr(console, "Kernel panic");
    if (carrier->garbled)
        line = "the guest sent what halter cannot read";
    if (line)
        text_format(cause, CAUSE_BYTES, "%.*s", (int)strcspn(line, "\r\n"), line);
    else
        text_format(cause, CAUSE_BYTES, "%s", console + less(strlen(console), CAUSE_BYTES - 1));
    for (char *at = cause; (at = strpbrk(at, "\r\n"));)
        *at = at[1] ? ' ' : '\0';
}

int carrier_main(char **words)
{
    static struct carrier carrier;
    char cause[CAUSE_BYTES];
    uint64_t channel_fd;
    int status = 0;

    if (!words[0] || !words[1] || !words[2] || text_to_number(words[0], &channel_fd) < 0 ||
        fcntl((int)channel_fd, F_SETFD, FD_CLOEXEC) < 0)
        return EXIT_FAILURE;

    /* Only the three standard streams reach the guest. */
    struct buffer inherited = {0};

    fd_list_inherited(&inherited);
    fd_close_listed(&inherited);
    title_set("halter: carrier");

    int r = start(&carrier, (int)channel_fd, words + 1);

    if (r == 0) {
        serve(&carrier);
        waitpid(carrier.qemu_pid, &status, 0);
        pthread_join(carrier.listener, NULL);
        set_raw(&carrier, false);
    }
    if (carrier.complete && !carrier.link.write_error)
        _exit(EXIT_SUCCESS);
    /* The supervisor takes a death by SIGKILL for one of memory, if the kernel has counted one. */
    if (carrier.fatal_signal || (!carrier.garbled && !carrier.complete && WIFSIGNALED(status) &&
                                 WTERMSIG(status) == SIGKILL))
        suffer(carrier.fatal_signal ? carrier.fatal_signal : SIGKILL);
    if (r < 0)
        text_format(cause, sizeof(cause), "QEMU cannot be started: %s", strerror(-r));
    else if (carrier.complete)
        text_format(cause, sizeof(cause), "its output could not be written: %s",
                    strerror(-carrier.link.write_error));
    else
        find_cause(&carrier, cause);
    frame_write((int)channel_fd, &(struct frame){FRAME_FAILURE, 0, cause, strlen(cause)});
    _exit(EXIT_FAILURE);
}
