#include "trace/connect.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "halter/trace_protocol.h"
#include "util/clock.h"
#include "util/enclosure.h"
#include "util/file.h"
#include "util/listener.h"
#include "util/message.h"
#include "util/process.h"
#include "util/text.h"

#define IDLE_EXIT "30s"
/* Each try fails only if a tracer comes or goes in that very instant. */
#define START_TRIES 20
/* For a socket whose queue is full, as when someone floods it. */
#define QUEUE_PATIENCE_USEC (10 * USEC_PER_SEC)
#define QUEUE_RETRY_USEC 200
#define START_REMEDY \
    "start one with `sudo systemctl enable --now halter-tracer.socket` or `sudo halter tracer`"

const char *tracer_address(void)
{
    const char *address = getenv(TRACER_SOCKET_VARIABLE);

    return address && *address ? address : TRACER_SOCKET_DEFAULT;
}

/* Anyone can take an abstract name, so its holder has to be root. */
static int connect_to(const char *address)
{
    struct ucred peer;
    cleanup_close int fd = message_connect(address);

    if (fd >= 0 && address[0] == '@' && (message_peer(fd, &peer) < 0 || peer.uid != 0))
        return -EPERM;
    return fd_take(&fd);
}

/* Passes the socket as systemd would, so clients queue on it while the programs load. */
static _Noreturn void become_tracer(int listen_fd, const char *address, const char *idle_exit)
{
    char pid[32];
    char *environment[] = {pid, "LISTEN_FDS=1", NULL};
    sigset_t none;

    text_format(pid, sizeof(pid), "LISTEN_PID=%d", getpid());
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (dup2(listen_fd, SD_LISTEN_FDS_START) < 0 || fcntl(SD_LISTEN_FDS_START, F_SETFD, 0) < 0)
        _exit(EXIT_FAILURE);
    closefrom(SD_LISTEN_FDS_START + 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        fd_silence(fd);
    if (address[0] == '/' && chdir("/") < 0)
        _exit(EXIT_FAILURE);
    execle("/proc/self/exe", "halter", "tracer", "--socket", address, "--idle-exit", idle_exit,
           NULL, environment);
    _exit(EXIT_FAILURE);
}

static int spawn_tracer(int listen_fd, const char *address, const char *idle_exit)
{
    pid_t child = fork();

    if (child < 0)
        return negative_errno();
    if (child == 0) {
        if (setsid() >= 0 && fork() == 0)
            become_tracer(listen_fd, address, idle_exit);
        _exit(EXIT_SUCCESS);
    }
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return 0;
}

static int start_and_connect(const char *address, const char *idle_exit)
{
    int r = -EADDRINUSE;

    for (int tries = 0; tries < START_TRIES; tries++) {
        cleanup_close int listen_fd = listener_open(address);

        if (listen_fd < 0 && listen_fd != -EADDRINUSE)
            return listen_fd;

        cleanup_close int fd = connect_to(address);
        r = fd >= 0 && listen_fd >= 0 ? spawn_tracer(listen_fd, address, idle_exit) : MIN(fd, 0);
        if (r == 0)
            return fd_take(&fd);
    }
    return r;
}

/* Where a tracer that is started from here would listen. */
struct place {
    char local[64];
    const char *address;
    const char *idle_exit;
    bool in_first_namespace;
};

/*
 * A tracer started here may see only this PID namespace, or die with the outer job. It must not
 * pose as the host's then, so it gets a name of its own.
 */
static void find_place(const char *outer_job, struct place *place)
{
    uint32_t pid_namespace = TRACE_INITIAL_PID_NAMESPACE;

    process_pid_namespace(&pid_namespace);
    text_format(place->local, sizeof(place->local), "@halter/tracer/%u/%s", pid_namespace,
                outer_job);
    place->in_first_namespace = pid_namespace == TRACE_INITIAL_PID_NAMESPACE;
    place->address = place->in_first_namespace && !*outer_job ? tracer_address() : place->local;
    place->idle_exit = *outer_job ? "0" : IDLE_EXIT;
}

int tracer_reach(const char *outer_job)
{
    struct place place;
    int fd = connect_to(tracer_address());

    if (fd >= 0 || fd == -EAGAIN)
        return fd;
    find_place(outer_job, &place);

    int local_fd = place.address == place.local ? connect_to(place.local) : fd;

    return local_fd >= 0 ? local_fd : fd;
}

int tracer_connect(const char *outer_job, struct error *error)
{
    uint64_t deadline = clock_now_usec() + QUEUE_PATIENCE_USEC;
    struct place place;
    int fd;

    while ((fd = tracer_reach(outer_job)) == -EAGAIN && clock_now_usec() < deadline)
        usleep(QUEUE_RETRY_USEC);
    if (fd >= 0)
        return fd;
    if (fd == -EAGAIN)
        return error_set(error, fd, "the tracer at %s takes no connection; restart it",
                         tracer_address());
    find_place(outer_job, &place);
    if (geteuid() != 0)
        return error_set(error, fd, "no tracer answers at %s; %s", tracer_address(),
                         place.in_first_namespace ? START_REMEDY
                                                  : enclosure_remedy(WANT_TRACER, START_REMEDY));

    fd = start_and_connect(place.address, place.idle_exit);
    return fd < 0 ? error_system(error, fd, "cannot start a tracer at %s", place.address) : fd;
}

void tracer_start(const char *outer_job)
{
    struct place place;

    find_place(outer_job, &place);

    cleanup_close int listen_fd = listener_open(place.address);

    if (listen_fd >= 0 && syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0) == 0) {
        setsid();
        become_tracer(listen_fd, place.address, place.idle_exit);
    }
}
