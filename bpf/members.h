/*
 * Who is traced, and for which jobs. The tracer enrols a job's first process; every child then
 * inherits its parent's entry. That works with any cgroup layout or none, and a process cannot
 * shed it.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "halter/trace_abi.h"
#include "kernel_types.h"

/*
 * The smaller of a value and a constant. Given plain C, the compiler may test one copy of the
 * value and use another, which older verifiers cannot follow.
 */
#define AT_MOST(value, most)                                                      \
    ({                                                                            \
        __u64 bounded = (value);                                                  \
        asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded) : "i"(most)); \
        bounded;                                                                  \
    })

/*
 * The value, in a way that the verifier cannot follow. Newer ones go round a loop until its state
 * on the stack stops changing, and would count along with a counter for ever.
 */
volatile __u64 unknown_zero = 0;
#define OPAQUE(value) ((__u64)(value) + unknown_zero)

/* Set by the tracer before it loads the programs. */
const volatile __u32 tracer_pid_namespace = TRACE_INITIAL_PID_NAMESPACE;

/* Preallocated, so that following a fork cannot fail for want of memory. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, TRACE_MEMBERS_MAX);
    __type(key, __u32);
    __type(value, struct trace_member);
} members SEC(".maps");

/* So that no user can fill the map above. The tracer counts through a mapping. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, TRACE_PAYERS_MAX);
    __type(key, __u32);
    __type(value, __s64);
} headcounts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, TRACE_JOBS_MAX);
    __type(key, __u32);
    __type(value, struct trace_job);
} jobs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, TRACE_JOBS_MAX);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 65536);
        });
} rings SEC(".maps");

/* The number is passed by value: older kernels take a key only from the stack or from a map. */
static __always_inline struct trace_job *job_find(__u32 number)
{
    return bpf_map_lookup_elem(&jobs, &number);
}

/*
 * Functions that are not static are verified once, however often they are called, which keeps
 * loading quick. They take kernel pointers as integers and must test their other pointers.
 */

/* The id of a task's process as a PID namespace sees it, or 0 if it does not. */
__noinline __u32 pid_search(__u64 task, __u32 namespace_inode)
{
    struct pid *pid = BPF_CORE_READ((struct task_struct *)task, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 0; level <= NAMESPACE_LEVELS_MAX && level <= deepest; level++) {
        struct upid *upid =
            (void *)&pid->numbers[0] + (__u64)level * bpf_core_type_size(struct upid);

        if (BPF_CORE_READ(upid, ns, ns.inum) == namespace_inode)
            return (__u32)BPF_CORE_READ(upid, nr);
    }
    return 0;
}

/* The copy turns a typed pointer into the integer that a global function can take. */
static __always_inline __u64 address_of(const void *pointer_in_kernel)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), pointer_in_kernel);
    return address;
}

static __always_inline __u32 pid_within(const struct task_struct *task, __u32 namespace_inode)
{
    if (namespace_inode == TRACE_INITIAL_PID_NAMESPACE)
        return (__u32)task->tgid;
    return pid_search(address_of(&task->group_leader), namespace_inode);
}

/* Who owns the task's outermost user namespace; `uid` if it is in none. */
__noinline __u32 namespace_owner(__u64 task, __u32 uid)
{
    struct user_namespace *users = BPF_CORE_READ((struct task_struct *)task, cred, user_ns);

    for (int i = 0; i <= NAMESPACE_LEVELS_MAX && BPF_CORE_READ(users, level) > 0; i++) {
        uid = BPF_CORE_READ(users, owner.val);
        users = BPF_CORE_READ(users, parent);
    }
    return uid;
}

/*
 * A process that the tracer enrolled is seen for the first time: note who it is and where its root
 * is. It may have run a setuid program since the tracer looked.
 */
__noinline int member_bind(struct trace_member *member, __u64 leader)
{
    struct task_struct *task = (struct task_struct *)leader;
    struct task_struct *current = (struct task_struct *)bpf_get_current_task();
    __u64 start_nsec = BPF_CORE_READ(task, start_time);

    /* A first thread that has exited has no root. */
    if (BPF_CORE_READ(current, group_leader) == task)
        task = current;

    const struct cred *cred = BPF_CORE_READ(task, cred);

    if (!member || start_nsec > (member->start_nsec & ~TRACE_UNBOUND))
        return 0;

    struct trace_job *job = job_find(member->jobs[0]);

    member->uid = BPF_CORE_READ(cred, euid.val);
    member->namespace_uid = namespace_owner(leader, member->uid);
    if (member->namespace_uid == member->uid &&
        BPF_CORE_READ(cred, egid.val) != BPF_CORE_READ(cred, gid.val))
        member->flags |= TRACE_MEMBER_PRIVILEGED;
    member->start_nsec = start_nsec;
    if (job && !job->root_dentry && !(member->flags & TRACE_MEMBER_OTHER_ROOT)) {
        job->root_mount = (__u64)BPF_CORE_READ(task, fs, root.mnt);
        job->root_dentry = (__u64)BPF_CORE_READ(task, fs, root.dentry);
    }
    return 0;
}

