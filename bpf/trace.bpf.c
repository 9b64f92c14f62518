/*
 * The kernel side of the tracer: its attachment points. They are BTF tracepoints and cgroup
 * hooks, which work where kprobes, fentry and BPF LSM are not allowed.
 */
#include "arrivals.h"
#include "files.h"
#include "gate_connect.h"
#include "gate_exec.h"
#include "gate_hold.h"
#include "processes.h"
#include "sockets.h"

/* The kernel lends its memory-reading helpers only to programs under a GPL-compatible licence. */
char program_license[] SEC("license") = "Dual MIT/GPL";

static __always_inline int trace_call(struct scratch *scratch)
{
    __u64 *arguments = scratch->call.arguments;
    int dir_fd = (int)arguments[0];
    __u64 flags = 0;

    switch (scratch->call.call) {
    case CALL_OPEN:
        return trace_open(scratch, AT_FDCWD, arguments[0], (__u32)arguments[1]);
    case CALL_CREAT:
        return trace_open(scratch, AT_FDCWD, arguments[0], O_CREAT);
    case CALL_OPENAT:
        return trace_open(scratch, dir_fd, arguments[1], (__u32)arguments[2]);
    case CALL_OPENAT2:
        bpf_probe_read_user(&flags, sizeof(flags), (void *)arguments[2]);
        return trace_open(scratch, dir_fd, arguments[1], flags);
    case CALL_OPEN_BY_HANDLE:
        return trace_open(scratch, dir_fd, 0, (__u32)arguments[2]);
    case CALL_UNLINK:
        return trace_delete(scratch, AT_FDCWD, arguments[0]);
    case CALL_UNLINKAT:
        return trace_delete(scratch, dir_fd, arguments[1]);
    case CALL_RENAME:
    case CALL_RENAMEAT:
    case CALL_RENAMEAT2:
        return trace_rename(scratch);
    case CALL_EXECVE:
        return trace_failed_exec(scratch, AT_FDCWD);
    case CALL_EXECVEAT:
        arguments[0] = arguments[1];
        arguments[1] = arguments[2];
        return trace_failed_exec(scratch, dir_fd);
    case CALL_CONNECT:
        return trace_connect(scratch, arguments[1], arguments[2], 0);
    case CALL_SENDTO:
        return arguments[4] ? trace_connect(scratch, arguments[4], arguments[5], arguments[3]) : 0;
    case CALL_SENDMSG:
    case CALL_SENDMMSG:
        return trace_messages(scratch);
    case CALL_IO_URING_SETUP:
        record_begin(scratch, TRACE_IO_URING);
        return scratch->call.result >= 0 ? record_emit(scratch) : 0;
    default:
        return 0;
    }
}

/* Every system call of the host passes through here, so the first lines are the ones that count. */
SEC("tp_btf/sys_exit")
int on_syscall_exit(const __u64 *context)
{
    const struct pt_regs *regs = (const struct pt_regs *)context[0];
    __u64 number = syscall_number(regs);

    barrier_var(number);
    if (number >= CALL_NUMBERS || !(native_calls[number] | compat_calls[number]))
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    bool compat = syscall_is_compat(task);
    __u32 call = compat ? compat_calls[number] : native_calls[number];
    __s64 result = compat ? (__s32)context[1] : (__s64)context[1];

    /* A successful exec has a tracepoint of its own. */
    if (call == CALL_NONE || ((call == CALL_EXECVE || call == CALL_EXECVEAT) && result >= 0))
        return 0;

    struct trace_member *member = member_find(task);
    struct scratch *scratch = member ? scratch_take(SCRATCH_SYSCALL, member) : NULL;

    if (!member || !scratch)
        return 0;
    scratch->call.call = call;
    scratch->call.result = result;
    syscall_read(&scratch->call, regs, compat);
    if (call == CALL_SOCKETCALL)
        socketcall_unpack(scratch);
    trace_call(scratch);
    if (member->denied_by)
        hold_refused(member);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(const __u64 *context)
{
    const struct task_struct *parent = (const struct task_struct *)context[0];
    const struct task_struct *child = (const struct task_struct *)context[1];
    struct trace_member *member = child->pid == child->tgid ? member_find(parent) : NULL;

    if (member)
        trace_fork(member, child);
    return 0;
}

static __always_inline int take_exec(const __u64 *context, bool gated)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct linux_binprm *program = (const struct linux_binprm *)context[2];
    struct trace_member *member = member_find(task);
    struct scratch *scratch =
        member ? scratch_take(gated ? SCRATCH_GATED_EXEC : SCRATCH_EXEC, member) : NULL;

    /* While one of the two programs takes the place of the other, both see an exec. */
    if (!member || !scratch || member->latest_exec == task->self_exec_id)
        return 0;
    member->latest_exec = task->self_exec_id;

    __u64 program_address = address_of(&context[2]);

    member_note_exec(member, task, program);
    record_build_exec(scratch, program_address);

    __u32 denied_by = gated ? gate_exec(scratch, member, program_address) : 0;

    scratch->header.error = denied_by ? EPERM : 0;
    header_fill(&scratch->header, task);
    for (int i = 0; i < TRACE_NESTING_MAX && member->jobs[i]; i++)
        exec_deliver(scratch, member, member->jobs[i]);
    if (denied_by)
        exec_deny(scratch, member, denied_by);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *context)
{
    return take_exec(context, false);
}

