#include "adopt/rlimits.h"

#include <sys/resource.h>

#include "util/ledger.h"
#include "util/units.h"

int rlimits_announce(int ledger_fd, unsigned resource, uint64_t value)
{
    return ledger_note(
        ledger_fd, json_pack("{si so}", "resource", resource, "lowered_to", json_quantity(value)));
}

/* prlimit takes no pidfd, so this is as close to the change as a check can be. */
static int set_soft(const struct tree_member *process, unsigned resource, struct rlimit limit)
{
    cleanup_close int pidfd = process_hold(process->pid, process->identity.start_ticks);

    if (pidfd < 0)
        return pidfd;
    return prlimit(process->pid, resource, &limit, NULL) < 0 ? negative_errno() : 1;
}

int rlimits_lower(int ledger_fd, const struct tree_member *process, unsigned resource,
                  uint64_t value, bool is_its_own)
{
    struct rlimit old;

    if (prlimit(process->pid, resource, NULL, &old) < 0)
        return negative_errno();
    if (old.rlim_cur <= value && !is_its_own)
        return 0;

    int r = ledger_note(ledger_fd, json_pack("{si sI si so}", "pid", process->pid, "start",
                                             (json_int_t)process->identity.start_ticks, "resource",
                                             resource, "soft", json_quantity(old.rlim_cur)));

    return r < 0 || old.rlim_cur <= value
               ? r
               : set_soft(process, resource, (struct rlimit){value, old.rlim_max});
}

/* Returns the announced value, and fills `notes` by pid. "" stands for the first. */
static uint64_t gather(const json_t *ledger, unsigned resource, json_t *notes)
{
    uint64_t lowered_to = UNMEASURED;

    for (size_t i = 0; i < json_array_size(ledger); i++) {
        json_t *entry = json_array_get(ledger, i);

        if (json_get_quantity(entry, "resource") != resource)
            continue;
        if (json_object_get(entry, "lowered_to")) {
            lowered_to = json_get_quantity(entry, "lowered_to");
            json_object_clear(notes);
            continue;
        }
        json_object_set(notes, count_format(json_get_quantity(entry, "pid")).text, entry);
        if (!json_object_get(notes, ""))
            json_object_set(notes, "", entry);
    }
    return lowered_to;
}

size_t rlimits_restore(const json_t *ledger, const struct tree *processes, unsigned resource)
{
    cleanup_json json_t *notes = json_object();
    cleanup_json json_t *inherited = json_object();
    uint64_t lowered_to = gather(ledger, resource, notes);
    size_t changed = 0;

    /* Parents come first, so each has been looked up by the time that its children are. */
    for (size_t i = 0; lowered_to != UNMEASURED && i < processes->count; i++) {
        const struct tree_member *process = &processes->members[i];
        struct unit_text pid = count_format((uint64_t)process->pid);
        json_t *note = json_object_get(notes, pid.text);
        struct rlimit limit;

        if (json_get_quantity(note, "start") != process->identity.start_ticks)
            note = json_object_get(inherited, count_format((uint64_t)process->identity.ppid).text);
        note = note ? note : json_object_get(notes, "");
        json_object_set(inherited, pid.text, note);
        if (!note || prlimit(process->pid, resource, NULL, &limit) < 0 ||
            limit.rlim_cur != lowered_to)
            continue;
        /* RLIM_INFINITY is noted as null, and reads back as itself. */
        limit.rlim_cur = MIN(json_get_quantity(note, "soft"), limit.rlim_max);
        changed += limit.rlim_cur != lowered_to && set_soft(process, resource, limit) > 0;
    }
    return changed;
}
