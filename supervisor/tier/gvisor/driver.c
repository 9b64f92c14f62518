/*
 * The runtime's first process, which stands for the command: it starts runsc, passes signals in and
 * news out, stops when the command does, and ends as it did.
 */
#include <poll.h>
#include <sodium.h>
#include <spawn.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "tier/gvisor/internal.h"
#include "util/file.h"
#include "util/message.h"
#include "util/signals.h"
#include "util/text.h"
#include "util/title.h"

#define LOG BUNDLE "/log"
#define PID_FILE BUNDLE "/pid"
#define REPORTS BUNDLE_EXCHANGE "/" EXCHANGE_REPORTS
/* So that a job that floods the file cannot keep us from its signals. */
#define REPORTS_AT_ONCE 64

static const char state_option[] = "--root=" BUNDLE "/state";

struct driver {
    const char *job_id;
    struct gvisor_terms terms;
    struct streams streams;
    int channel_fd, signal_fd, watch_fd, orders_fd, reports_fd;
    uint32_t told;       /* a bit for each type of news that the supervisor has had */
    bool may_be_stopped; /* our own pauses bring a SIGCONT too, which is not the guest's */
    bool ended;
    int status;
};

/* Out of the terminal's reach, and with no signal blocked. */
static pid_t start_runsc(const char *const *words, const int *fds)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fds)
            posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
        else
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    int r = -posix_spawn(&pid, RUNSC, &actions, &attributes, (char **)words, (char *[]){NULL});

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return r < 0 ? r : pid;
}

static int explain_failure(struct error *error)
{
    cleanup_json json_t *entry = json_load_file(LOG, JSON_DISABLE_EOF_CHECK, NULL);

    return error_set(error, -EIO, "runsc did not start%s%s", entry ? ": " : "",
                     json_get_text(entry, "msg"));
}

/* Files are not cached, so that the job sees the host's changes and the sandbox's guards at once.
 */
static pid_t start_guest(struct driver *driver, struct error *error)
{
    const char *words[] = {"runsc",
                           state_option,
                           "--log=" LOG,
                           "--rootless",
                           "--ignore-cgroups",
                           "--file-access=shared",
                           "--overlay2=none",
                           driver->terms.own_network ? "--network=none" : "--network=host",
                           "run",
                           "--detach",
                           "--bundle=" BUNDLE,
                           "--pid-file=" PID_FILE,
                           driver->job_id,
                           NULL};
    pid_t pid = start_runsc(words, driver->streams.fds);
    uint64_t sentry;
    int status;

    streams_let_go(&driver->streams);
    if (pid < 0)
        return error_system(error, pid, "runsc could not be run");
    if (waitpid(pid, &status, 0) < 0 || status != 0 ||
        file_read_number(AT_FDCWD, PID_FILE, &sentry) < 0)
        return explain_failure(error);
    return (pid_t)sentry;
}

static void pass_signal(struct driver *driver, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool stops = signal_suspends(number);
    unsigned char reach = info->ssi_code == SI_KERNEL ? TIER_REACH_GROUP : TIER_REACH_COMMAND;
    char doorbell[8];

    if (number == SIGCHLD)
        return;
    message_receive(driver->channel_fd, &reach, sizeof(reach), NULL);
    if (number == SIGCONT && !driver->may_be_stopped)
        return;
    driver->may_be_stopped = stops || (driver->may_be_stopped && number != SIGCONT);

    struct gvisor_order order = {number == SIGCONT ? TIER_REACH_GROUP : reach, number};

    text_format(doorbell, sizeof(doorbell), "%d", DOORBELL);
    if (fd_write_all(driver->orders_fd, &order, sizeof(order)) == 0)
        start_runsc((const char *[]){"runsc", state_option, "kill", driver->job_id, doorbell, NULL},
                    NULL);
}

