#include "job/machine/guest.h"

#include <nss.h>
#include <pty.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "halter/trace_protocol.h"
#include "job/machine/briefing.h"
#include "tracer/server.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/library.h"
#include "util/listener.h"
#include "util/log.h"
#include "util/message.h"
#include "util/path.h"
#include "util/text.h"
#include "vm/boot.h"
#include "vm/link.h"

/* devtmpfs is the one place of the guest's own that can be written, and the job does not see it. */
#define STORE "/dev/records"
#define TRACER_SOCKET "/dev/tracer.sock"

struct guest {
    struct link link;
    struct caller_state caller;
    struct briefing briefing;
    int near_fds[3], far_fds[3]; /* of each stream: ours, and the job's */
    int line_fds[2];
    int terminal_fd;
    pid_t front_pid;
};

static int receive_briefing(struct guest *guest, int port_fd, struct error *error)
{
    cleanup_buffer struct buffer room = {0};
    struct frame frame;

    if (frame_read(port_fd, &room, &frame) < 0 || frame.length != sizeof(guest->caller))
        return error_set(error, -EBADMSG, "the guest did not hear from its host");
    memcpy(&guest->caller, frame.data, sizeof(guest->caller));
    /* A window may have been resized in between. */
    do {
        if (frame_read(port_fd, &room, &frame) < 0)
            return error_set(error, -EBADMSG, "the guest was not given its job");
        if (frame.type == FRAME_RESIZE)
            memcpy(&guest->caller.size, frame.data, sizeof(guest->caller.size));
    } while (frame.type != FRAME_ORDER);
    return briefing_decode(frame.data, frame.length, &guest->briefing, error);
}

/* Most of what a program reads as it starts is in these, and they seldom change. */
static void cache_system_folders(const struct layout *layout)
{
    static const char *const folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        bool in_use = path_within(layout->folder, folders[i]);

        for (size_t j = 0; j < layout->count; j++)
            in_use |= layout->places[j].kind == PLACE_WRITE &&
                      (path_within(layout->places[j].path, folders[i]) ||
                       path_within(folders[i], layout->places[j].path));
        if (!in_use)
            boot_cache_folder(folders[i]);
    }
}

/* Forked, since an exec would load libraries from the job's root, which may be an image's. */
static int start_tracer(struct error *error)
{
    cleanup_close int fd = listener_open(TRACER_SOCKET);
    pid_t pid = fd < 0 ? -1 : fork();

    if (pid != 0)
        return pid < 0 ? error_errno(error, "the guest cannot start its tracer") : 0;
    dup2(fd, SD_LISTEN_FDS_START);
    closefrom(SD_LISTEN_FDS_START + 1);
    setenv("LISTEN_PID", count_format((uint64_t)getpid()).text, true);
    setenv("LISTEN_FDS", "1", true);
    server_run(&(struct server_options){TRACER_SOCKET, .idle_exit_usec = USEC_NEVER}, error);
    _exit(EXIT_FAILURE);
}

/* It hangs up on an empty request once its programs are loaded, which emulation makes slow. */
static void await_tracer(void)
{
    cleanup_close int fd = message_connect(TRACER_SOCKET);

    if (fd >= 0 && shutdown(fd, SHUT_WR) == 0)
        fd_wait_readable(fd, USEC_NEVER);
}

static int open_stream(struct guest *guest, int number)
{
    int ends[2];

    if (number == STDERR_FILENO && guest->caller.merged) {
        guest->near_fds[number] = -1;
        guest->far_fds[number] = dup(guest->far_fds[STDOUT_FILENO]);
        return guest->far_fds[number];
    }
    if (number == STDOUT_FILENO && guest->caller.terminal) {
        guest->terminal_fd = dup(guest->near_fds[STDIN_FILENO]);
        guest->near_fds[number] = dup(guest->near_fds[STDIN_FILENO]);
        guest->far_fds[number] = dup(guest->far_fds[STDIN_FILENO]);
        return MIN(guest->near_fds[number], guest->far_fds[number]);
    }
    if (number == STDIN_FILENO && guest->caller.terminal)
        return openpty(&guest->near_fds[number], &guest->far_fds[number], NULL,
                       &guest->caller.modes, &guest->caller.size);
    if (pipe(ends) < 0)
        return -1;
    guest->near_fds[number] = ends[number == STDIN_FILENO];
    guest->far_fds[number] = ends[number != STDIN_FILENO];
    return 0;
}

static void inherit_from_caller(const struct caller_state *caller)
{
    umask(caller->umask);
    setrlimit(RLIMIT_NOFILE, &caller->open_files);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&caller->ignored, number) == 1)
            signal(number, SIG_IGN);
}