/* Returns whether the process is followed now. */
static __always_inline bool member_insert(__u32 pid, const struct trace_member *member, __u64 how)
{
    __u32 payer = member->payer;
    __s64 *count = payer ? bpf_map_lookup_elem(&headcounts, &payer) : NULL;

    if ((count && *count >= TRACE_MEMBERS_PER_PAYER) ||
        bpf_map_update_elem(&members, &pid, member, how) < 0)
        return false;
    if (count)
        __sync_fetch_and_add(count, 1);
    return true;
}

static __always_inline bool member_delete(__u32 pid, __u32 payer)
{
    __s64 *count = payer ? bpf_map_lookup_elem(&headcounts, &payer) : NULL;

    if (bpf_map_delete_elem(&members, &pid) < 0)
        return false;
    if (count)
        __sync_fetch_and_add(count, -1);
    return true;
}

static __always_inline struct trace_member *member_find(const struct task_struct *task)
{
    __u32 pid = pid_within(task, tracer_pid_namespace);
    struct trace_member *member = bpf_map_lookup_elem(&members, &pid);

    if (!member)
        return NULL;
    if (member->start_nsec & TRACE_UNBOUND)
        member_bind(member, address_of(&task->group_leader));
    if (member->start_nsec != task->group_leader->start_time)
        member = NULL;
    /* Else the compiler tests the times again in place of the pointer. */
    barrier_var(member);
    return member;
}

/* Notes, at an exec, what decides whether an ordinary user could ptrace the process. */
static __always_inline void member_note_exec(struct trace_member *member,
                                             const struct task_struct *task,
                                             const struct linux_binprm *program)
{
    member->uid = task->cred->euid.val;
    member->namespace_uid = namespace_owner(bpf_get_current_task(), member->uid);
    member->flags &= ~(__u32)(TRACE_MEMBER_PRIVILEGED | TRACE_MEMBER_VIA_ENV | TRACE_MEMBER_TOLD);
    if (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
        (program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP))
        member->flags |= TRACE_MEMBER_PRIVILEGED;
}

static __always_inline bool member_is_visible(const struct trace_member *member,
                                              const struct trace_job *job)
{
    return job->owner_uid == 0 ||
           (!(member->flags & TRACE_MEMBER_PRIVILEGED) &&
            (member->uid == job->owner_uid || member->namespace_uid == job->owner_uid));
}

static __always_inline void header_fill(struct trace_header *header, const struct task_struct *task)
{
    const struct task_struct *leader = task->group_leader;

    header->time_nsec = bpf_ktime_get_ns();
    header->start_nsec = leader->start_time;
    __builtin_memcpy(header->comm, __builtin_assume_aligned(leader->comm, 4), sizeof(header->comm));
}

/* An eighth of a ring. */
#define ANNOUNCE_BYTES (512 << 10)

/* By default only a reader that has asked for the next record is woken, and one that rests is not.
 */
static __always_inline __u64 wakeup_for(struct trace_job *job, const struct trace_header *record,
                                        __u64 size)
{
    job->unannounced += size;
    if (job->unannounced < ANNOUNCE_BYTES && record->type < TRACE_MOVED)
        return 0;
    job->unannounced = 0;
    return BPF_RB_FORCE_WAKEUP;
}

/* Returns whether the record is in the ring. */
static __always_inline bool job_deliver(struct trace_job *job, const struct task_struct *task,
                                        struct trace_header *record, __u64 size)
{
    void *ring = bpf_map_lookup_elem(&rings, &job->ring_slot);

    record->pid = pid_within(task, job->pid_namespace);
    record->ppid = pid_within(task->real_parent, job->pid_namespace);
    record->lost = (__u32)job->lost;
    if (ring && bpf_ringbuf_output(ring, record, size, wakeup_for(job, record, size)) == 0)
        return true;
    if (record->type != TRACE_FORK && record->type != TRACE_WAITING &&
        record->type != TRACE_ENTERED)
        __sync_fetch_and_add(&job->lost, 1);
    return false;
}

/* Sends a record to each job that the process is in, and whose owner may see it. */
static __always_inline void member_emit(const struct trace_member *member,
                                        const struct task_struct *task, struct trace_header *record,
                                        __u64 size)
{
    bool public = record->type == TRACE_EXIT && (member->flags & TRACE_MEMBER_BORDER);

    header_fill(record, task);
    for (int i = 0; i < TRACE_NESTING_MAX && member->jobs[i]; i++) {
        struct trace_job *job = job_find(member->jobs[i]);

        if (job && (public || member_is_visible(member, job)))
            job_deliver(job, task, record, size);
    }
}
