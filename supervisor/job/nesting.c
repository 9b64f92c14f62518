/* Finding the job that a process is in, without anything in its environment that could be cleared.
 */
#include "adopt/claim.h"
#include "cgroup/cgroup.h"
#include "job/plan.h"
#include "util/file.h"

/* A supervisor is a subreaper, so it stays an ancestor of everything that it launched. */
bool job_find_above(pid_t pid, char id[JOB_ID_SIZE])
{
    for (struct tree_member above = {pid};
         above.pid > 0 && process_identify(above.pid, &above.identity) == 0;
         above.pid = above.identity.ppid)
        if (supervisor_recognise(&above.identity, id) || claim_find_process(&above, id))
            return true;
    return false;
}

bool job_find_by_cgroup(const char *membership, char id[JOB_ID_SIZE])
{
    return cgroup_find_job(membership, id) || claim_find_cgroup(membership, id);
}

bool job_find_holder(pid_t pid, char id[JOB_ID_SIZE])
{
    cleanup_buffer struct buffer membership = {0};

    /* From inside a PID namespace the ancestors are out of sight. */
    return job_find_above(pid, id) || (process_read_cgroups(pid, &membership) == 0 &&
                                       job_find_by_cgroup(buffer_text(&membership), id));
}

bool job_find_outer(char id[JOB_ID_SIZE])
{
    char named[JOB_ID_SIZE];

    if (job_find_holder(getpid(), id))
        return true;
    /* A sandbox hides both its supervisor and its cgroup. */
    return file_read_text(AT_FDCWD, SANDBOX_JOB_FILE, named, sizeof(named)) >= 0 &&
           job_id_starts(named) && memcpy(id, named, JOB_ID_SIZE);
}
