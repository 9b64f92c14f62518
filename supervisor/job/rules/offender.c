/* Finding and killing one process of the job. Its pid may have passed to another by now. */
#include "job/supervisor.h"

bool offender_find(struct supervisor *supervisor, pid_t pid, uint64_t seen_usec,
                   struct process_identity *identity)
{
    if (pid <= 0 || process_identify(pid, identity) < 0 || identity->dying)
        return false;

    uint64_t now = supervisor->origin_usec ? job_time_usec(supervisor) : 0;

    /* A process that started after the one that we saw is not that one. */
    return process_is_older_than(identity, now - MIN(now, seen_usec)) &&
           members_contain(supervisor, pid) > 0;
}

void offender_kill(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks,
                   enum verdict verdict, const char *reason)
{
    struct tree family[2] = {{0}};

    execs_note_death(supervisor, pid, 0, verdict, reason);
    /*
     * The descendants are stopped first, so that none is orphaned out of sight. The offender
     * itself is not, since its shell would see that; a second look finds its last fork.
     */
    members_prepare_stop(supervisor);
    members_stop_below(supervisor, pid, &family[0]);
    process_signal(pid, start_ticks, SIGKILL);
    members_stop_below(supervisor, pid, &family[1]);
    for (size_t i = 0; i < ARRAY_SIZE(family); i++) {
        for (size_t j = 0; j < family[i].count; j++)
            process_signal(family[i].members[j].pid, family[i].members[j].identity.start_ticks,
                           SIGKILL);
        tree_free(&family[i]);
    }
    restraints_forget(supervisor, pid);
    offender_note_death(supervisor, pid, verdict, reason);
}

void offender_note_death(struct supervisor *supervisor, pid_t pid, enum verdict verdict,
                         const char *reason)
{
    struct hits *hits = &supervisor->hits;

    if (hits->command)
        return;
    hits->verdict = verdict;
    hits->command = members_is_command(supervisor, pid) && !supervisor->result.command_ended;
    hits->oom_kills_before = job_oom_kills(supervisor);
    error_format(&hits->reason, 0, "%s", reason);
}

bool offender_decide(struct supervisor *supervisor, int wait_status)
{
    const struct hits *hits = &supervisor->hits;

    if (hits->command && WIFSIGNALED(wait_status))
        return result_decide(&supervisor->result, hits->verdict, "%s", hits->reason.text);
    /* Of a kill by a rule and one for memory, the later is what the command passed on. */
    if (hits->reason.text[0] && WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EXIT_KILLED &&
        hits->oom_kills_before == job_oom_kills(supervisor))
        return result_decide(&supervisor->result, hits->verdict,
                             "The command passed on the status of a child. %s", hits->reason.text);
    return false;
}
