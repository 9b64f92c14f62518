/* Putting a limit in force, at the start or later: by the kernel where it can, else by the sampler.
 */
#include <sys/resource.h>

#include "job/supervisor.h"
#include "util/text.h"

int limits_apply(struct supervisor *supervisor, enum limit limit, struct error *error)
{
    struct hold *hold = &supervisor->hold;
    int r = cgroup_set_limit(supervisor->cgroup, supervisor->limits, limit, error);
    bool sampled = r < 0 && supervisor->limits[limit] != UNLIMITED;

    /* What the job has used so far is no debt under a rate that begins now. */
    if (sampled && supervisor->result.sampled)
        hold->pacers[limit] = (struct pacer){.restarts = true};
    hold->limits[limit] = sampled;
    if (sampled)
        journal_degrade(supervisor, "%s: held by sampling, since %s", limit_name(limit),
                        error->text);
    return sampled ? r : 0;
}

int limits_apply_to_processes(struct supervisor *supervisor, enum limit limit, struct error *error)
{
    cleanup_tree struct tree tree = {0};
    struct rlimit wanted = {supervisor->limits[limit], supervisor->limits[limit]};
    int r = tree_list(getpid(), &tree);

    for (size_t i = 0; i < tree.count; i++)
        if (prlimit(tree.members[i].pid, spawn_resource(limit), &wanted, NULL) < 0 &&
            errno != ESRCH)
            r = negative_errno();
    if (r == 0)
        return 0;
    error_format(error, r,
                 "it could not be changed for every process (raising it needs privilege)");
    journal_degrade(supervisor, "%s: %s", limit_name(limit), error->text);
    return r;
}
