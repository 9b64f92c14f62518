/* Forks, successful execs, exits and moves between cgroups. */
#pragma once

#include "path_walk.h"

#define THREADS_MAX (1 << 20)
#define CGROUP_PATH_MAX 1024

static __always_inline void trace_fork(const struct trace_member *parent,
                                       const struct task_struct *task)
{
    struct trace_member child = *parent;
    struct trace_header record = {.type = TRACE_FORK};
    __u32 pid = pid_within(task, tracer_pid_namespace);

    child.start_nsec = task->start_time;
    child.flags &= TRACE_MEMBER_PRIVILEGED;
    child.denied_by = 0;
    if (member_insert(pid, &child, BPF_ANY)) {
        member_emit(&child, task, &record, sizeof(record));
        return;
    }
    for (int i = 0; i < TRACE_NESTING_MAX && child.jobs[i]; i++) {
        struct trace_job *job = job_find(child.jobs[i]);

        if (job)
            __sync_fetch_and_add(&job->lost_forks, 1);
    }
}

/* execveat on a descriptor leaves "/dev/fd/N" or "/dev/fd/N/NAME" as the file's name. */
static __always_inline const char *split_descriptor_path(const char *filename, int *fd)
{
    char digits[12] = {0};
    const char *start = filename + sizeof("/dev/fd/") - 1;
    unsigned i = 0;

    bpf_probe_read_kernel_str(digits, sizeof(digits), start);
    for (*fd = 0; i < sizeof(digits) - 1 && digits[i] >= '0' && digits[i] <= '9'; i++)
        *fd = *fd * 10 + digits[i] - '0';
    return start + i;
}

/* Adds the base and the name that the program was called by. */
__noinline int parts_add_program(struct scratch *scratch, __u64 program_address)
{
    struct linux_binprm *program = (struct linux_binprm *)program_address;
    const char *name = BPF_CORE_READ(program, filename);
    int dir_fd = AT_FDCWD;
    char first = '.';

    if (!scratch)
        return 0;
    if (!BPF_CORE_READ(program, fdpath)) {
        bpf_probe_read_kernel(&first, 1, name);
    } else if (BPF_CORE_READ(program, interp) != name) {
        /* A script. Its descriptor is still open, or the kernel would have refused it. */
        name = split_descriptor_path(name, &dir_fd);
    } else {
        /* The descriptor may have closed on exec; the program's own file says it all. */
        part_add_file(scratch, (__u64)BPF_CORE_READ(program, file));
        *record_end(scratch, PARTS_MAX) = '\0';
        scratch->length++;
        part_end(scratch);
        return 0;
    }
    part_add_base(scratch, dir_fd, first);

    long size = bpf_probe_read_kernel_str(record_end(scratch, PARTS_MAX), TRACE_PATH_MAX, name);
    if (size > 0)
        scratch->length += (__u32)size;
    part_end(scratch);
    return 0;
}

static __always_inline struct file *file_of_work(struct callback_head *work)
{
    if (bpf_core_field_exists(((struct file *)0)->f_task_work))
        return (void *)work - bpf_core_field_offset(struct file, f_task_work);
    if (bpf_core_field_exists(((struct file___rcuhead *)0)->f_rcuhead))
        return (void *)work - bpf_core_field_offset(struct file___rcuhead, f_rcuhead);
    return (void *)work - bpf_core_field_offset(struct file___union, f_u);
}

static long find_script(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    struct callback_head *work = (struct callback_head *)scratch->dentry;
    struct file *file = file_of_work(work);

    if (!work)
        return 1;

    struct inode *inode = BPF_CORE_READ(file, f_inode);

    /* The list holds other work too, which does not add up to a file. */
    if (inode && inode == BPF_CORE_READ(file, f_path.dentry, d_inode) &&
        BPF_CORE_READ(file, f_flags) & FMODE_EXEC)
        scratch->mount = (__u64)file;
    scratch->dentry = (__u64)BPF_CORE_READ(work, next);
    return 0;
}

/*
 * The kernel has let go of a script by now, and no hook that every host allows sees it earlier.
 * But a file's release is put off until the return to user space, so it is still on the task's
 * list of work: the oldest entry there that was opened for execution.
 */
__noinline int part_add_script(struct scratch *scratch, __u64 program_address)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct linux_binprm *program = (struct linux_binprm *)program_address;

    if (!scratch)
        return 0;
    scratch->dentry = (__u64)BPF_CORE_READ(task, task_works);
    scratch->mount = 0;
    if (BPF_CORE_READ(program, interp) != BPF_CORE_READ(program, filename))
        bpf_loop(1 << 20, find_script, &scratch, 0);
    if (scratch->mount)
        return part_add_file(scratch, scratch->mount);
    part_end(scratch);
    return 0;
}