static _Noreturn void become_front(struct guest *guest)
{
    struct briefing *briefing = &guest->briefing;
    const int uplink_fd = STDERR_FILENO + 1, error_fd = uplink_fd + 1;
    int wanted[] = {guest->far_fds[0], guest->far_fds[1],
                    briefing->lines_apart ? guest->line_fds[1] : guest->far_fds[2],
                    briefing->uplink_fd, guest->far_fds[2]};

    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
        wanted[i] = fcntl(wanted[i], F_DUPFD, error_fd + 1);
    for (int fd = 0; fd <= error_fd; fd++)
        dup2(wanted[fd], fd);
    closefrom(briefing->lines_apart ? error_fd + 1 : error_fd);
    /* The other is let go of with the descriptors that a caller passes. */
    fcntl(uplink_fd, F_SETFD, FD_CLOEXEC);
    briefing->uplink_fd = uplink_fd;
    briefing->error_fd = briefing->lines_apart ? error_fd : -1;
    setsid();
    if (guest->caller.terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    inherit_from_caller(&guest->caller);
    log_set_quiet(briefing->options.quiet);
    _exit(job_run(
        &(struct launch){&briefing->options, briefing->command.items, .briefing = briefing}));
}

static int start_job(struct guest *guest, int port_fd)
{
    int uplink[2];

    for (int number = 0; number <= STDERR_FILENO; number++)
        if (open_stream(guest, number) < 0)
            return negative_errno();
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, uplink) < 0 || pipe(guest->line_fds) < 0)
        return negative_errno();
    guest->briefing.uplink_fd = uplink[1];
    guest->front_pid = fork();
    if (guest->front_pid < 0)
        return negative_errno();
    if (guest->front_pid == 0)
        become_front(guest);
    close(uplink[1]);
    close(guest->line_fds[1]);
    link_init(&guest->link, port_fd, uplink[0]);

    int r = link_send(&guest->link, &(struct frame){FRAME_CALLER});

    for (unsigned number = 0; r == 0 && number <= STDERR_FILENO; number++) {
        close(guest->far_fds[number]);
        if (guest->near_fds[number] >= 0)
            r = link_start_stream(&guest->link, number, guest->near_fds[number],
                                  number != STDIN_FILENO);
    }
    return r < 0 ? r : link_start_relay(&guest->link);
}

static void *obey_host(void *argument)
{
    struct guest *guest = argument;
    struct signal_order order;
    struct frame frame;

    while (link_receive(&guest->link, &frame) == 0) {
        if (frame.type == FRAME_RESIZE)
            ioctl(guest->terminal_fd, TIOCSWINSZ, frame.data);
        if (frame.type != FRAME_SIGNAL)
            continue;
        memcpy(&order, frame.data, sizeof(order));
        kill(order.to_group ? -guest->front_pid : guest->front_pid, order.signal);
    }
    return NULL;
}

static void pass_lines(struct guest *guest)
{
    cleanup_fclose FILE *lines = fdopen(guest->line_fds[0], "r");
    cleanup_free char *line = NULL;
    size_t size = 0;

    for (ssize_t length; lines && (length = getline(&line, &size, lines)) > 0;)
        link_send(&guest->link, &(struct frame){FRAME_LINE, 0, line, (size_t)length - 1});
}

static int set_up(struct guest *guest, struct error *error)
{
    int port_fd = boot_open_port(error);
    int r = port_fd < 0 ? port_fd : receive_briefing(guest, port_fd, error);

    /* They are in the initramfs, which is about to be left. */
    if (r == 0)
        r = library_load("", error);
    if (r == 0)
        r = boot_enter_root(error);
    if (r < 0)
        return r;
    /* Any other source of names is a library, from the job's root. */
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    setenv("HALTER_STATE_DIR", STORE, true);
    setenv(TRACER_SOCKET_VARIABLE, TRACER_SOCKET, true);
    r = options_want_tracer(&guest->briefing.options) ? start_tracer(error) : 0;
    if (r < 0)
        return r;
    cache_system_folders(&guest->briefing.layout);
    await_tracer();
    r = sethostname(guest->briefing.host_name, strlen(guest->briefing.host_name)) < 0
            ? negative_errno()
            : start_job(guest, port_fd);
    if (r == 0)
        r = -pthread_create(&(pthread_t){0}, NULL, obey_host, guest);
    return r < 0 ? error_system(error, r, "the guest cannot start its job") : 0;
}

int guest_main(void)
{
    static struct guest guest = {.terminal_fd = -1};
    struct error error;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    /* Anywhere else it would mount over the system. */
    int r = getpid() == 1 && access("/proc/self", F_OK) < 0
                ? set_up(&guest, &error)
                : error_set(&error, -EPERM, "this is the init of `halter run --isolation vm`");

    if (r < 0) {
        log_error("%s", error.text);
        tcdrain(STDERR_FILENO);
        return EXIT_ERROR;
    }
    pass_lines(&guest);
    waitpid(guest.front_pid, NULL, 0);
    kill(-1, SIGKILL);
    link_finish(&guest.link);
    sync();
    link_send(&guest.link, &(struct frame){FRAME_EXIT});
    for (;;)
        pause();
}