static void raise_plainly(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static void take_report(struct driver *driver, const struct gvisor_report *report)
{
    if (report->type == REPORT_ENDED) {
        driver->ended = true;
        driver->status = report->status;
    } else if (report->type == REPORT_STOPPED && report->status >= SIGSTOP &&
               report->status <= SIGTTOU) {
        driver->may_be_stopped = true;
        raise_plainly(report->status);
    } else if (report->type == REPORT_NEWS && report->news < TIER_FAILED &&
               !(driver->told >> report->news & 1)) {
        driver->told |= 1U << report->news;
        message_send(driver->channel_fd, &(struct tier_news){report->news, report->status},
                     sizeof(struct tier_news), -1);
    }
}

static void take_reports(struct driver *driver)
{
    struct gvisor_report reports[REPORTS_AT_ONCE];
    char events[4096];

    (void)!read(driver->watch_fd, events, sizeof(events));

    ssize_t length = read(driver->reports_fd, reports, sizeof(reports));

    for (ssize_t i = 0; i < length / (ssize_t)sizeof(*reports); i++)
        take_report(driver, &reports[i]);
}

/* Returns with the sentry dead, or killed. */
static void follow(struct driver *driver, pid_t sentry)
{
    struct signalfd_siginfo info;

    for (bool lives = true; lives;) {
        struct pollfd watched[] = {{driver->signal_fd, POLLIN, 0}, {driver->watch_fd, POLLIN, 0}};

        poll(watched, ARRAY_SIZE(watched), -1);
        while (read(driver->signal_fd, &info, sizeof(info)) == sizeof(info))
            pass_signal(driver, &info);
        for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
            lives &= pid != sentry;
        take_reports(driver);
        if (lives && driver->ended) {
            kill(sentry, SIGKILL);
            return;
        }
    }
}

static void inherit_terms(struct gvisor_terms *terms)
{
    terms->umask = umask(0077);
    for (int number = 1; number < NSIG; number++)
        if (signal_is_ignored(number))
            terms->ignored_signals |= UINT64_C(1) << (number - 1);
}

static int set_up(struct driver *driver, char **words, struct error *error)
{
    sigset_t all;

    inherit_terms(&driver->terms);
    signal(SIGCHLD, SIG_DFL);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int r = streams_open(&driver->streams);

    if (r < 0)
        return error_system(error, r, "its streams could not be connected");
    driver->terms.terminal = driver->streams.terminal;
    r = bundle_write(words, &driver->terms, error);
    if (r < 0)
        return r;
    if ((driver->signal_fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (driver->orders_fd =
             open(BUNDLE_EXCHANGE "/" EXCHANGE_ORDERS, O_WRONLY | O_APPEND | O_CLOEXEC)) < 0 ||
        (driver->reports_fd = open(REPORTS, O_RDONLY | O_CLOEXEC)) < 0 ||
        (driver->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0 ||
        inotify_add_watch(driver->watch_fd, REPORTS, IN_MODIFY) < 0)
        return error_errno(error, "its guest could not be watched");
    return 0;
}

static int drive(struct driver *driver, char **words, struct error *error)
{
    int r = set_up(driver, words, error);
    pid_t sentry = r < 0 ? r : start_guest(driver, error);

    if (sentry < 0)
        return sentry;
    follow(driver, sentry);
    /* The gofer and the sentry's stubs follow it, and are not to be taken for leftovers. */
    while (wait(NULL) > 0)
        continue;
    streams_finish(&driver->streams);
    return driver->ended ? 0 : error_set(error, -EIO, "gVisor's kernel ended before the command");
}

static bool read_words(struct driver *driver, char **words)
{
    uint64_t channel;

    for (size_t i = 0; i <= WORD_TEXTS; i++)
        if (!words[i])
            return false;
    if (text_to_number(words[WORD_CHANNEL], &channel) < 0)
        return false;
    driver->channel_fd = (int)channel;
    driver->job_id = words[WORD_JOB];
    return sodium_hex2bin((unsigned char *)&driver->terms, sizeof(driver->terms), words[WORD_TERMS],
                          strlen(words[WORD_TERMS]), NULL, NULL, NULL) == 0 &&
           fcntl(driver->channel_fd, F_SETFD, FD_CLOEXEC) == 0;
}

int gvisor_drive(char **words)
{
    static struct driver driver;
    struct tier_news failure = {TIER_FAILED};
    struct error error;

    if (!read_words(&driver, words))
        return EXIT_FAILURE;
    title_set("halter: gvisor %s", driver.job_id);
    if (drive(&driver, words, &error) < 0) {
        text_format(failure.text, sizeof(failure.text), "%s", error.text);
        message_send(driver.channel_fd, &failure, sizeof(failure), -1);
        /* If the cause was want of memory, this is how the supervisor expects it to show. */
        raise(SIGKILL);
    }
    /* The core would be ours, not the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    if (WIFSIGNALED(driver.status))
        raise_plainly(WTERMSIG(driver.status));
    return WIFEXITED(driver.status) ? WEXITSTATUS(driver.status) : EXIT_FAILURE;
}
