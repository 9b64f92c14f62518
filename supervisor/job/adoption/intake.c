/*
 * Putting running processes in the job's trace, cgroup and rlimits. None is stopped meanwhile,
 * since its shell would see that. Parents go first instead, and hand all three down to any later
 * child.
 */
#include "job/adoption/adoption.h"

#include "adopt/rlimits.h"
#include "adopt/survey.h"
#include "util/ledger.h"
#include "util/log.h"

/* Each round leaves only children that were forked during it, by a process not yet taken. */
#define ROUNDS_MAX 100

typedef int (*intake_step)(struct supervisor *supervisor, const struct tree_member *process,
                           struct error *error);

static bool rules_need_events(const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (subject_is_event(rules->items[i]->subject))
            return true;
    return rules->allowed.count > 0;
}

static void excuse(struct supervisor *supervisor, const char *part,
                   const struct tree_member *process, const struct error *cause)
{
    if (journal_degrade(supervisor, "%s: process %d (%s) is left out: %s", part, process->pid,
                        process->identity.comm, cause->text))
        log_notice("process %d (%s) is left out of the job's %s: %s", process->pid,
                   process->identity.comm, part, cause->text);
}

static int enrol(struct supervisor *supervisor, const struct tree_member *process,
                 struct error *error)
{
    const struct options *options = supervisor->options;

    if (!supervisor->trace)
        return 0;

    cleanup_close int pidfd = process_hold(process->pid, process->identity.start_ticks);
    int r = pidfd < 0 ? error_system(error, pidfd, "cannot hold it")
                      : trace_client_add(supervisor->trace, pidfd, error);

    if (r >= 0 || !tree_member_still_lives(process) || options->require & REQUIRE_TRACE ||
        rules_need_events(&options->rules))
        return r;
    excuse(supervisor, "trace", process, error);
    return 0;
}

static int move(struct supervisor *supervisor, const struct tree_member *process,
                struct error *error)
{
    return cgroup_take(supervisor->cgroup, process->pid, process->identity.start_ticks, error);
}

static int lower(struct supervisor *supervisor, const struct tree_member *process, bool is_its_own,
                 struct error *error)
{
    int changed = 0;

    for (enum limit limit = LIMIT_FILES; limit <= LIMIT_ADDRESS_SPACE; limit++) {
        uint64_t value = supervisor->limits[limit];
        int r = value == UNLIMITED ? 0
                                   : rlimits_lower(supervisor->journal.marker_fd, process,
                                                   spawn_resource(limit), value, is_its_own);

        if (r < 0)
            return error_system(error, r, "cannot set its --%s", limit_name(limit));
        changed |= r;
    }
    return changed;
}

static int lower_found(struct supervisor *supervisor, const struct tree_member *process,
                       struct error *error)
{
    return lower(supervisor, process, true, error);
}

static int lower_later(struct supervisor *supervisor, const struct tree_member *process,
                       struct error *error)
{
    return lower(supervisor, process, false, error);
}

/* Returns whether it changed any process. Once the job runs, one failure is no reason to end it. */
static int take_each(struct supervisor *supervisor, const struct tree *processes, intake_step step,
                     const char *part, struct error *error)
{
    int changed = 0;

    for (size_t i = 0; i < processes->count; i++) {
        const struct tree_member *process = &processes->members[i];
        int r = tree_member_lives(process) ? step(supervisor, process, error) : 0;

        changed |= r > 0;
        if (r >= 0 || !tree_member_still_lives(process))
            continue;
        if (!supervisor->origin_usec &&
            (!supervisor->options->best_effort || members_is_command(supervisor, process->pid)))
            return error_wrap(error, r, "cannot adopt process %d (%s)", process->pid,
                              process->identity.comm);
        excuse(supervisor, part, process, error);
    }
    return changed;
}

static int take_until_still(struct supervisor *supervisor, intake_step first, intake_step later,
                            const char *part, struct error *error)
{
    for (int round = 0; round < ROUNDS_MAX; round++) {
        int r = following_list(supervisor);

        if (r < 0)
            return error_system(error, r, "cannot list the processes");

        /* A copy, since a step can take in events, and those can bring the roster up to date. */
        cleanup_tree struct tree processes = {0};

        r = tree_copy(&supervisor->adoption->roster, &processes) < 0
                ? error_memory(error)
                : take_each(supervisor, &processes, round == 0 ? first : later, part, error);
        if (r <= 0)
            return r;
    }
    return error_set(error, -EAGAIN, "the processes fork faster than they can be adopted");
}

static int announce_rlimit(struct supervisor *supervisor, enum limit limit)
{
    return rlimits_announce(supervisor->journal.marker_fd, spawn_resource(limit),
                            supervisor->limits[limit]);
}

int intake_all(struct supervisor *supervisor, struct error *error)
{
    bool first = !supervisor->origin_usec;
    bool has_rlimits = false;
    /* The trace first: it is the quickest, and from then on no orphan goes unseen. */
    int r = supervisor->trace ? take_until_still(supervisor, enrol, enrol, "trace", error) : 0;

    if (r == 0)
        r = take_until_still(supervisor, move, move, "cgroup", error);
    for (enum limit limit = LIMIT_FILES; r == 0 && limit <= LIMIT_ADDRESS_SPACE; limit++) {
        has_rlimits |= supervisor->limits[limit] != UNLIMITED;
        if (first && supervisor->limits[limit] != UNLIMITED &&
            (r = announce_rlimit(supervisor, limit)) < 0)
            return error_system(error, r, "cannot note how to undo --%s", limit_name(limit));
    }
    if (r == 0 && has_rlimits)
        r = take_until_still(supervisor, first ? lower_found : lower_later, lower_later, "limits",
                             error);
    return r;
}

static void record_found(void *supervisor, const struct event *event)
{
    journal_event(supervisor, event);
}

void intake_record(struct supervisor *supervisor, const struct tree *processes, uint64_t time_usec)
{
    survey_processes(processes, time_usec, record_found, supervisor);
}

void intake_arrival(struct supervisor *supervisor, const struct tree_member *process)
{
    cleanup_tree struct tree family = {0};
    struct error error;

    if (tree_add(&family, process) < 0 || tree_renew(&family, true) < 0)
        return;
    for (size_t i = family.count; i-- > 0;)
        if (!cgroup_holds(supervisor->cgroup, family.members[i].pid))
            family.members[i] = family.members[--family.count];
    take_each(supervisor, &family, enrol, "trace", &error);
    take_each(supervisor, &family, lower_later, "limits", &error);
    /* One that is new will have its exec in the trace. */
    if (process->identity.start_ticks < supervisor->adoption->start_ticks &&
        !process->identity.forked)
        intake_record(supervisor, &family, job_time_usec(supervisor));
}

int intake_change_rlimit(struct supervisor *supervisor, enum limit limit)
{
    const struct tree *roster = &supervisor->adoption->roster;
    cleanup_json json_t *ledger = ledger_read(supervisor->journal.marker_fd);
    uint64_t value = supervisor->limits[limit];
    int r = ledger ? following_list(supervisor) : -EIO;

    if (r < 0)
        return r;
    rlimits_restore(ledger, roster, spawn_resource(limit));
    r = announce_rlimit(supervisor, limit);
    for (size_t i = 0; value != UNLIMITED && i < roster->count; i++) {
        int lowered = rlimits_lower(supervisor->journal.marker_fd, &roster->members[i],
                                    spawn_resource(limit), value, true);

        r = lowered < 0 && lowered != -ESRCH ? lowered : r;
    }
    return r;
}
