/* Where a record with paths is put together before it goes to the rings. */
#pragma once

#include "members.h"
#include "syscalls.h"

#define AT_FDCWD (-100)
#define COMPONENT_MAX 256
#define WALK_MAX (TRACE_PATH_MAX + 2 * COMPONENT_MAX)
/* Where the last part can start: an exec has four walked paths and a name before it. */
#define PARTS_START_MAX (4 * WALK_MAX + TRACE_PATH_MAX)
#define PARTS_MAX (PARTS_START_MAX + TRACE_ARGUMENTS_MAX)

/* The names that an exec is judged by, and a piece of an argument. Each has TEXT_MAX bytes. */
enum text {
    TEXT_CALLED,
    TEXT_ARGUMENT_0,
    TEXT_EXE,
    TEXT_SCRIPT,
    TEXT_PIECE,
    TEXTS
};
#define TEXT_MAX WALK_MAX

struct judgement {
    __u64 arguments_start, arguments_end;
    __u64 given_start; /* as arguments_start, but past a script's interpreters */
    __u64 address;
    __u32 start, state;      /* of an automaton */
    __u32 at, end;           /* within the texts */
    __u32 bases[TEXT_PIECE]; /* where the last component of each name starts */
    __u32 rule;
    __u32 steps;
    __u32 verdict;
    __u32 is_script, is_loader, charging, failed, in_doubt;
    char texts[TEXTS * TEXT_MAX];
};

/*
 * Loop state lives here too, not on the stack: the verifier does not follow values in a map, so
 * it checks a loop's body once.
 */
struct scratch {
    struct trace_member member;
    struct syscall call;
    struct judgement judgement;
    __u64 root_dentry, root_mount;
    __u64 dentry, mount, mount_root;
    __u32 walk_ended;
    __u32 walk_unrooted;
    __u32 length;
    __u32 part_start;
    __u32 part_count;
    __u32 unused;
    struct trace_header header;
    char parts[PARTS_MAX + TRACE_PATH_MAX];
};

/*
 * A per-CPU array holds 32 KiB at most, so this one has an entry for each CPU and program; the
 * tracer sets its size. The kernel never nests a program within itself on one CPU.
 */
enum scratch_owner {
    SCRATCH_SYSCALL,
    SCRATCH_EXEC,
    SCRATCH_GATED_EXEC,
    SCRATCH_OWNERS,
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SCRATCH_OWNERS);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* Returns the size with the NUL, which for an empty string some kernels give as 0. */
static __always_inline long read_user_string(char *to, __u32 size, const void *from)
{
    long copied = bpf_probe_read_user_str(to, size, from);

    return copied == 0 ? 1 : copied;
}

static __always_inline struct scratch *scratch_take(enum scratch_owner owner,
                                                    const struct trace_member *member)
{
    __u32 index = bpf_get_smp_processor_id() * SCRATCH_OWNERS + owner;
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);
    struct trace_job *job = job_find(member->jobs[0]);

    if (scratch) {
        scratch->member = *member;
        scratch->root_dentry = job ? job->root_dentry : 0;
        scratch->root_mount = job ? job->root_mount : 0;
    }
    return scratch;
}

static __always_inline void record_begin(struct scratch *scratch, enum trace_type type)
{
    __s64 result = scratch->call.result;

    scratch->header = (struct trace_header){.type = type, .error = result < 0 ? (__u16)-result : 0};
    scratch->length = 0;
    scratch->part_start = 0;
    scratch->part_count = 0;
}

/* The bounds never bite; they are there for the verifier. */
#define record_size(scratch) (sizeof((scratch)->header) + AT_MOST((scratch)->length, PARTS_MAX))
#define record_end(scratch, bound) ((scratch)->parts + AT_MOST((scratch)->length, bound))

static __always_inline void part_end(struct scratch *scratch)
{
    __u64 part = AT_MOST(scratch->part_count++, TRACE_PARTS_MAX - 1);

    scratch->header.part_lengths[part] = scratch->length - scratch->part_start;
    scratch->part_start = scratch->length;
}

__noinline int record_emit(struct scratch *scratch)
{
    if (scratch)
        member_emit(&scratch->member, bpf_get_current_task_btf(), &scratch->header,
                    record_size(scratch));
    return 0;
}

