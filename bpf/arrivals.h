/*
 * A job that is another's cgroup, such as a service or a container, has processes that descend from
 * none of its own: those of `podman exec` or ExecReload=. They join the job as they enter the
 * cgroup, and whatever leaves the cgroup leaves the job.
 */
#pragma once

#include "members.h"

#define CGROUP_LEVELS_MAX 32
#define CLAIMS_MAX 4

/* To job numbers. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, TRACE_JOBS_MAX);
    __type(key, struct trace_cgroup);
    __type(value, __u32);
} cgroups SEC(".maps");

struct claims {
    __u64 cgroup;
    __u64 count;
    __u32 hierarchy;
    __u32 jobs[CLAIMS_MAX];
};

static long add_claim(__u32 level, struct claims *claims)
{
    struct cgroup *cgroup = (struct cgroup *)claims->cgroup;
    struct trace_cgroup key = {BPF_CORE_READ(cgroup, kn, id), claims->hierarchy};
    __u32 *number = bpf_map_lookup_elem(&cgroups, &key);

    if (number) {
        claims->jobs[AT_MOST(claims->count, CLAIMS_MAX - 1)] = *number;
        claims->count = OPAQUE(claims->count + 1);
    }
    claims->cgroup = (__u64)BPF_CORE_READ(cgroup, self.parent, cgroup);
    return !claims->cgroup;
}

static __always_inline bool is_listed(const __u32 *numbers, int count, __u32 number)
{
    for (int i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* Returns whether the process is new to the job. An ordinary user gets only what they could kill.
 */
__noinline int member_enter(__u64 task_address, __u32 number)
{
    struct task_struct *task = (struct task_struct *)task_address;
    struct trace_job *job = job_find(number);
    __u32 pid = pid_search(task_address, tracer_pid_namespace);
    __u32 uid = BPF_CORE_READ(task, cred, uid.val);
    /* Whether its owner may look at it is not known until an exec, or until the tracer checks. */
    struct trace_member fresh = {.start_nsec = BPF_CORE_READ(task, group_leader, start_time),
                                 .uid = uid,
                                 .namespace_uid = namespace_owner(task_address, uid),
                                 .flags = TRACE_MEMBER_PRIVILEGED};

    if (!job || !pid || BPF_CORE_READ(task, signal, live.counter) == 0 ||
        (job->owner_uid != 0 && job->owner_uid != uid && job->owner_uid != fresh.namespace_uid))
        return 0;
    fresh.payer = (__u16)job->payer;
    member_insert(pid, &fresh, BPF_NOEXIST);

    struct trace_member *member = bpf_map_lookup_elem(&members, &pid);

    if (member && is_listed(member->jobs, TRACE_NESTING_MAX, number))
        return 0;
    for (int i = 0; member && i < TRACE_NESTING_MAX; i++) {
        if (!job_find(member->jobs[i])) {
            member->jobs[i] = number;
            return 1;
        }
    }
    __sync_fetch_and_add(&job->lost_forks, 1);
    return 0;
}

static __always_inline void trace_arrival(const struct task_struct *task, __u64 task_address,
                                          __u64 cgroup)
{
    struct claims claims = {.cgroup = cgroup,
                            .hierarchy =
                                (__u32)BPF_CORE_READ((struct cgroup *)cgroup, root, hierarchy_id)};
    struct trace_header record = {.type = TRACE_LEFT};
    struct trace_member *member = member_find(task);

    bpf_loop(CGROUP_LEVELS_MAX, add_claim, &claims, 0);
    header_fill(&record, task);
    for (int i = 0; member && i < TRACE_NESTING_MAX; i++) {
        struct trace_job *job = job_find(member->jobs[i]);

        if (job && job->cgroup.id && job->cgroup.hierarchy == claims.hierarchy &&
            !is_listed(claims.jobs, CLAIMS_MAX, member->jobs[i])) {
            member->jobs[i] = TRACE_NO_SUCH_JOB;
            job_deliver(job, task, &record, sizeof(record));
        }
    }
    record.type = TRACE_ENTERED;
    for (int i = 0; i < CLAIMS_MAX; i++) {
        struct trace_job *job = job_find(claims.jobs[i]);

        if (job && member_enter(task_address, claims.jobs[i]))
            job_deliver(job, task, &record, sizeof(record));
    }
}
