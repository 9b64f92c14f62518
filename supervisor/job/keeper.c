/*
 * The supervisor's parent. As a subreaper it inherits the whole job if the supervisor dies, and
 * it has no other children to mistake for the job's.
 *
 * It also stays in the caller's process group, as a witness. Nothing in a signal says whether it
 * was sent to the front alone, and must be passed on, or to the group, so that the command has it
 * already. But the kernel signals a group newest member first: if we have not had it by the time
 * that the front reports it, it was for the front alone.
 */
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cgroup/cgroup.h"
#include "job/result.h"
#include "trace/connect.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/message.h"
#include "util/signals.h"
#include "util/title.h"
#include "util/tree.h"

/* A signal that the front has not reported by then was meant for the keeper alone. */
#define WITNESS_USEC (2 * USEC_PER_SEC)
#define KILL_TIMEOUT_USEC (5 * USEC_PER_SEC)
#define KILL_RETRY_USEC (5 * USEC_PER_MSEC)

struct keeper {
    struct plan *plan;
    pid_t supervisor_pid; /* 0 once it is reaped */
    int supervisor_status;
    int signal_fd;
    int front_fd;
    int supervisor_fd;
    struct {
        pid_t sender;
        unsigned count;
        uint64_t time_usec;
    } witnessed[NSIG];
};

/* Returns whether any child is left. */
static bool reap(struct keeper *keeper)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid != keeper->supervisor_pid)
            continue;
        /* A stopped supervisor holds no limit. */
        if (WIFSTOPPED(status)) {
            kill(pid, SIGCONT);
        } else {
            keeper->supervisor_pid = 0;
            keeper->supervisor_status = status;
        }
    }
    return pid == 0;
}

static void take_signals(struct keeper *keeper)
{
    struct signalfd_siginfo info;

    while (read(keeper->signal_fd, &info, sizeof(info)) == sizeof(info)) {
        __auto_type entry = &keeper->witnessed[info.ssi_signo % NSIG];
        uint64_t now = clock_now_usec();

        if (info.ssi_signo == SIGCHLD || (pid_t)info.ssi_pid == keeper->plan->front_pid)
            continue;
        if (entry->sender != (pid_t)info.ssi_pid || now - entry->time_usec > WITNESS_USEC)
            entry->count = 0;
        entry->sender = (pid_t)info.ssi_pid;
        entry->time_usec = now;
        entry->count++;
    }
}

static bool went_to_group(struct keeper *keeper, const struct relayed_signal *relayed)
{
    __auto_type entry = &keeper->witnessed[relayed->signal % NSIG];
    int signal = relayed->signal;
    bool seen = entry->count > 0 && entry->sender == relayed->sender &&
                clock_now_usec() - entry->time_usec <= WITNESS_USEC;

    entry->count -= seen;
    /* A terminal sends these to the whole group, however many of them ran together on the way. */
    return seen || (relayed->code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT ||
                                                   signal_suspends(signal) || signal == SIGWINCH));
}

static void hear_front(struct keeper *keeper)
{
    struct relayed_signal relayed;
    ssize_t length = message_receive(keeper->front_fd, &relayed, sizeof(relayed), NULL);

    if (length == sizeof(relayed)) {
        take_signals(keeper);
        relayed.to_group = went_to_group(keeper, &relayed);
        message_send(keeper->supervisor_fd, &relayed, sizeof(relayed), -1);
    } else if (length != -EAGAIN) {
        /* The caller has moved on, and must not be kept waiting for our end of its pipes. */
        fd_close(&keeper->front_fd);
        fd_silence(STDOUT_FILENO);
        fd_silence(STDERR_FILENO);
        setsid();
    }
}

/* All that the supervisor ever says is that its tracer has died, and another is wanted. */
static void hear_supervisor(struct keeper *keeper)
{
    char word;
    ssize_t length = message_receive(keeper->supervisor_fd, &word, sizeof(word), NULL);

    if (length > 0)
        tracer_start(keeper->plan->outer_id);
    else if (length != -EAGAIN)
        fd_close(&keeper->supervisor_fd);
}

static void keep_watch(struct keeper *keeper)
{
    while (keeper->supervisor_pid) {
        struct pollfd watched[] = {{keeper->signal_fd, POLLIN, 0},
                                   {keeper->front_fd, POLLIN, 0},
                                   {keeper->supervisor_fd, POLLIN, 0}};

        poll(watched, ARRAY_SIZE(watched), -1);
        take_signals(keeper);
        reap(keeper);
        if (watched[1].revents)
            hear_front(keeper);
        if (watched[2].revents)
            hear_supervisor(keeper);
    }
}

static void clean_up(struct keeper *keeper)
{
    const struct plan *plan = keeper->plan;
    uint64_t deadline = clock_now_usec() + KILL_TIMEOUT_USEC;
    cleanup_tree struct tree tree = {0};

    /* The cgroup goes first: it stops a fork loop faster than a walk of the tree can. */
    if (plan->target)
        job_recover(&plan->store, plan->id, NULL);
    else
        cgroup_destroy(plan->id, plan->board->location);
    while (reap(keeper) && clock_now_usec() < deadline) {
        tree_signal(getpid(), SIGKILL, &tree);
        fd_wait_readable(keeper->signal_fd, clock_now_usec() + KILL_RETRY_USEC);
        take_signals(keeper);
    }
    /* Our record, and those of nested jobs, come last: a disk or a reader can hold them up. */
    jobs_recover(&plan->store);
    if (!plan->board->finished &&
        (keeper->front_fd < 0 || fd_wait_readable(keeper->front_fd, 0) > 0))
        result_deliver_lost(plan);
}

static int start_supervisor(struct keeper *keeper, int news_fd)
{
    int relay[2];
    int r = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? negative_errno() : message_pair(relay);

    if (r < 0)
        return r;

    cleanup_close int supervisor_relay_fd = relay[1];

    keeper->supervisor_fd = relay[0];
    keeper->signal_fd = signal_fd_open();
    if (keeper->signal_fd < 0)
        return keeper->signal_fd;
    keeper->supervisor_pid = fork();
    if (keeper->supervisor_pid == 0) {
        fd_close(&keeper->signal_fd);
        fd_close(&keeper->front_fd);
        fd_close(&keeper->supervisor_fd);
        _exit(supervisor_main(keeper->plan, news_fd, supervisor_relay_fd));
    }
    return keeper->supervisor_pid < 0 ? negative_errno() : 0;
}

int keeper_main(struct plan *plan, int news_fd, int relay_fd)
{
    struct keeper keeper = {.plan = plan, .front_fd = relay_fd};
    struct error error;

    prctl(PR_SET_NAME, "halter");
    title_set("halter: keeper %s", plan->id);
    if (plan->detach)
        setsid();

    int r = start_supervisor(&keeper, news_fd);
    if (r < 0) {
        error_format(&error, r, "cannot start the supervisor");
        plan->board->exit_status = result_deliver_error(plan, &error);
        plan->board->finished = true;
        return EXIT_FAILURE;
    }
    close(news_fd);
    fd_close(&plan->tracer_fd);
    plan_release_descriptors(plan);
    keep_watch(&keeper);
    if (keeper.supervisor_status != 0)
        clean_up(&keeper);
    return EXIT_SUCCESS;
}
