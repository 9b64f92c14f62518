/* Finding the job that we run in, without anything in the environment that could be cleared. */
#include "cgroup/cgroup.h"
#include "job/plan.h"
#include "util/text.h"

bool job_find_outer(char id[JOB_ID_SIZE])
{
    struct process_identity ancestor = {.ppid = getppid()};

    /* A supervisor is a subreaper, so it stays an ancestor of everything in its job. */
    while (ancestor.ppid > 0 && process_identify(ancestor.ppid, &ancestor) == 0) {
        const char *found = text_after(ancestor.comm, SUPERVISOR_COMM_PREFIX);

        if (found && job_id_starts(found))
            return text_format(id, JOB_ID_SIZE, "%s", found);
    }
    /* From inside a PID namespace it is out of sight. */
    return cgroup_find_own_job(id);
}