/* The arguments come from the new program's stack, before anything could change them. */
__noinline int record_build_exec(struct scratch *scratch, __u64 program_address)
{
    struct linux_binprm *program = (struct linux_binprm *)program_address;
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 size = task->mm->arg_end - task->mm->arg_start;

    if (!scratch)
        return 0;
    scratch->call.result = 0;
    record_begin(scratch, TRACE_EXEC);
    part_add_base(scratch, AT_FDCWD, '.');
    parts_add_program(scratch, program_address);
    part_add_file(scratch, (__u64)BPF_CORE_READ(program, file));
    part_add_script(scratch, program_address);

    if (size > TRACE_ARGUMENTS_MAX)
        scratch->header.flags |= TRACE_TRUNCATED;
    size = AT_MOST(size, TRACE_ARGUMENTS_MAX);
    if (bpf_probe_read_user(record_end(scratch, PARTS_START_MAX), size,
                            (void *)task->mm->arg_start) == 0)
        scratch->length += (__u32)size;
    else
        scratch->header.flags |= TRACE_TRUNCATED;
    part_end(scratch);
    return 0;
}

/*
 * An exec is shown to whoever could see the process before it or can see it after. Those who
 * lose sight of it are told so.
 */
__noinline int exec_deliver(struct scratch *scratch, struct trace_member *now, __u32 job_number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_job *job = job_find(job_number);
    struct trace_header notice = {.type = TRACE_WITHHELD};

    if (!scratch || !now || !job)
        return 0;

    bool was_visible = member_is_visible(&scratch->member, job);
    bool is_visible = member_is_visible(now, job);

    if (was_visible || is_visible)
        job_deliver(job, task, &scratch->header, record_size(scratch));
    if (was_visible && !is_visible && !scratch->header.error) {
        now->flags |= TRACE_MEMBER_BORDER;
        header_fill(&notice, task);
        job_deliver(job, task, &notice, sizeof(notice));
    }
    return 0;
}

struct exit_record {
    struct trace_header header;
    struct trace_exit exit;
};

struct thread_walk {
    __u64 head;
    __u64 node;
    __u64 cpu_nsec;
};

static long add_thread_time(__u32 index, struct thread_walk *walk)
{
    struct list_head *node = (struct list_head *)walk->node;

    node = BPF_CORE_READ(node, next);
    if (!node || (__u64)node == walk->head)
        return 1;

    struct task_struct *thread =
        (void *)node - bpf_core_field_offset(struct task_struct, thread_node);

    walk->node = (__u64)node;
    walk->cpu_nsec += BPF_CORE_READ(thread, se.sum_exec_runtime);
    return 0;
}

/* The threads that are gone have left their time with the group; the rest are on its list. */
__noinline __u64 process_cpu_nsec(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct signal_struct *group = BPF_CORE_READ(task, signal);
    __u64 head = (__u64)group + bpf_core_field_offset(struct signal_struct, thread_head);
    struct thread_walk walk = {head, head, BPF_CORE_READ(group, sum_sched_runtime)};

    bpf_loop(THREADS_MAX, add_thread_time, &walk, 0);
    return walk.cpu_nsec;
}

static __always_inline void trace_exit(const struct trace_member *entry,
                                       const struct task_struct *task)
{
    struct trace_member member = *entry;
    struct signal_struct *group = task->signal;
    struct exit_record record = {.header = {.type = TRACE_EXIT}};
    __u32 pid = pid_within(task, tracer_pid_namespace);

    /* Two threads can each find themselves the last; only one can delete the entry. */
    if (!member_delete(pid, member.payer))
        return;
    record.header.part_lengths[0] = sizeof(record.exit);
    record.exit.cpu_nsec = process_cpu_nsec();
    record.exit.peak_rss_pages = group->maxrss;
    record.exit.status = (__u32)task->group_leader->exit_code;
    if (group->flags & SIGNAL_GROUP_EXIT)
        record.exit.status = (__u32)group->group_exit_code;
    member_emit(&member, task, &record.header, sizeof(record));
}

struct move_record {
    struct trace_header header;
    char path[CGROUP_PATH_MAX];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct move_record);
} moves SEC(".maps");

static __always_inline void trace_move(const struct trace_member *member,
                                       const struct task_struct *task, const struct cgroup *cgroup,
                                       const char *path)
{
    __u32 zero = 0;
    struct move_record *record = bpf_map_lookup_elem(&moves, &zero);

    if (!record)
        return;

    long size = bpf_probe_read_kernel_str(record->path, sizeof(record->path), path);
    if (size <= 0 || size > CGROUP_PATH_MAX)
        return;
    record->header = (struct trace_header){.type = TRACE_MOVED,
                                           .hierarchy = (__u16)cgroup->root->hierarchy_id,
                                           .part_lengths = {(__u32)size}};
    member_emit(member, task, &record->header, sizeof(record->header) + (__u64)size);
}
