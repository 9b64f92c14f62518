/* Putting a limit in force, at the start or later: by the kernel where it can, else by the sampler.
 */
#include <sys/resource.h>

#include "job/adoption/adoption.h"
#include "util/text.h"

int limits_apply(struct supervisor *supervisor, enum limit limit, struct error *error)
{
    struct hold *hold = &supervisor->hold;
    uint64_t limits[LIMIT_COUNT];

    runtime_widen(supervisor->plan, memcpy(limits, supervisor->limits, sizeof(limits)));

    int r = cgroup_set_limit(supervisor->cgroup, limits, limit, error);
    /* A guest counts the job's tasks itself. The cgroup's count is a ceiling on the runtime's. */
    bool sampled = r < 0 && supervisor->limits[limit] != UNLIMITED &&
                   !(limit == LIMIT_PIDS && supervisor->plan->tier);

    /* What the job has used so far is no debt under a rate that begins now. */
    if (sampled && supervisor->result.sampled)
        hold->pacers[limit] = (struct pacer){.restarts = true};
    /* A cgroup is not charged for what its processes held before they came into it. */
    hold->limits[limit] = sampled || (limit == LIMIT_MEMORY && supervisor->adoption &&
                                      supervisor->limits[limit] != UNLIMITED);
    if (hold->limits[limit] && !sampled && !cgroup_is_foreign(supervisor->cgroup))
        journal_degrade(supervisor, "memory: the kernel holds what is allocated after the "
                                    "adoption, and sampling holds the total");
    if (sampled)
        journal_degrade(supervisor, "%s: held by sampling, since %s", limit_name(limit),
                        error->text);
    return sampled ? r : 0;
}

uint64_t limits_held_memory(const struct supervisor *supervisor)
{
    uint64_t limits[LIMIT_COUNT];

    runtime_widen(supervisor->plan, memcpy(limits, supervisor->limits, sizeof(limits)));

    uint64_t own = supervisor->hold.limits[LIMIT_MEMORY] ? limits_total_memory(limits) : UNLIMITED;

    return MIN(own, cgroup_inherited_memory(supervisor->cgroup));
}

void limits_reassert(struct supervisor *supervisor)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (cgroup_takes_limit(limit) && cgroup_limit_has_slipped(supervisor->cgroup, limit))
            limits_apply(supervisor, limit, &(struct error){0});
}

static int set_on_descendants(struct supervisor *supervisor, enum limit limit)
{
    cleanup_tree struct tree tree = {0};
    struct rlimit wanted = {supervisor->limits[limit], supervisor->limits[limit]};
    int r = members_list(supervisor, &tree);

    for (size_t i = 0; i < tree.count; i++)
        if (prlimit(tree.members[i].pid, spawn_resource(limit), &wanted, NULL) < 0 &&
            errno != ESRCH)
            r = negative_errno();
    return r;
}

int limits_apply_to_processes(struct supervisor *supervisor, enum limit limit, struct error *error)
{
    int r = supervisor->adoption ? intake_change_rlimit(supervisor, limit)
                                 : set_on_descendants(supervisor, limit);

    if (r == 0)
        return 0;
    error_format(error, r, "it could not be changed for every process%s",
                 supervisor->adoption ? "" : " (raising it needs privilege)");
    journal_degrade(supervisor, "%s: %s", limit_name(limit), error->text);
    return r;
}
