/*
 * The first process in gVisor. The command cannot be that itself: it would be deaf to signals, its
 * end would be that of its leftovers, and runsc gives a death by signal as an exit status.
 */
#include <sys/wait.h>

#include "tier/gvisor/guest/start.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

struct init {
    struct request request;
    int orders_fd, reports_fd;
    pid_t command; /* 0 once it has ended */
    int status;
    bool stopping; /* every process has been asked to */
    uint64_t kill_due_usec;
};

static void report(const struct init *init, struct gvisor_report message)
{
    if (fd_write_all(init->reports_fd, &message, sizeof(message)) < 0)
        _exit(EXIT_FAILURE);
}

static void start_command(struct init *init)
{
    struct gvisor_report outcome = {REPORT_NEWS, 0, TIER_STARTED};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 || (init->command = fork()) < 0)
        _exit(EXIT_FAILURE);
    if (init->command == 0) {
        outcome.news = request_execute(&init->request);
        outcome.status = errno;
        fd_write_all(ends[1], &outcome, sizeof(outcome));
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    (void)!read(ends[0], &outcome, sizeof(outcome));
    close(ends[0]);
    report(init, outcome);
}

static void obey(struct init *init)
{
    struct gvisor_order order;

    while (read(init->orders_fd, &order, sizeof(order)) == sizeof(order)) {
        pid_t foreground = init->request.terms.terminal ? tcgetpgrp(STDIN_FILENO) : -1;

        if (order.reach == TIER_REACH_ALL || !init->command)
            kill(-1, order.signal);
        else if (order.reach == TIER_REACH_GROUP)
            kill(foreground > 1 ? -foreground : -init->command, order.signal);
        else
            kill(init->command, order.signal);
        if (order.reach == TIER_REACH_ALL) {
            init->stopping = true;
            kill(-1, SIGCONT);
        }
    }
}

static int count_others(void)
{
    cleanup_closedir DIR *dir = opendir("/proc");
    uint64_t pid;
    int count = 0;

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        count += text_to_number(entry->d_name, &pid) == 0 && pid != 1;
    return count;
}

static void stop_leftovers(struct init *init)
{
    report(init, (struct gvisor_report){REPORT_NEWS, count_others(), TIER_LEFTOVERS});
    init->stopping = true;
    init->kill_due_usec = clock_now_usec() + init->request.terms.grace_usec;
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
}

/* Returns whether any process is left. */
static bool reap(struct init *init)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid == init->command && WIFSTOPPED(status)) {
            report(init, (struct gvisor_report){REPORT_STOPPED, WSTOPSIG(status)});
        } else if (pid == init->command) {
            init->command = 0;
            init->status = status;
        }
    }
    return pid == 0;
}

/* Returns false once the leftovers have had their time. */
static bool await_signal(const struct init *init, const sigset_t *signals)
{
    uint64_t left = less(init->kill_due_usec, clock_now_usec());
    struct timespec wait = {(time_t)(left / USEC_PER_SEC), (long)(left % USEC_PER_SEC * 1000)};

    if (left > 0)
        sigtimedwait(signals, NULL, init->kill_due_usec == USEC_NEVER ? NULL : &wait);
    return left > 0;
}

int main(void)
{
    static struct init init = {.kill_due_usec = USEC_NEVER};
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    init.orders_fd = open(EXCHANGE "/" EXCHANGE_ORDERS, O_RDONLY | O_CLOEXEC);
    init.reports_fd = open(EXCHANGE "/" EXCHANGE_REPORTS, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (init.orders_fd < 0 || init.reports_fd < 0 || request_read(&init.request) < 0)
        return EXIT_FAILURE;
    start_command(&init);
    while (reap(&init)) {
        obey(&init);
        if (!init.command && !init.stopping && !init.request.terms.waits_for_leftovers)
            stop_leftovers(&init);
        if (!await_signal(&init, &all))
            break;
    }
    report(&init, (struct gvisor_report){REPORT_ENDED, init.status});
    return EXIT_SUCCESS;
}
