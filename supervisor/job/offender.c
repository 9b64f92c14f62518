/* Finding and killing one process of the job. Its pid may have passed to another by now. */
#include <time.h>

#include "job/supervisor.h"

bool offender_find(const struct supervisor *supervisor, pid_t pid, uint64_t seen_usec,
                   struct process_identity *identity)
{
    struct timespec boot;

    if (pid <= 0 || process_identify(pid, identity) < 0 || identity->dying)
        return false;
    clock_gettime(CLOCK_BOOTTIME, &boot);

    uint64_t tick_usec = USEC_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t now_usec = (uint64_t)boot.tv_sec * USEC_PER_SEC + (uint64_t)boot.tv_nsec / 1000;
    uint64_t age_usec = now_usec - MIN(now_usec, identity->start_ticks * tick_usec);

    /* A process that started after the one that we saw is not that one. */
    return age_usec + tick_usec + seen_usec >= job_time_usec(supervisor) &&
           process_descends_from(pid, getpid()) > 0;
}

void offender_kill(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks,
                   const char *reason)
{
    struct tree family[2] = {{0}};

    /*
     * The descendants are stopped first, so that none is orphaned out of sight. The offender
     * itself is not, since its shell would see that; a second look finds its last fork.
     */
    tree_signal(pid, SIGSTOP, &family[0]);
    process_signal(pid, start_ticks, SIGKILL);
    tree_signal(pid, SIGSTOP, &family[1]);
    for (size_t i = 0; i < ARRAY_SIZE(family); i++) {
        for (size_t j = 0; j < family[i].count; j++)
            process_signal(family[i].members[j].pid, family[i].members[j].identity.start_ticks,
                           SIGKILL);
        tree_free(&family[i]);
    }
    restraints_forget(supervisor, pid);
    offender_note_death(supervisor, pid, reason);
}

void offender_note_death(struct supervisor *supervisor, pid_t pid, const char *reason)
{
    struct hits *hits = &supervisor->hits;

    if (hits->command)
        return;
    hits->command = pid == supervisor->spawn.pid && !supervisor->result.command_ended;
    hits->oom_kills_before = supervisor->monitor.kernel_oom_kills + supervisor->hold.oom_kills;
    error_format(&hits->reason, 0, "%s", reason);
}

bool offender_decide(struct supervisor *supervisor, int wait_status)
{
    const struct hits *hits = &supervisor->hits;

    if (hits->command && WIFSIGNALED(wait_status))
        return result_decide(&supervisor->result, VERDICT_RULE, "%s", hits->reason.text);
    /* Of a kill by a rule and one for memory, the later is what the command passed on. */
    if (hits->reason.text[0] && WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EXIT_KILLED &&
        hits->oom_kills_before == supervisor->monitor.kernel_oom_kills + supervisor->hold.oom_kills)
        return result_decide(&supervisor->result, VERDICT_RULE,
                             "The command passed on the status of a child. %s", hits->reason.text);
    return false;
}
