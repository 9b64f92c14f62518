#include "job/adoption/target.h"

#include <signal.h>

#include "adopt/claim.h"
#include "adopt/container.h"
#include "cgroup/cgroup.h"
#include "halter/trace_protocol.h"
#include "job/job.h"
#include "util/text.h"

int target_add_process(struct target *target, pid_t pid, struct error *error)
{
    cleanup_buffer struct buffer status = {0};
    struct tree_member process = {pid};
    uint64_t leader = (uint64_t)pid;
    int r = process_identify(pid, &process.identity);

    if (r == -ESRCH && kill(pid, 0) < 0 && errno == EPERM)
        return error_set(error, -EPERM,
                         "process %d is another user's; run halter as that user or as root", pid);
    if (r == -ESRCH)
        return error_set(error, r, "there is no process %d", pid);
    if (r < 0)
        return error_system(error, r, "cannot look at process %d", pid);
    if (process.identity.dying)
        return error_set(error, -ESRCH, "process %d (%s) has exited", pid, process.identity.comm);
    if (process_read(pid, "status", &status) == 0)
        field_find(buffer_text(&status), "Tgid", &leader);
    if (leader != (uint64_t)pid)
        return error_set(error, -EINVAL, "%d is a thread; its process is %d", pid, (int)leader);
    if (tree_has(&target->processes, pid))
        return 0;
    buffer_printf(&target->description, "%s %d", target->processes.count ? "" : "pid", pid);
    return tree_add(&target->processes, &process) < 0 || target->description.failed
               ? error_memory(error)
               : 0;
}

static int find_container(const char *name, struct buffer *path, struct error *error)
{
    struct container container;
    int r = container_find(name, &container, error);

    return r < 0 ? r : cgroup_find_container(container.pid, container.id, path, error);
}

int target_set_cgroup(struct target *target, enum target_kind kind, const char *name,
                      struct error *error)
{
    static const char *const kinds[] = {"cgroup", "unit", "container"};
    int r = 0;

    if (!*name)
        r = error_set(error, -EINVAL, "the name is empty");
    else if (kind == TARGET_UNIT)
        r = cgroup_find_unit(name, &target->cgroup, error);
    else if (kind == TARGET_CONTAINER)
        r = find_container(name, &target->cgroup, error);
    else
        buffer_add_text(&target->cgroup, name);
    if (r < 0)
        return error_wrap(error, r, "--%s %s", kinds[kind], name);
    target->kind = kind;
    buffer_printf(&target->description, "%s %s", kinds[kind], name);
    return target->cgroup.failed || target->description.failed ? error_memory(error) : 0;
}

void target_free(struct target *target)
{
    tree_free(&target->processes);
    buffer_free(&target->cgroup);
    buffer_free(&target->description);
}

struct check {
    struct pids all;
    struct buffer membership; /* the last one that was found to be in no job */
};

static void check_free(struct check *check)
{
    pids_free(&check->all);
    buffer_free(&check->membership);
}

/* The whole line of ancestors, and each cgroup, is looked at once and not for every process. */
static bool find_holder(struct check *check, const struct tree_member *process,
                        char id[JOB_ID_SIZE])
{
    cleanup_buffer struct buffer membership = {0};
    bool is_elder = !pids_sorted_contain(&check->all, process->identity.ppid);

    if (claim_find_process(process, id) || (is_elder && job_find_above(process->identity.ppid, id)))
        return true;
    if (process_read_cgroups(process->pid, &membership) < 0 ||
        text_equal(buffer_text(&membership), buffer_text(&check->membership)))
        return false;
    buffer_clear(&check->membership);
    buffer_add_text(&check->membership, buffer_text(&membership));
    return job_find_by_cgroup(buffer_text(&membership), id);
}

static int check_one(struct check *check, const struct tree_member *process, bool may_be_anothers,
                     struct error *error)
{
    const char *comm = process->identity.comm;
    pid_t pid = process->pid;
    char id[JOB_ID_SIZE];

    if (pid == 1)
        return error_set(error, -EPERM,
                         "process 1 (%s) is the init process, and its tree is the whole system",
                         comm);
    if (process->identity.kernel_thread)
        return error_set(error, -EPERM, "process %d (%s) is a kernel thread", pid, comm);
    if (process_descends_from(getpid(), pid) > 0)
        return error_set(
            error, -EDEADLK,
            "the tree of process %d (%s) holds halter itself; run halter from another terminal",
            pid, comm);
    if (text_equal(comm, TRACER_COMM))
        return error_set(error, -EDEADLK,
                         "process %d is halter's own tracer, which other jobs rely on", pid);
    if (supervisor_recognise(&process->identity, id))
        return error_set(
            error, -EBUSY,
            "process %d is halter's own supervisor of job %s, whose processes are already in a job",
            pid, id);
    if (!may_be_anothers && kill(pid, 0) < 0 && errno == EPERM)
        return error_set(error, -EPERM, "process %d (%s) is another user's; run halter as root",
                         pid, comm);
    if (find_holder(check, process, id))
        return error_set(
            error, -EBUSY,
            "process %d (%s) is already in job %s; `halter set %s` changes that job's limits", pid,
            comm, id, id);
    return 0;
}

int adoptees_check(const struct tree *processes, const struct target *target, bool lenient,
                   struct error *error)
{
    CLEANUP(check_free) struct check check = {0};
    int r = tree_pids(processes, &check.all) < 0 ? error_memory(error) : 0;

    for (size_t i = 0; r == 0 && i < processes->count; i++) {
        const struct tree_member *process = &processes->members[i];

        if (tree_member_lives(process))
            r = check_one(&check, process, lenient && !tree_has(&target->processes, process->pid),
                          error);
    }
    return r;
}
