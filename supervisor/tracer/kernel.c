#include "tracer/kernel.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tracer/programs.h"
#include "tracer/rings.h"
#include "util/process.h"
#include "util/text.h"

struct kernel {
    struct programs *programs;
    int members_fd;
    int jobs_fd;
    int cgroups_fd;
    uint32_t last_number;
    size_t job_count;
    size_t cgroup_count;
    struct rings rings;
};

int kernel_load(struct kernel **result, struct error *error)
{
    cleanup_free struct kernel *kernel = calloc(1, sizeof(*kernel));
    struct program_maps maps;

    if (!kernel)
        return error_memory(error);

    int r = programs_load(&kernel->programs, &maps, error);

    if (r < 0)
        return r;
    kernel->members_fd = maps.members;
    kernel->jobs_fd = maps.jobs;
    kernel->cgroups_fd = maps.cgroups;
    rings_init(&kernel->rings, maps.rings, maps.gates);
    *result = pointer_take(&kernel);
    return 0;
}

void kernel_rest(struct kernel *kernel)
{
    uint32_t pid;

    if (kernel->job_count > 0 || !programs_detach(kernel->programs))
        return;
    /* Processes that outlived their jobs would now exit unseen. */
    while (bpf_map_get_next_key(kernel->members_fd, NULL, &pid) == 0 &&
           bpf_map_delete_elem(kernel->members_fd, &pid) == 0)
        continue;
}

/* Had it passed the exit hook before its entry was made, that would wait for the pid's next owner.
 */
static int check_enrolled(struct kernel *kernel, pid_t pid, struct error *error)
{
    struct process_identity identity;
    struct trace_member member;

    if (process_identify(pid, &identity) == 0 && !identity.dying)
        return 1;
    if (bpf_map_lookup_elem(kernel->members_fd, &pid, &member) == 0 && !member.start_nsec)
        bpf_map_delete_elem(kernel->members_fd, &pid);
    return error_set(error, -ESRCH, "the process is gone");
}

/* A process that is in a job already stays in it: that is how jobs nest. */
static int enrol(struct kernel *kernel, const struct enrolment *enrolment, uint32_t number,
                 bool shares_root, struct error *error)
{
    struct trace_member member = {0};
    struct trace_job outer;
    size_t depth = 0;
    bool known = false;

    bpf_map_lookup_elem(kernel->members_fd, &enrolment->pid, &member);
    for (size_t i = 0; i < TRACE_NESTING_MAX; i++) {
        uint32_t outer_number = member.jobs[i];

        member.jobs[i] = 0;
        known |= outer_number == number;
        if (outer_number != number &&
            bpf_map_lookup_elem(kernel->jobs_fd, &outer_number, &outer) == 0)
            member.jobs[depth++] = outer_number;
    }
    if (known && (enrolment->owner_uid == 0 || !(member.flags & TRACE_MEMBER_PRIVILEGED)))
        return 0;
    if (depth == TRACE_NESTING_MAX)
        return error_set(error, -ELOOP, "traced jobs nest at most %d deep", TRACE_NESTING_MAX);
    member.jobs[depth] = number;
    member.start_nsec = member.latest_exec = 0;
    member.flags = shares_root ? member.flags & ~(uint32_t)TRACE_MEMBER_OTHER_ROOT
                               : member.flags | TRACE_MEMBER_OTHER_ROOT;
    /* The caller has checked that this user could ptrace it. */
    if (enrolment->owner_uid != 0) {
        member.uid = member.namespace_uid = enrolment->owner_uid;
        member.flags &= ~(uint32_t)TRACE_MEMBER_PRIVILEGED;
    }
    if (bpf_map_update_elem(kernel->members_fd, &enrolment->pid, &member, BPF_ANY) < 0)
        return error_errno(error, "cannot follow one more process");
    return check_enrolled(kernel, enrolment->pid, error);
}

/* A folder can be the root of several mount namespaces, with other files beneath it in each. */
static struct process_root find_root(pid_t pid)
{
    struct statx status = {0};
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/root", pid);
    statx(AT_FDCWD, path, 0, STATX_INO | STATX_MNT_ID, &status);
    return (struct process_root){status.stx_mnt_id, status.stx_ino};
}

int kernel_add_process(struct kernel *kernel, const struct enrolment *enrolment,
                       const struct traced_job *job, struct error *error)
{
    struct process_root root = find_root(enrolment->pid);

    return enrol(kernel, enrolment, job->number,
                 root.mount == job->root.mount && root.inode == job->root.inode, error);
}

