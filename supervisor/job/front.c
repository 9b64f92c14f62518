/* The process that the caller started. To the caller it must look like the command itself. */
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "cgroup/cgroup.h"
#include "job/result.h"
#include "record/store.h"
#include "util/file.h"
#include "util/log.h"
#include "util/message.h"
#include "util/signals.h"

struct front {
    struct plan plan;
    pid_t keeper_pid; /* 0 once it is reaped */
    int signal_fd;
    int news_fd;
    int relay_fd;
    bool may_leave; /* the job goes on without us */
    bool interrupted_from_terminal;
    int terminal_fd;
    struct termios terminal_modes;
};

static void front_free(struct front *front)
{
    fd_close(&front->signal_fd);
    fd_close(&front->news_fd);
    fd_close(&front->relay_fd);
    fd_close(&front->terminal_fd);
    plan_free(&front->plan);
}

/* In a pipeline the terminal's modes may be another program's, so they are left alone. */
static void remember_terminal(struct front *front)
{
    if (!front->plan.detach && !front->plan.target && isatty(STDOUT_FILENO) &&
        tcgetpgrp(STDIN_FILENO) == getpgrp() &&
        tcgetattr(STDIN_FILENO, &front->terminal_modes) == 0)
        front->terminal_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/* A shell does this for a command that dies of a signal, but it sees us exit. */
static void restore_terminal(const struct front *front, bool with_modes)
{
    pid_t foreground = front->terminal_fd < 0 ? -1 : tcgetpgrp(front->terminal_fd);

    /* A shell in the job may have been killed while it had the terminal. */
    if (foreground > 0 && kill(-foreground, 0) < 0 && errno == ESRCH &&
        tcsetpgrp(front->terminal_fd, getpgrp()) == 0)
        foreground = getpgrp();
    if (with_modes && foreground == getpgrp())
        tcsetattr(front->terminal_fd, TCSANOW, &front->terminal_modes);
}

/*
 * The supervisor sends news before it sends SIGCONT. So either we see the news here and call the
 * stop off, or the SIGCONT comes after the raise and undoes it.
 */
static void stop_like_command(const struct front *front, int signal_number)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, signal_number);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    if (fd_wait_readable(front->news_fd, 0) > 0)
        sigtimedwait(&set, NULL, &(struct timespec){0});
    else
        signal_suffer(signal_number);
}

static void hear_news(struct front *front)
{
    struct news news;
    ssize_t length = message_receive(front->news_fd, &news, sizeof(news), NULL);

    if (length == -EAGAIN)
        return;
    if (length != sizeof(news))
        fd_close(&front->news_fd);
    else if (news.type == NEWS_STOPPED)
        stop_like_command(front, news.signal);
    else if (news.type == NEWS_UNSYNCED)
        store_sync(&front->plan.store, front->plan.id);
    else if (news.type != NEWS_CONTINUED)
        front->may_leave = true;
}

/* As PID 1 we inherit orphans too, and reap them all. */
static void reap(struct front *front)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        if (pid == front->keeper_pid)
            front->keeper_pid = 0;
}

static void take_signal(struct front *front, const struct signalfd_siginfo *info)
{
    struct relayed_signal relayed = {(int)info->ssi_signo, (pid_t)info->ssi_pid, info->ssi_code,
                                     false};

    if (relayed.signal == SIGCHLD) {
        reap(front);
        return;
    }
    /* A SIGSTOP to the group has stopped the keeper as well. */
    if (relayed.signal == SIGCONT && front->keeper_pid)
        kill(front->keeper_pid, SIGCONT);
    if (relayed.signal == SIGINT && relayed.code == SI_KERNEL)
        front->interrupted_from_terminal = true;
    if (relayed.sender == 0 ||
        (relayed.sender != getpid() && relayed.sender != front->plan.board->supervisor_pid))
        message_send(front->relay_fd, &relayed, sizeof(relayed), -1);
}

static void wait_for_job(struct front *front)
{
    while (!front->may_leave && (front->news_fd >= 0 || front->keeper_pid)) {
        struct pollfd watched[] = {{front->signal_fd, POLLIN, 0}, {front->news_fd, POLLIN, 0}};
        struct signalfd_siginfo info;

        poll(watched, ARRAY_SIZE(watched), -1);
        while (read(front->signal_fd, &info, sizeof(info)) == sizeof(info))
            take_signal(front, &info);
        if (watched[1].revents)
            hear_news(front);
    }
}

static int start_keeper(struct front *front, struct error *error)
{
    int news[2], relay[2];
    int r = front->signal_fd = signal_fd_open();

    if (r >= 0)
        r = message_pair(news);
    if (r < 0)
        return error_system(error, r, "cannot start the supervisor");

    cleanup_close int supervisor_news_fd = news[1];

    front->news_fd = news[0];
    r = message_pair(relay);
    if (r < 0)
        return error_system(error, r, "cannot start the supervisor");

    cleanup_close int keeper_relay_fd = relay[1];

    front->relay_fd = relay[0];
    front->keeper_pid = fork();
    if (front->keeper_pid < 0)
        return error_errno(error, "cannot start the supervisor");
    if (front->keeper_pid == 0) {
        fd_close(&front->signal_fd);
        fd_close(&front->news_fd);
        fd_close(&front->relay_fd);
        fd_close(&front->terminal_fd);
        _exit(keeper_main(&front->plan, supervisor_news_fd, keeper_relay_fd));
    }
    return 0;
}

static int conclude(struct front *front)
{
    const struct plan *plan = &front->plan;
    const struct board *board = plan->board;

    if (!front->may_leave && !board->finished) {
        /* The keeper has done this already, unless it was killed too. */
        job_recover(&plan->store, plan->id, plan->target ? NULL : board->location);
        restore_terminal(front, true);
        return result_deliver_lost(plan);
    }
    if (!front->may_leave && !board->scope_stays)
        cgroup_await_scope_end(plan->id, board->location);
    if (board->signal || plan->options->isolation != ISOLATION_NONE)
        restore_terminal(front, board->signal != 0);
    /* A shell leaves a loop on Ctrl-C only if its child dies of the signal, as the command did. */
    if ((front->interrupted_from_terminal || board->terminal_lent) && board->signal == SIGINT &&
        board->exit_status == 128 + SIGINT) {
        raise(SIGINT);
        signal_suffer(SIGINT);
    }
    return plan->detach && front->may_leave ? EXIT_SUCCESS : board->exit_status;
}

int job_run(const struct launch *launch)
{
    CLEANUP(front_free)
    struct front front = {.signal_fd = -1, .news_fd = -1, .relay_fd = -1, .terminal_fd = -1};
    struct error error;

    log_wait_briefly();
    if (plan_make(&front.plan, launch, &error) < 0)
        return result_deliver_error(&front.plan, &error);
    /* The modes are read before the command can change them. */
    remember_terminal(&front);
    if (start_keeper(&front, &error) < 0)
        return result_deliver_error(&front.plan, &error);
    fd_close(&front.plan.tracer_fd);
    plan_release_descriptors(&front.plan);
    wait_for_job(&front);
    return conclude(&front);
}
