/* Getting the reason for an action to whoever can act on it, without flooding anyone. */
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <termios.h>

#include "job/supervisor.h"
#include "util/log.h"
#include "util/speak.h"
#include "util/text.h"

/* For each rule and destination: so many lines at once, and after that one an interval. */
#define BURST_LINES 5
#define INTERVAL_USEC (10 * USEC_PER_SEC)

static void report_folded(const struct plan *plan, struct fold *fold)
{
    cleanup_buffer struct buffer masked = {0};

    if (fold->folded > 0)
        log_notice("%s more for '%s' not shown; `halter events --kind action` lists each",
                   count_format(fold->folded).text, result_mask(plan, fold->rule, &masked));
    fold->folded = 0;
}

static struct fold *find_fold(struct supervisor *supervisor, const char *rule,
                              const struct stat *where)
{
    struct teller *teller = &supervisor->teller;
    struct fold *oldest = teller->folds;

    for (struct fold *fold = teller->folds; fold < teller->folds + FOLDS_MAX; fold++) {
        if (fold->rule == rule && fold->device == where->st_dev && fold->inode == where->st_ino)
            return fold;
        if (fold->used_usec < oldest->used_usec)
            oldest = fold;
    }
    report_folded(supervisor->plan, oldest);
    *oldest = (struct fold){.rule = rule, .device = where->st_dev, .inode = where->st_ino};
    return oldest;
}

/* Counts the line as folded if it is one too many. */
static bool folds(struct fold *fold)
{
    uint64_t now = fold->used_usec = clock_now_usec();

    if (fold->lines < BURST_LINES || now >= fold->line_usec + INTERVAL_USEC)
        return false;
    fold->folded++;
    return true;
}

/* A program that reads single keys draws its own screen, and would not repair it after a line. */
static bool is_screen(int fd)
{
    struct termios modes;

    return tcgetattr(fd, &modes) == 0 && !(modes.c_lflag & ICANON);
}

/* To a process's descriptor, or with -1 to our own standard error. Returns whether that is ours. */
static bool say(struct supervisor *supervisor, const struct deed *deed, int fd, const char *reason)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer line = {0};
    struct stat own = {0}, where = {0};

    fstat(STDERR_FILENO, &own);
    fstat(fd < 0 ? STDERR_FILENO : fd, &where);

    bool ours = own.st_dev == where.st_dev && own.st_ino == where.st_ino;
    struct fold *fold = find_fold(supervisor, deed->rule, &where);

    fold->pid = deed->actor ? deed->actor->pid : 0;
    if (folds(fold) || (ours && supervisor->options->quiet))
        return ours;
    if (deed->spares_screens && is_screen(fd < 0 ? STDERR_FILENO : fd)) {
        fold->folded++;
        return ours;
    }
    buffer_add_text(&text, reason);
    if (fold->folded > 0)
        buffer_printf(&text, " (%s more since the last line)", count_format(fold->folded).text);
    fold->folded = 0;
    fold->lines++;
    fold->line_usec = fold->used_usec;
    log_format_line(&line, buffer_text(&text));
    if (fd >= 0 && speak_line(fd, buffer_text(&line), line.length) == 0)
        return ours;
    log_notice("%s", buffer_text(&text));
    return true;
}

static int open_stderr(struct supervisor *supervisor, pid_t pid, uint64_t seen_usec)
{
    cleanup_close int pidfd = pidfd_open(pid, 0);
    struct process_identity identity;

    return pidfd >= 0 && offender_find(supervisor, pid, seen_usec, &identity)
               ? speak_open(pid, pidfd)
               : -1;
}

static int open_audience(struct supervisor *supervisor, const struct deed *deed)
{
    cleanup_close int fd = open_stderr(supervisor, deed->actor->pid, deed->seen_usec);

    if (fd >= 0)
        return fd_take(&fd);
    /* It is gone, but if its parent has a terminal then that is where it wrote. */
    fd = open_stderr(supervisor, deed->actor->ppid, deed->seen_usec);
    return fd >= 0 && isatty(fd) ? fd_take(&fd) : -1;
}

void tell(struct supervisor *supervisor, const struct deed *deed, const char *reason)
{
    struct teller *teller = &supervisor->teller;
    bool told_operator = false;

    if (deed->audience & TELL_OFFENDER && deed->actor) {
        /* A process in a loop is folded without a system call. */
        for (struct fold *fold = teller->folds; fold < teller->folds + FOLDS_MAX; fold++)
            if (fold->rule == deed->rule && fold->pid == deed->actor->pid &&
                deed->audience == TELL_OFFENDER && folds(fold))
                return;

        cleanup_close int fd = open_audience(supervisor, deed);

        told_operator = say(supervisor, deed, fd, reason);
    }
    if (!told_operator && (deed->audience & TELL_OPERATOR || (deed->audience && !deed->actor)))
        say(supervisor, deed, -1, reason);
}

void tell_finish(struct supervisor *supervisor)
{
    for (size_t i = 0; i < FOLDS_MAX; i++)
        report_folded(supervisor->plan, &supervisor->teller.folds[i]);
}
