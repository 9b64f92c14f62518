/* Signals and job control: the command gets each signal once, and the front stops when it does. */
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#include "job/adoption/adoption.h"
#include "sample/alarms.h"
#include "util/file.h"
#include "util/message.h"
#include "util/signals.h"
#include "vm/carrier.h"

void relay_signal_group(struct supervisor *supervisor, int signal, pid_t group)
{
    cleanup_tree struct tree tree = {0};

    members_list(supervisor, &tree);
    for (size_t i = 0; i < tree.count; i++)
        if (group < 0 || getpgid(tree.members[i].pid) == group)
            process_signal(tree.members[i].pid, tree.members[i].identity.start_ticks, signal);
}

static void forward(struct supervisor *supervisor, int signal)
{
    if (!supervisor->result.command_ended)
        pidfd_send_signal(supervisor->spawn.pidfd, signal, NULL, 0);
    else /* We are waiting for leftovers, and they are all that the job is now. */
        relay_signal_group(supervisor, signal, -1);
}

/* A frozen job cannot answer a Ctrl-C, and must not be thawed just to ignore one. */
static bool ends_frozen_job(struct supervisor *supervisor, int signal)
{
    if (!supervisor->pause.frozen || (signal != SIGINT && signal != SIGTERM && signal != SIGHUP))
        return false;
    ending_begin(supervisor, VERDICT_KILLED, &(struct deed){.rule = "signal"},
                 "The job was killed: it was frozen, and halter got %s.", signal_name(signal).text);
    return true;
}

static bool needs_forwarding(const struct supervisor *supervisor,
                             const struct relayed_signal *relayed)
{
    if (!relayed->to_group)
        return true;
    if (supervisor->result.command_ended)
        return relayed->signal == SIGINT || relayed->signal == SIGTERM || relayed->signal == SIGHUP;
    /* Without halter the command would have led the group, and so could not have left it. */
    return supervisor->plan->front_leads_group &&
           getpgid(supervisor->spawn.pid) != supervisor->relay.group;
}

static void take_relayed(struct supervisor *supervisor, const struct relayed_signal *relayed)
{
    int signal = relayed->signal;
    bool stops = signal_suspends(signal);

    if (supervisor->adoption) {
        adoption_take_signal(supervisor, signal);
        if (stops)
            relay_command_stopped(supervisor, signal);
        return;
    }
    if (ends_frozen_job(supervisor, signal))
        return;
    /* The SIGCONT that ends a pause of ours would discard a Ctrl-Z, so that is sent again. */
    if (stops && supervisor->pause.active && supervisor->pause.by_signal) {
        pause_end(supervisor);
        if (relayed->to_group)
            relay_signal_group(supervisor, signal, supervisor->relay.group);
    }
    if (signal == SIGCONT)
        group_lend_terminal(supervisor);
    /* Its number cannot be another group's for as long as the command is not reaped. */
    if (supervisor->machine && supervisor->group.own && relayed->to_group) {
        pidfd_send_signal(supervisor->spawn.pidfd, signal,
                          &(siginfo_t){.si_signo = signal, .si_code = CARRIER_GROUP_CODE}, 0);
    } else if (supervisor->group.own && relayed->to_group && !supervisor->result.command_ended) {
        opaque_widen_signal(supervisor, false);
        kill(-supervisor->spawn.pid, signal);
    } else if (needs_forwarding(supervisor, relayed)) {
        forward(supervisor, signal);
    }
    /* With the command gone, there is no stop to wait for. */
    if (stops && supervisor->result.command_ended)
        relay_command_stopped(supervisor, signal);
}

static void lose_job(struct supervisor *supervisor, struct loop_source *source, const char *who)
{
    loop_enable(source, false);
    if (supervisor->adoption)
        ending_let_go(supervisor, VERDICT_LOST, "supervisor", "The job was let go because %s died.",
                      who);
    else
        ending_begin(supervisor, VERDICT_LOST, &(struct deed){.rule = "supervisor"},
                     "The job was killed because %s died.", who);
}