void kernel_withhold(struct kernel *kernel, pid_t pid)
{
    struct trace_member member;

    if (bpf_map_lookup_elem(kernel->members_fd, &pid, &member) < 0)
        return;
    member.flags |= TRACE_MEMBER_PRIVILEGED;
    bpf_map_update_elem(kernel->members_fd, &pid, &member, BPF_EXIST);
}

int kernel_add_cgroup(struct kernel *kernel, struct traced_job *job, struct trace_cgroup cgroup,
                      uid_t owner_uid, struct error *error)
{
    struct trace_job entry;

    if (job->cgroup.id)
        return error_set(error, -EEXIST, "a job has one cgroup");

    int r = programs_attach(kernel->programs, PURPOSE_ARRIVALS, error);

    if (r < 0)
        return r;
    /* Root's job takes the place of a user's, so that no user can keep root out. */
    if (bpf_map_lookup_elem(kernel->jobs_fd, &job->number, &entry) < 0 ||
        bpf_map_update_elem(kernel->cgroups_fd, &cgroup, &job->number,
                            owner_uid == 0 ? BPF_ANY : BPF_NOEXIST) < 0)
        return error_errno(error, "cannot follow the cgroup");
    job->cgroup = entry.cgroup = cgroup;
    kernel->cgroup_count++;
    if (bpf_map_update_elem(kernel->jobs_fd, &job->number, &entry, BPF_EXIST) < 0)
        return error_errno(error, "cannot follow the cgroup");
    return 0;
}

static void remove_cgroup(struct kernel *kernel, const struct traced_job *job)
{
    uint32_t holder;

    if (!job->cgroup.id)
        return;
    if (bpf_map_lookup_elem(kernel->cgroups_fd, &job->cgroup, &holder) == 0 &&
        holder == job->number)
        bpf_map_delete_elem(kernel->cgroups_fd, &job->cgroup);
    if (--kernel->cgroup_count == 0)
        programs_detach_arrivals(kernel->programs);
}

int kernel_add_job(struct kernel *kernel, const struct enrolment *enrolment, struct traced_job *job,
                   struct error *error)
{
    struct ring ring;
    int r = programs_attach(kernel->programs, PURPOSE_TRACE, error);

    if (r >= 0)
        r = rings_take(&kernel->rings, &ring, error);
    if (r < 0)
        return r;

    cleanup_close int ring_fd = ring.fd;
    struct trace_job entry = {.ring_slot = ring.slot,
                              .owner_uid = enrolment->owner_uid,
                              .pid_namespace = enrolment->pid_namespace};

    *job = (struct traced_job){++kernel->last_number, ring.slot, kernel_skipped_runs(kernel)};
    job->root = find_root(enrolment->pid);
    kernel->job_count++;
    if (bpf_map_update_elem(kernel->jobs_fd, &job->number, &entry, BPF_NOEXIST) < 0)
        r = error_errno(error, "cannot trace one more job");
    else
        r = enrol(kernel, enrolment, job->number, true, error);
    if (r < 0) {
        kernel_remove_job(kernel, job);
        return r;
    }
    return fd_take(&ring_fd);
}

int kernel_add_gate(struct kernel *kernel, struct traced_job *job, bool for_connects, int *table_fd,
                    int *anchor_fd, struct error *error)
{
    int r = programs_attach(kernel->programs, PURPOSE_DENY_EXEC, error);

    if (r == 0 && for_connects)
        r = programs_attach(kernel->programs, PURPOSE_DENY_CONNECT, error);
    if (r == 0 && !job->has_gate)
        r = *table_fd = rings_add_gate(&kernel->rings, job->ring_slot, error);
    if (r < 0)
        return r;
    job->has_gate = true;
    *anchor_fd = programs_anchor(kernel->programs);
    return 0;
}

void kernel_remove_job(struct kernel *kernel, struct traced_job *job)
{
    if (!job->number)
        return;
    remove_cgroup(kernel, job);
    bpf_map_delete_elem(kernel->jobs_fd, &job->number);
    rings_release(&kernel->rings, job->ring_slot);
    kernel->job_count--;
    job->number = 0;
}

void kernel_prepare(struct kernel *kernel)
{
    rings_prepare(&kernel->rings);
}

uint64_t kernel_skipped_runs(const struct kernel *kernel)
{
    return programs_skipped_runs(kernel->programs);
}

struct trace_losses kernel_losses(const struct kernel *kernel, const struct traced_job *job,
                                  uint64_t skipped_runs)
{
    struct trace_job entry = {0};

    bpf_map_lookup_elem(kernel->jobs_fd, &job->number, &entry);
    return (struct trace_losses){entry.lost, entry.lost_forks, skipped_runs - job->skipped_before};
}
