/*
 * The kernel counts the kills in a cgroup, but does not name its victims. So a command that dies
 * of SIGKILL died of memory if there is a kill that it has not been seen to outlive.
 */
#include <sys/wait.h>

#include "job/supervisor.h"
#include "util/text.h"

/* The counter moves just before the victim is signalled, and v1 calls just before that. */
#define SETTLE_USEC (50 * USEC_PER_MSEC)

static void on_memory_event(void *userdata)
{
    struct supervisor *supervisor = userdata;

    supervisor->monitor.oom_noticed_usec = job_time_usec(supervisor);
    timer_hasten(supervisor->monitor.timer, SETTLE_USEC / 10);
}

void oom_watch(struct supervisor *supervisor)
{
    /* Without the notice, kills are still found at the next sample. */
    cgroup_watch_memory(supervisor->cgroup, supervisor->loop, on_memory_event, supervisor);
}

static void describe_cause(const struct supervisor *supervisor, char *text, size_t size)
{
    uint64_t limit = supervisor->limits[LIMIT_MEMORY];

    if (cgroup_inherited_memory(supervisor->cgroup) < limits_total_memory(supervisor->limits))
        text_format(text, size,
                    "the job ran out of memory under the limit of the cgroup that it came from");
    else if (limit == UNLIMITED)
        text_format(text, size, "the host, or a cgroup around the job, ran out of memory");
    else
        text_format(text, size, "the job ran out of memory under --memory %s",
                    size_format(limit).text);
}

void oom_count(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;
    uint64_t kills = cgroup_oom_kills(supervisor->cgroup);
    char cause[128];

    if (kills != UNMEASURED || supervisor->hold.limits[LIMIT_MEMORY])
        supervisor->result.oom_kills =
            (kills == UNMEASURED ? 0 : kills) + supervisor->hold.oom_kills;
    if (kills != UNMEASURED && kills > monitor->kernel_oom_kills) {
        uint64_t fresh = kills - monitor->kernel_oom_kills;

        monitor->kernel_oom_kills = kills;
        monitor->oom_noticed_usec = job_time_usec(supervisor);
        describe_cause(supervisor, cause, sizeof(cause));
        journal_action(supervisor,
                       &(struct deed){"kill", limit_name(LIMIT_MEMORY), .audience = TELL_OPERATOR},
                       "The kernel killed %s process%s: %s.", count_format(fresh).text,
                       fresh == 1 ? "" : "es", cause);
    }
}

static bool is_settling(const struct supervisor *supervisor)
{
    uint64_t noticed = supervisor->monitor.oom_noticed_usec;

    return noticed && job_time_usec(supervisor) - noticed < SETTLE_USEC;
}

uint64_t oom_check(struct supervisor *supervisor)
{
    struct monitor *monitor = &supervisor->monitor;
    uint64_t now = job_time_usec(supervisor);
    bool recent = is_settling(supervisor);

    /* Samples can come every 2 ms; this file need not be read as often. */
    if (!recent && now < monitor->record_due_usec && !supervisor->result.command_ended &&
        monitor->kernel_oom_kills == monitor->oom_kills_outlived)
        return USEC_NEVER;
    oom_count(supervisor);
    if (is_settling(supervisor))
        return SETTLE_USEC / 2;
    execs_outlive_oom(supervisor);
    if (monitor->kernel_oom_kills > monitor->oom_kills_outlived &&
        members_command_lives(supervisor))
        monitor->oom_kills_outlived = monitor->kernel_oom_kills;
    return USEC_NEVER;
}

bool oom_blame(const struct supervisor *supervisor, struct result *result, bool passed_on)
{
    char cause[128];

    describe_cause(supervisor, cause, sizeof(cause));
    return result_decide(result, VERDICT_MEMORY, "The command %swas killed: %s.",
                         passed_on ? "passed on the status of a child that " : "", cause);
}

bool oom_decide(struct supervisor *supervisor, int wait_status)
{
    const struct monitor *monitor = &supervisor->monitor;

    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL &&
        (supervisor->hold.killed_command ||
         monitor->kernel_oom_kills > monitor->oom_kills_outlived))
        return oom_blame(supervisor, &supervisor->result, false);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EXIT_KILLED &&
        job_oom_kills(supervisor) > 0)
        return oom_blame(supervisor, &supervisor->result, true);
    return false;
}
