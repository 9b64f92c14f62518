/*
 * The process group of a sandboxed command. In the caller's it could signal the caller, and a shell
 * could not name the group that it has to give the terminal back to. So it gets its own, and the
 * terminal with it. Only where the terminal is also that of other members of the caller's group, as
 * in a pipeline or a script, does it stay among them, and the sandbox guards them instead.
 */
#include <termios.h>

#include "job/supervisor.h"
#include "util/file.h"

void group_choose(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;
    struct process_group *group = &supervisor->group;
    cleanup_close int terminal_fd =
        plan->detach ? -1 : open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK);

    group->own = !plan->detach &&
                 (terminal_fd < 0 || (plan->front_leads_group && tcgetsid(STDIN_FILENO) >= 0 &&
                                      isatty(STDOUT_FILENO)));
    if (group->own)
        group->terminal_fd = fd_take(&terminal_fd);
}

bool group_lend_terminal(struct supervisor *supervisor)
{
    struct process_group *group = &supervisor->group;

    if (group->terminal_fd < 0 || supervisor->pause.active ||
        tcgetpgrp(group->terminal_fd) != supervisor->relay.group)
        return false;

    bool lent = (group->foreground > 0 && tcsetpgrp(group->terminal_fd, group->foreground) == 0) ||
                tcsetpgrp(group->terminal_fd, supervisor->spawn.pid) == 0;

    group->foreground = 0;
    supervisor->plan->board->terminal_lent |= lent;
    return lent;
}

void group_reclaim_terminal(struct supervisor *supervisor)
{
    struct process_group *group = &supervisor->group;
    pid_t foreground = group->terminal_fd < 0 ? -1 : tcgetpgrp(group->terminal_fd);

    if (foreground > 0 &&
        (foreground == supervisor->spawn.pid || members_contain(supervisor, foreground) > 0) &&
        tcsetpgrp(group->terminal_fd, supervisor->relay.group) == 0)
        group->foreground = foreground;
}

/*
 * The kernel lets Ctrl-Z stop a group only if some member has a parent in its session. That must be
 * so for the command's exactly when it is for the caller's.
 */
bool group_begin(struct supervisor *supervisor)
{
    struct process_group *group = &supervisor->group;

    if (!group->own)
        return false;
    setpgid(supervisor->spawn.pid, supervisor->spawn.pid);
    group_lend_terminal(supervisor);
    if (getsid(0) == supervisor->relay.group)
        fd_close(&group->terminal_fd);
    return group->terminal_fd >= 0 && setpgid(0, 0) == 0;
}

bool group_take_stop(struct supervisor *supervisor, int signal)
{
    /* `fg` tells a job that is running nothing, so it is now that we learn of it. */
    if ((signal != SIGTTIN && signal != SIGTTOU) || !group_lend_terminal(supervisor))
        return false;
    relay_signal_group(supervisor, SIGCONT, supervisor->spawn.pid);
    return true;
}
