/* What happens to a process that was denied: it is held until it has been told why. */
#pragma once

#include "path_walk.h"

#define SIGKILL 9
#define SIGCONT 18
#define SIGSTOP 19
#define SIGSYS 31
#define EBUSY 16
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3
#define SIG_IGN 1
#define SIGNAL_UNKILLABLE 0x40

/* Newer kernels send by an interrupt, one signal at a time. */
static long try_signal(__u32 index, __u64 *request)
{
    long r = request[0] == SIGSTOP ? bpf_send_signal_thread(SIGSTOP)
                                   : bpf_send_signal((__u32)request[0]);

    request[1] = OPAQUE(r == 0);
    return r != -EBUSY;
}

__noinline int signal_self(__u32 signal)
{
    __u64 request[2] = {signal, 0};

    bpf_loop(1 << 20, try_signal, request, 0);
    return (int)request[1];
}

/* A shell with job control would take the stop for a Ctrl-Z. */
static __always_inline bool is_under_job_control(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct signal_struct *own = BPF_CORE_READ(task, signal);
    struct signal_struct *parent = BPF_CORE_READ(task, real_parent, signal);

    return BPF_CORE_READ(own, pids[PIDTYPE_SID]) == BPF_CORE_READ(parent, pids[PIDTYPE_SID]) &&
           BPF_CORE_READ(own, pids[PIDTYPE_PGID]) != BPF_CORE_READ(parent, pids[PIDTYPE_PGID]);
}

/* A terminal outlasts the process, so a line can follow its death. A pipe's reader would be gone.
 */
static __always_inline bool stderr_needs_writer(void)
{
    struct file *file = file_of(2);

    return file && (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFCHR;
}

/*
 * Stops the denied process, so that the supervisor can write the reason to its standard error
 * before killing it. A SIGCONT must not set it running, so a SIGSYS waits behind the stop: a
 * signal that dumps core is the only fatal kind that does not act ahead of its turn.
 */
__noinline int hold_doomed(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct sighand_struct *handlers = BPF_CORE_READ(task, sighand);
    struct k_sigaction *action =
        (void *)&handlers->action[0] + (__u64)(SIGSYS - 1) * bpf_core_type_size(struct k_sigaction);
    struct file *error_file = file_of(2);
    __u64 blocked = ~0ULL;

    bpf_core_read(&blocked, sizeof(blocked), &task->blocked);
    /* In a pipeline the shell sees no stop, since the other processes go on. */
    if (is_under_job_control() && (BPF_CORE_READ(error_file, f_inode, i_mode) & S_IFMT) != S_IFIFO)
        return 0;
    if (!stderr_needs_writer() || BPF_CORE_READ(task, ptrace) || blocked & 1ULL << (SIGSYS - 1) ||
        (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_IGN ||
        BPF_CORE_READ(task, signal, flags) & SIGNAL_UNKILLABLE)
        return 0;
    return signal_self(SIGSYS) && signal_self(SIGSTOP);
}

/* Sees to it that the program never runs, and tells the job whose rule it was. */
__noinline int exec_deny(struct scratch *scratch, struct trace_member *now, __u32 job_number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_job *job = job_find(job_number);
    bool held = false;

    if (scratch && now && job) {
        bool visible = member_is_visible(now, job);

        held = visible && hold_doomed();
        if (!visible && !member_is_visible(&scratch->member, job))
            record_begin(scratch, TRACE_DENIED_EXEC);
        header_fill(&scratch->header, task);
        scratch->header.type = TRACE_DENIED_EXEC;
        scratch->header.rule = (__u16)(scratch->judgement.verdict - 1);
        scratch->header.flags |= held ? TRACE_HELD : 0;
        held &= job_deliver(job, task, &scratch->header, record_size(scratch));
    }
    if (!held)
        signal_self(SIGKILL);
    return 0;
}

/*
 * A program that is refused a connection often exits at once, and its pipe closes. So on its way
 * out of the first refused call it is stopped, until the supervisor has written the reason.
 */
__noinline int hold_refused(struct trace_member *member)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_header record = {.type = TRACE_WAITING};
    struct trace_job *job = member ? job_find(member->denied_by) : NULL;

    if (!member)
        return 0;
    member->denied_by = 0;
    member->flags |= TRACE_MEMBER_TOLD;
    if (!job || !stderr_needs_writer() || is_under_job_control() || task->ptrace ||
        !signal_self(SIGSTOP))
        return 0;
    header_fill(&record, task);
    if (!job_deliver(job, task, &record, sizeof(record)))
        signal_self(SIGCONT);
    return 0;
}
