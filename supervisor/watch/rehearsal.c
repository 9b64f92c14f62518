#include "watch/watch.h"

#include "job/job.h"
#include "util/log.h"

/* Adds its tree to `taken`, if it could be adopted. */
static int try_candidate(const struct candidate *candidate, const struct watched_policy *policy,
                         struct pids *taken, struct error *error)
{
    cleanup_target struct target target = {0};
    cleanup_tree struct tree tree = {0};

    if (tree_add(&target.processes, &candidate->process) < 0 ||
        tree_add(&tree, &candidate->process) < 0 || tree_renew(&tree, true) < 0)
        return error_memory(error);

    int r = adoptees_check(&tree, &target, policy->options.best_effort, error);
    return r < 0 || tree_pids(&tree, taken) == 0 ? r : error_memory(error);
}

int watch_rehearse(const struct watch_request *request, struct error *error)
{
    cleanup_policies struct policies policies = {0};
    cleanup_tree struct tree host = {0};
    cleanup_pids struct pids taken = {0};
    int r = policies_load(request->folder, &policies, error);

    if (r < 0)
        return r;
    r = tree_list_host(&host);
    /* For its order: an ancestor takes its descendants along. */
    if (r == 0)
        r = tree_renew(&host, false);
    if (r < 0)
        return error_system(error, r, "cannot list the processes");
    for (size_t i = 0; i < host.count; i++) {
        cleanup_candidate struct candidate candidate = {0};
        pid_t pid = host.members[i].pid;
        char id[JOB_ID_SIZE];

        if (pids_sorted_contain(&taken, pid) || candidate_read(pid, &candidate) < 0)
            continue;

        const struct watched_policy *policy = policies_find(&policies, &candidate);

        if (!policy || job_find_holder(pid, id))
            continue;
        if (try_candidate(&candidate, policy, &taken, error) == 0)
            request->report(request->userdata, &candidate, policy->name, NULL);
        else
            log_notice("the policy %s fits process %d, which cannot be adopted: %s", policy->name,
                       pid, error->text);
    }
    return 0;
}
