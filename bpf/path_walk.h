/* Adding paths to a record: those that the kernel knows, and the names that a program passed. */
#pragma once

#include "scratch.h"

/*
 * A read through a helper costs much the same whatever its size, so the start of a dentry, a mount
 * or a file is fetched at once. That has all that is wanted, unless the kernel shuffles its fields.
 */
#define glimpse_take(scratch, object) \
    bpf_probe_read_kernel((scratch)->glimpse, GLIMPSE_BYTES, object)
/* The eight bytes that start at the field. */
#define glimpse_get(scratch, object, field)                                          \
    ({                                                                               \
        __u64 value;                                                                 \
        __u64 offset = bpf_core_field_offset((object)->field);                       \
                                                                                     \
        if (offset <= GLIMPSE_BYTES - sizeof(value))                                 \
            value = *(__u64 *)((char *)(scratch)->glimpse + offset);                 \
        else                                                                         \
            bpf_probe_read_kernel(&value, sizeof(value), (char *)(object) + offset); \
        value;                                                                       \
    })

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

static __always_inline bool walk_is_at_root(const struct scratch *scratch)
{
    return scratch->dentry == scratch->root_dentry && scratch->mount == scratch->root_mount;
}

/* Returns the size of the name with its NUL. A short one is kept within its dentry. */
static __always_inline long walk_copy_name(struct scratch *scratch, struct dentry *dentry)
{
    __u64 name = glimpse_get(scratch, dentry, d_name.name);
    __u64 length = (__u32)glimpse_get(scratch, dentry, d_name.len);
    __u64 offset = name - (__u64)dentry;
    __u64 *from = (void *)scratch->glimpse + AT_MOST(offset, GLIMPSE_BYTES);
    __u64 *to = (void *)record_end(scratch, PARTS_MAX);

    /* A rename may have come between the length and the text. */
    if (offset >= GLIMPSE_BYTES || length >= SHORT_NAME_MAX || offset + length >= GLIMPSE_BYTES ||
        ((char *)from)[AT_MOST(length, SHORT_NAME_MAX - 1)])
        return bpf_probe_read_kernel_str(to, COMPONENT_MAX, (void *)name);
#pragma unroll
    for (int i = 0; i < SHORT_NAME_MAX / 8; i++)
        to[i] = from[i];
    return (long)length + 1;
}

static long walk_step(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    struct dentry *dentry = (struct dentry *)scratch->dentry;

    if (scratch->dentry == scratch->mount_root) {
        struct mount *mount = (void *)scratch->mount - bpf_core_field_offset(struct mount, mnt);

        glimpse_take(scratch, mount);

        struct mount *parent = (struct mount *)glimpse_get(scratch, mount, mnt_parent);

        if (parent == mount)
            return scratch->walk_ended = 1;
        scratch->dentry = glimpse_get(scratch, mount, mnt_mountpoint);
        walk_enter_mount(scratch, (void *)parent + bpf_core_field_offset(struct mount, mnt));
        return scratch->walk_ended = walk_is_at_root(scratch);
    }
    if (scratch->length - scratch->part_start > TRACE_PATH_MAX)
        return 1;
    glimpse_take(scratch, dentry);

    long size = walk_copy_name(scratch, dentry);

    if (size <= 0)
        return 1;
    scratch->length += (__u32)size;
    scratch->dentry = glimpse_get(scratch, dentry, d_parent);
    /* Its own parent, yet no mount's root: a pipe, a memfd, a file found by handle. */
    scratch->walk_unrooted = scratch->dentry == (__u64)dentry;
    return scratch->walk_ended = scratch->walk_unrooted || walk_is_at_root(scratch);
}

/*
 * Adds the components of the path in `mount` and `dentry`, which may be none, from the file up to
 * the root. The part stays open.
 */
__noinline int walk_up(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    scratch->walk_unrooted = 0;
    scratch->walk_ended = scratch->dentry && walk_is_at_root(scratch);
    if (scratch->dentry && !scratch->walk_ended) {
        walk_enter_mount(scratch, (struct vfsmount *)scratch->mount);
        bpf_loop(TRACE_PATH_MAX, walk_step, &scratch, 0);
    }
    if (!scratch->walk_ended)
        walk_give_up(scratch);
    return 0;
}

/* Leaves a glimpse of the file, until the walk begins. */
static __always_inline void walk_start_at(struct scratch *scratch, struct file *file)
{
    scratch->dentry = 0;
    if (!file)
        return;
    glimpse_take(scratch, file);
    scratch->mount = glimpse_get(scratch, file, f_path.mnt);
    scratch->dentry = glimpse_get(scratch, file, f_path.dentry);
}

__noinline int part_add_file(struct scratch *scratch, __u64 file)
{
    if (!scratch)
        return 0;
    walk_start_at(scratch, (struct file *)file);
    walk_up(scratch);
    part_end(scratch);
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

/* Adds the folder that a name starts from, given the name's first character. */
__noinline int part_add_base(struct scratch *scratch, int dir_fd, int first)
{
    if (!scratch)
        return 0;
    if (first != '/' && dir_fd != AT_FDCWD)
        return part_add_file(scratch, (__u64)file_of(dir_fd));

    const struct fs_struct *fs = bpf_get_current_task_btf()->fs;

    scratch->mount = (__u64)fs->pwd.mnt;
    scratch->dentry = (__u64)fs->pwd.dentry;
    if (first == '/') {
        scratch->mount = (__u64)fs->root.mnt;
        scratch->dentry = (__u64)fs->root.dentry;
    }
    walk_up(scratch);
    part_end(scratch);
    return 0;
}

/* Adds two parts: the base, and the name that the program passed. */
__noinline int parts_add_name(struct scratch *scratch, int dir_fd, __u64 name)
{
    char first = '/';

    if (!scratch)
        return 0;
    bpf_probe_read_user(&first, 1, (void *)name);
    part_add_base(scratch, dir_fd, first);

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
