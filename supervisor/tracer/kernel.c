#include "tracer/kernel.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tracer/programs.h"
#include "tracer/rings.h"
#include "tracer/roll.h"
#include "util/text.h"

/* So that even many users together cannot keep root out. */
#define JOBS_KEPT_FOR_ROOT 256

struct kernel {
    struct programs *programs;
    struct roll roll;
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
    r = roll_open(&kernel->roll, maps.members, maps.jobs, maps.headcounts);
    if (r < 0)
        return error_system(error, r, "cannot map the counts of traced processes");
    kernel->jobs_fd = maps.jobs;
    kernel->cgroups_fd = maps.cgroups;
    rings_init(&kernel->rings, maps.rings, maps.gates);
    *result = pointer_take(&kernel);
    return 0;
}

void kernel_wake(struct kernel *kernel)
{
    /* A failure comes up again, with someone to tell, when they are needed. */
    programs_attach(kernel->programs, PURPOSE_TRACE, &(struct error){0});
}

void kernel_rest(struct kernel *kernel)
{
    /* Processes that outlived their jobs would now exit unseen. */
    if (kernel->job_count == 0 && programs_detach(kernel->programs))
        roll_clear(&kernel->roll);
}

/* From what the kernel has at hand: the root may be on a file system that a user serves. */
static struct trace_root find_root(pid_t pid)
{
    struct statx status = {0};
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/root", pid);
    statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &status);
    return (struct trace_root){status.stx_mnt_id, status.stx_ino};
}

int kernel_add_process(struct kernel *kernel, pid_t pid, uint64_t held_usec, struct traced_job *job,
                       struct error *error)
{
    struct trace_root root = find_root(pid);

    if (!job->has_root)
        job->root = root;
    job->has_root = true;

    struct enrolment enrolment = {pid, held_usec,
                                  root.mount == job->root.mount && root.inode == job->root.inode};

    return roll_enrol(&kernel->roll, &enrolment, job->number, error);
}

void kernel_remove_process(struct kernel *kernel, pid_t pid, const struct traced_job *job)
{
    roll_expel(&kernel->roll, pid, job->number);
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

int kernel_add_job(struct kernel *kernel, const struct owner *owner, struct traced_job *job,
                   struct error *error)
{
    struct ring ring;

    if (owner->uid != 0 && kernel->job_count >= TRACE_JOBS_MAX - JOBS_KEPT_FOR_ROOT)
        return error_set(error, -EUSERS, "the host has as many traced jobs as the tracer can take");

    int r = programs_attach(kernel->programs, PURPOSE_TRACE, error);

    if (r >= 0)
        r = rings_take(&kernel->rings, &ring, error);
    if (r < 0)
        return r;

    cleanup_close int ring_fd = ring.fd;
    struct trace_job entry = {.ring_slot = ring.slot,
                              .owner_uid = owner->uid,
                              .pid_namespace = owner->pid_namespace,
                              .payer = roll_find_payer(&kernel->roll, owner->payer)};

    *job = (struct traced_job){++kernel->last_number, ring.slot, kernel_skipped_runs(kernel)};
    kernel->job_count++;
    if (bpf_map_update_elem(kernel->jobs_fd, &job->number, &entry, BPF_NOEXIST) < 0) {
        r = error_errno(error, "cannot trace one more job");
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