/* Stands in for on_exec once some job has deny rules. */
SEC("tp_btf/sched_process_exec")
int on_gated_exec(const __u64 *context)
{
    return take_exec(context, true);
}

SEC("tp_btf/sched_process_exit")
int on_exit(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_member *member = task->signal->live.counter == 0 ? member_find(task) : NULL;

    if (member)
        trace_exit(member, task);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(const __u64 *context)
{
    const struct task_struct *task = (const struct task_struct *)context[2];
    struct trace_member *member = member_find(task);

    if (member)
        trace_move(member, task, (const struct cgroup *)context[0], (const char *)context[1]);
    return 0;
}

/*
 * These two are attached only while some job is a cgroup, and so run after on_fork and
 * on_cgroup_move. CLONE_INTO_CGROUP has no tracepoint of its own.
 */
SEC("tp_btf/sched_process_fork")
int on_fork_into(const __u64 *context)
{
    const struct task_struct *parent = (const struct task_struct *)context[0];
    const struct task_struct *child = (const struct task_struct *)context[1];
    struct cgroup *cgroup = BPF_CORE_READ(child, cgroups, dfl_cgrp);

    if (child->pid == child->tgid && cgroup != BPF_CORE_READ(parent, cgroups, dfl_cgrp))
        trace_arrival(child, address_of(&context[1]), (__u64)cgroup);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_move_into(const __u64 *context)
{
    const struct task_struct *task = (const struct task_struct *)context[2];

    if (task->pid == task->tgid)
        trace_arrival(task, address_of(&context[2]), address_of(&context[0]));
    return 0;
}

static __always_inline int gate_ipv4(const struct bpf_sock_addr *call)
{
    struct endpoint endpoint = {{0, 0, bpf_htonl(0xFFFF), call->user_ip4},
                                bpf_ntohs((__u16)call->user_port)};

    return gate_connect(&endpoint) & 1;
}

static __always_inline int gate_ipv6(const struct bpf_sock_addr *call)
{
    struct endpoint endpoint = {
        {call->user_ip6[0], call->user_ip6[1], call->user_ip6[2], call->user_ip6[3]},
        bpf_ntohs((__u16)call->user_port)};

    return gate_connect(&endpoint) & 1;
}

/* These four are attached, to the root cgroup, only while some job denies connects. */
SEC("cgroup/connect4")
int on_connect4(const struct bpf_sock_addr *call)
{
    return gate_ipv4(call);
}

SEC("cgroup/connect6")
int on_connect6(const struct bpf_sock_addr *call)
{
    return gate_ipv6(call);
}

SEC("cgroup/sendmsg4")
int on_send4(const struct bpf_sock_addr *call)
{
    return gate_ipv4(call);
}

SEC("cgroup/sendmsg6")
int on_send6(const struct bpf_sock_addr *call)
{
    return gate_ipv6(call);
}