/* Stands for the components that are missing from a path. */
static __always_inline void walk_give_up(struct scratch *scratch)
{
    __builtin_memcpy(record_end(scratch, PARTS_MAX), "...", 4);
    scratch->length += 4;
    scratch->header.flags |= TRACE_TRUNCATED;
}

static __always_inline void walk_enter_mount(struct scratch *scratch, struct vfsmount *mount)
{
    scratch->mount = (__u64)mount;
    scratch->mount_root = (__u64)BPF_CORE_READ(mount, mnt_root);
}

static long walk_step(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    struct dentry *dentry = (struct dentry *)scratch->dentry;

    if (scratch->dentry == scratch->root_dentry && scratch->mount == scratch->root_mount)
        return scratch->walk_ended = 1;
    if (scratch->dentry == scratch->mount_root) {
        struct mount *mount = (void *)scratch->mount - bpf_core_field_offset(struct mount, mnt);
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

        if (parent == mount)
            return scratch->walk_ended = 1;
        scratch->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
        walk_enter_mount(scratch, (void *)parent + bpf_core_field_offset(struct mount, mnt));
        return 0;
    }
    if (scratch->length - scratch->part_start > TRACE_PATH_MAX)
        return 1;

    long size = bpf_probe_read_kernel_str(record_end(scratch, PARTS_MAX), COMPONENT_MAX,
                                          BPF_CORE_READ(dentry, d_name.name));
    if (size <= 0)
        return 1;
    scratch->length += (__u32)size;
    scratch->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
    if (scratch->dentry != (__u64)dentry)
        return 0;
    /* Its own parent, yet no mount's root: a pipe, a memfd, a file found by handle. */
    scratch->walk_unrooted = 1;
    return scratch->walk_ended = 1;
}

/* Adds the components of a kernel path, from the file up to the root. The part stays open. */
__noinline int walk_path(struct scratch *scratch, __u64 path_address)
{
    struct path *path = (struct path *)path_address;

    if (!scratch)
        return 0;
    scratch->walk_ended = 0;
    scratch->walk_unrooted = 0;
    if (path) {
        scratch->dentry = (__u64)BPF_CORE_READ(path, dentry);
        walk_enter_mount(scratch, BPF_CORE_READ(path, mnt));
        bpf_loop(TRACE_PATH_MAX, walk_step, &scratch, 0);
    }
    if (!scratch->walk_ended)
        walk_give_up(scratch);
    return 0;
}

static __always_inline struct file *file_of(int fd)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct fdtable *table = task->files->fdt;
    struct file *file = NULL;

    if (fd >= 0 && (unsigned)fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
    return file;
}

static __always_inline __u64 path_of(struct file *file)
{
    return file ? (__u64)file + bpf_core_field_offset(struct file, f_path) : 0;
}

/* The folder that a name starts from, given the name's first character. */
static __always_inline __u64 base_of(int dir_fd, char first)
{
    if (first != '/' && dir_fd != AT_FDCWD)
        return path_of(file_of(dir_fd));

    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    __u64 fs = (__u64)BPF_CORE_READ(task, fs);

    if (first == '/')
        return fs + bpf_core_field_offset(struct fs_struct, root);
    return fs + bpf_core_field_offset(struct fs_struct, pwd);
}

static __always_inline void part_add_path(struct scratch *scratch, __u64 path)
{
    walk_path(scratch, path);
    part_end(scratch);
}

/* Adds two parts: the base, and the name that the program passed. */
__noinline int parts_add_name(struct scratch *scratch, int dir_fd, __u64 name)
{
    char first = '/';

    if (!scratch)
        return 0;
    bpf_probe_read_user(&first, 1, (void *)name);
    part_add_path(scratch, base_of(dir_fd, first));

    /* One byte more than the kernel takes, to tell a name that fits from one that was cut. */
    long size =
        read_user_string(record_end(scratch, PARTS_START_MAX), TRACE_PATH_MAX + 1, (void *)name);
    if (size > TRACE_PATH_MAX)
        scratch->header.flags |= TRACE_TRUNCATED;
    if (size > 0)
        scratch->length += (__u32)size;
    part_end(scratch);
    return 0;
}
