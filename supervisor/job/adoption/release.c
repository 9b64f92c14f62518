/* Leaving an adopted job's processes as they were found, from its ledger alone. */
#include "job/adoption/adoption.h"

#include "adopt/rlimits.h"
#include "util/hash.h"
#include "util/ledger.h"
#include "util/log.h"

/* A process that forks while its limit is put back leaves a child for the next round. */
#define ROUNDS_MAX 8

int release_note_process(struct supervisor *supervisor, const struct tree_member *process)
{
    return ledger_note(supervisor->journal.marker_fd,
                       json_pack("{si sI}", "pid", process->pid, "start",
                                 (json_int_t)process->identity.start_ticks));
}

void release_note_stop(struct supervisor *supervisor)
{
    struct adoption *adoption = supervisor->adoption;
    cleanup_pids struct pids others = {0};

    for (size_t i = 0; i < adoption->roster.count; i++) {
        const struct tree_member *member = &adoption->roster.members[i];

        if (member->identity.state == 'T' && !restraints_have_stopped(supervisor, member->pid))
            pids_add(&others, member->pid);
    }

    uint64_t hash = hash_bytes(others.items, others.count * sizeof(pid_t));

    if (adoption->has_noted_stop && hash == adoption->stopped_hash)
        return;

    json_t *pids = json_array();

    for (size_t i = 0; i < others.count; i++)
        json_array_append_new(pids, json_integer(others.items[i]));
    adoption->has_noted_stop = ledger_note(supervisor->journal.marker_fd,
                                           json_pack("{so}", "stopped_by_others", pids)) == 0;
    adoption->stopped_hash = hash;
}

void release_note_rest(struct supervisor *supervisor)
{
    const bool *held = supervisor->hold.limits;
    struct adoption *adoption = supervisor->adoption;

    if (supervisor->pause.active || supervisor->restraints.count > 0 || held[LIMIT_CPU] ||
        held[LIMIT_IO_READ] || held[LIMIT_IO_WRITE])
        return;
    if (cgroup_forget_freeze(supervisor->cgroup) || adoption->has_noted_stop)
        ledger_note(supervisor->journal.marker_fd,
                    json_pack("{sb sn}", "at_rest", true, "stopped_by_others"));
    adoption->has_noted_stop = false;
}

static const json_t *find_last(const json_t *ledger, const char *key)
{
    for (size_t i = json_array_size(ledger); i-- > 0;)
        if (json_object_get(json_array_get(ledger, i), key))
            return json_object_get(json_array_get(ledger, i), key);
    return NULL;
}

static void list_processes(const char *id, const json_t *ledger, struct tree *processes)
{
    cleanup_pids struct pids held = {0};

    for (size_t i = 0; i < json_array_size(ledger); i++) {
        const json_t *entry = json_array_get(ledger, i);

        if (json_object_get(entry, "pid"))
            tree_add(processes,
                     &(struct tree_member){(pid_t)json_get_quantity(entry, "pid"),
                                           {.start_ticks = json_get_quantity(entry, "start")}});
    }
    cgroup_list_noted(id, ledger, &held);
    for (size_t i = 0; i < held.count; i++)
        tree_add(processes, &(struct tree_member){held.items[i]});
    tree_renew(processes, true);
}

/* Children first, so that no shell wakes to find its child stopped. */
static void continue_stopped(const struct tree *processes, const json_t *stopped_by_others)
{
    cleanup_pids struct pids others = {0};

    for (size_t i = 0; i < json_array_size(stopped_by_others); i++)
        pids_add(&others, (pid_t)json_integer_value(json_array_get(stopped_by_others, i)));
    pids_sort(&others);
    /* Whatever its state: a stop that has been sent may not have taken effect yet. */
    for (size_t i = processes->count; i-- > 0;)
        if (!pids_sorted_contain(&others, processes->members[i].pid))
            process_signal(processes->members[i].pid, processes->members[i].identity.start_ticks,
                           SIGCONT);
}

static void restore_processes(const char *id, const json_t *ledger, bool after_crash)
{
    cleanup_tree struct tree processes = {0};
    const json_t *stopped_by_others = after_crash ? find_last(ledger, "stopped_by_others") : NULL;
    size_t changed = find_last(ledger, "lowered_to") != NULL;

    if (changed || json_is_array(stopped_by_others))
        list_processes(id, ledger, &processes);
    for (int round = 0; changed > 0 && round < ROUNDS_MAX; round++) {
        changed = 0;
        for (enum limit limit = LIMIT_FILES; limit <= LIMIT_ADDRESS_SPACE; limit++)
            changed += rlimits_restore(ledger, &processes, spawn_resource(limit));
        tree_renew(&processes, true);
    }
    if (json_is_array(stopped_by_others))
        continue_stopped(&processes, stopped_by_others);
}

int release_undo(const char *id, int ledger_fd, bool after_crash, struct strings *remarks)
{
    cleanup_json json_t *ledger = ledger_read(ledger_fd);

    if (!ledger)
        return -EIO;

    bool again = find_last(ledger, "undone") != NULL;

    if (!again)
        restore_processes(id, ledger, after_crash);

    int r = cgroup_release(id, ledger, after_crash, remarks);

    if (r < 0 && !again)
        ledger_note(ledger_fd, json_pack("{sb}", "undone", true));
    return r;
}

/* The ledger finds the others by descent from these. */
static void note_orphans(struct supervisor *supervisor)
{
    const struct tree *roster = &supervisor->adoption->roster;
    cleanup_pids struct pids all = {0};

    if (following_list(supervisor) < 0 || tree_pids(roster, &all) < 0)
        return;
    for (size_t i = 0; i < roster->count; i++)
        if (!pids_sorted_contain(&all, roster->members[i].identity.ppid))
            release_note_process(supervisor, &roster->members[i]);
}

bool release_job(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;
    cleanup_strings struct strings remarks = {0};
    int r = 0;

    if (supervisor->origin_usec)
        note_orphans(supervisor);
    cgroup_free(pointer_take(&supervisor->cgroup));
    if (supervisor->journal.marker_fd >= 0)
        r = release_undo(plan->id, supervisor->journal.marker_fd, false, &remarks);
    placeholders_end(supervisor);
    following_close(supervisor);
    for (size_t i = 0; i < remarks.count; i++) {
        journal_degrade(supervisor, RELEASE_REMARK_PREFIX "%s", remarks.items[i]);
        log_error("%s", remarks.items[i]);
    }
    plan->board->scope_stays = remarks.count > 0;
    if (r < 0 && remarks.count == 0 &&
        journal_degrade(supervisor,
                        RELEASE_REMARK_PREFIX "the job's cgroup could not be removed: %s",
                        strerror(-r)))
        log_error("cannot remove the cgroup of job %s: %s", plan->id, strerror(-r));
    return r == 0;
}