static void on_relay(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct relayed_signal relayed;
    ssize_t length = message_receive(fd, &relayed, sizeof(relayed), NULL);

    if (length == sizeof(relayed))
        take_relayed(userdata, &relayed);
    else if (length != -EAGAIN)
        lose_job(userdata, source, "halter's keeper process");
}

/* The front never writes here, so this is the end of it. */
static void on_front_gone(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    lose_job(userdata, source, "the halter process that started it");
}

static void on_signal(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct supervisor *supervisor = userdata;
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof(info)) != sizeof(info))
        return;

    int signal = (int)info.ssi_signo;

    if (alarms_sent(&info)) {
        monitor_take_alarm(supervisor);
        return;
    }
    if (signal == SIGCHLD)
        ending_reap(supervisor);
    /* What the job sends to its parent is not meant for itself, nor is the keeper's SIGCONT. */
    if (signal == SIGCHLD || signal == SIGCONT ||
        members_contain(supervisor, (pid_t)info.ssi_pid) > 0)
        return;
    if (supervisor->adoption)
        adoption_take_signal(supervisor, signal);
    else if (!ends_frozen_job(supervisor, signal))
        forward(supervisor, signal);
}

int relay_open(struct supervisor *supervisor)
{
    struct relay *relay = &supervisor->relay;

    relay->group = getpgrp();
    relay->front_pidfd = pidfd_open(supervisor->plan->front_pid, 0);
    /* The connection outlives the front by nothing, so while it stands the pid is the front's. */
    if (fd_wait_readable(relay->news_fd, 0) != 0)
        fd_close(&relay->front_pidfd);
    relay->signal_fd = signal_fd_open();
    return MIN(relay->signal_fd, 0);
}

int relay_watch(struct supervisor *supervisor)
{
    struct relay *relay = &supervisor->relay;
    struct loop *loop = supervisor->loop;
    int r = loop_add_fd(loop, NULL, relay->signal_fd, EPOLLIN, on_signal, supervisor);

    if (r >= 0)
        r = loop_add_fd(loop, NULL, relay->keeper_fd, EPOLLIN, on_relay, supervisor);
    if (r >= 0)
        r = loop_add_fd(loop, &relay->news_source, relay->news_fd, EPOLLIN, on_front_gone,
                        supervisor);
    return r;
}

bool relay_tell_front(struct supervisor *supervisor, struct news news)
{
    return supervisor->relay.news_fd >= 0 &&
           message_send(supervisor->relay.news_fd, &news, sizeof(news), -1) == 0;
}

/* A denial stops a process too, for as long as it takes us to read of it. */
static bool is_our_stop(struct supervisor *supervisor)
{
    struct process_identity command;

    tracing_catch_up(supervisor);
    return restraints_have_stopped(supervisor, supervisor->spawn.pid) ||
           process_identify(supervisor->spawn.pid, &command) < 0 || command.dying ||
           command.state != 'T';
}

void relay_command_stopped(struct supervisor *supervisor, int signal)
{
    struct relay *relay = &supervisor->relay;

    if (relay->news_fd < 0 || supervisor->plan->detach || group_take_stop(supervisor, signal) ||
        (signal == SIGSTOP && is_our_stop(supervisor)))
        return;
    relay->front_stopped = true;
    /* The front raises the others itself, since it has them blocked. */
    if (signal == SIGSTOP)
        pidfd_send_signal(relay->front_pidfd, SIGSTOP, NULL, 0);
    else
        relay_tell_front(supervisor, (struct news){NEWS_STOPPED, signal});
}

void relay_command_continued(struct supervisor *supervisor)
{
    if (!supervisor->relay.front_stopped)
        return;
    supervisor->relay.front_stopped = false;
    relay_tell_front(supervisor, (struct news){NEWS_CONTINUED, 0});
    pidfd_send_signal(supervisor->relay.front_pidfd, SIGCONT, NULL, 0);
}

void relay_dismiss_front(struct supervisor *supervisor, struct news news)
{
    struct relay *relay = &supervisor->relay;

    loop_remove(&relay->news_source);
    relay_tell_front(supervisor, news);
    fd_close(&relay->news_fd);
}
