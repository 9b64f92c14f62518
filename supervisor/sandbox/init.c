/*
 * The first process of the PID namespace: it builds the sandbox, reaps orphans and keeps the guards
 * up. It keeps its capabilities, which is also why the job can neither trace it nor read its
 * memory.
 */
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "sandbox/internal.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/message.h"
#include "util/title.h"

#define SOCKET_SCAN_MSEC 1000
#define GUARD_POLL_MSEC 50
/* After changes that concern no guard, so that a job cannot keep us busy outside its limits. */
#define REST_USEC 1000

struct init {
    struct sandbox *sandbox;
    struct guards guards;
    int channel_fd;
    int signal_fd;
    uint64_t scan_due_usec;
};

static int make_network(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        return negative_errno();

    cleanup_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? negative_errno() : 0;
}

/* Whoever waits for one of the supervisor's pipes or locks must not wait for us too. */
static void close_all_but(int a_fd, int b_fd)
{
    int kept[] = {MIN(a_fd, b_fd), MAX(a_fd, b_fd)};
    unsigned first = 0;

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        if (kept[i] > (int)first)
            close_range(first, (unsigned)kept[i] - 1, 0);
        first = kept[i] < 0 ? first : (unsigned)kept[i] + 1;
    }
    close_range(first, ~0U, 0);
}

static int build(struct init *init, struct error *error)
{
    struct sandbox *sandbox = init->sandbox;
    int r = sandbox->identity->privileged ? 0 : identity_map_self(sandbox->identity);
    sigset_t children;

    if (r < 0)
        return error_system(error, r, "cannot set up a user namespace");
    r = sandbox->request.host_network ? 0 : make_network();
    if (r < 0)
        return error_system(error, r, "cannot set up a network namespace");
    fd_raise_limit();
    r = mounts_build(sandbox, error);
    if (r < 0)
        return r;
    close_all_but(init->channel_fd, sandbox->sockets_fd);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    init->signal_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (init->signal_fd < 0 || chdir("/") < 0)
        return error_errno(error, "cannot start its first process");
    r = guards_open(&init->guards, sandbox, error);
    if (r == 0 && sandbox->sockets_fd >= 0 && (r = sockets_mask(sandbox, false)) < 0)
        return error_system(error, r, "cannot cover the host's sockets");
    return r;
}

static void reap(struct init *init)
{
    struct shared *shared = init->sandbox->shared;
    struct signalfd_siginfo info;
    struct rusage usage;

    (void)!read(init->signal_fd, &info, sizeof(info));
    if (shared->killing)
        kill(-1, SIGKILL);
    while (!shared->holds_dead && waitpid(-1, NULL, WNOHANG | __WALL) > 0)
        continue;
    getrusage(RUSAGE_CHILDREN, &usage);
    shared->user_usec = timeval_usec(usage.ru_utime);
    shared->system_usec = timeval_usec(usage.ru_stime);
    shared->blocks_in = (uint64_t)usage.ru_inblock;
    shared->blocks_out = (uint64_t)usage.ru_oublock;
    /* Unlike a walk of the tree, this cannot miss a process that is being born. */
    if (shared->retiring && kill(-1, 0) < 0 && errno == ESRCH) {
        shared->empty = true;
        close(init->channel_fd);
        _exit(EXIT_SUCCESS);
    }
}

static void serve(const struct init *init)
{
    struct socket_order order;
    ssize_t length = message_receive(init->channel_fd, &order, sizeof(order), NULL);

    if (length == -EAGAIN)
        return;
    if (length != sizeof(order))
        _exit(EXIT_FAILURE);

    cleanup_close int fd = socket(order.domain, order.type, order.protocol);

    if (message_send(init->channel_fd, &(int){fd < 0 ? negative_errno() : 0}, sizeof(int), fd) < 0)
        _exit(EXIT_FAILURE);
}

static int keep_watch(struct init *init, struct error *error)
{
    struct sandbox *sandbox = init->sandbox;
    struct guards *guards = &init->guards;
    int r = 0;

    while (r == 0) {
        struct pollfd watched[] = {{init->signal_fd, POLLIN, 0},
                                   {init->channel_fd, POLLIN, 0},
                                   {guards->watch_fd, POLLIN, 0}};

        poll(watched, ARRAY_SIZE(watched),
             guards->polls              ? GUARD_POLL_MSEC
             : sandbox->sockets_fd >= 0 ? SOCKET_SCAN_MSEC
                                        : -1);
        if ((watched[2].revents && guards_take_changes(guards)) || guards->polls)
            r = guards_renew(guards, error);
        else if (watched[2].revents)
            usleep(REST_USEC);
        if (watched[0].revents)
            reap(init);
        if (watched[1].revents)
            serve(init);
        if (sandbox->sockets_fd >= 0 && clock_now_usec() >= init->scan_due_usec) {
            init->scan_due_usec = clock_now_usec() + SOCKET_SCAN_MSEC * USEC_PER_MSEC * 9 / 10;
            sockets_mask(sandbox, true);
        }
    }
    return r;
}

_Noreturn void init_main(struct sandbox *sandbox, int channel_fd)
{
    struct init init = {.sandbox = sandbox,
                        .channel_fd = channel_fd,
                        .scan_due_usec = clock_now_usec() + SOCKET_SCAN_MSEC * USEC_PER_MSEC / 2};
    struct shared *shared = sandbox->shared;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "halter");
    title_set("halter: sandbox %s", sandbox->request.job_id);

    int r = build(&init, &shared->failure);

    setsid();
    if (message_send(channel_fd, &r, sizeof(r), -1) < 0)
        _exit(EXIT_FAILURE);
    /* Our end is the end of all that is inside, which is better than a path that is not hidden. */
    if (r == 0)
        keep_watch(&init, &shared->failure);
    shared->failed = true;
    _exit(EXIT_FAILURE);
}
