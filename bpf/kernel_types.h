/*
 * The few kernel types that the programs read. Only the names matter: libbpf finds each field's
 * real offset in the running kernel's BTF.
 */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* The kernel chose these names. */
/* NOLINTBEGIN(clang-diagnostic-reserved-identifier) */

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __u32 val;
} kuid_t;

struct list_head {
    struct list_head *next;
};

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
    unsigned long orig_ax, bx, cx, dx, si, di, bp, r8, r9, r10;
};

struct thread_info {
    __u32 status;
};
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
    __u64 regs[31];
    __u64 orig_x0;
    __s32 syscallno;
};

struct thread_info {
    unsigned long flags;
};
#else
#error "halter traces x86-64 and arm64"
#endif

struct callback_head {
    struct callback_head *next;
};

struct qstr {
    __u32 len;
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
};

struct file {
    unsigned int f_mode;
    unsigned int f_flags;
    struct callback_head f_task_work;
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
};

/* What f_task_work was called before Linux 6.8, and before 6.0. */
struct file___rcuhead {
    struct callback_head f_rcuhead;
};

struct file___union {
    union {
        struct callback_head fu_rcuhead;
    } f_u;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

struct in6_addr {
    __u8 bytes[16];
};

struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    __u16 sk_type;
    __u16 sk_protocol;
};

struct socket {
    struct sock *sk;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct user_namespace {
    struct user_namespace *parent;
    int level;
    kuid_t owner;
};

typedef struct {
    __u32 val;
} kgid_t;

struct cred {
    kuid_t uid;
    kuid_t euid;
    kgid_t gid;
    kgid_t egid;
    struct user_namespace *user_ns;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
};

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[1];
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct signal_struct {
    struct pid *pids[4];
    atomic_t live;
    struct list_head thread_head;
    int group_exit_code;
    unsigned int flags;
    unsigned long maxrss;
    unsigned long long sum_sched_runtime;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct task_struct {
    struct thread_info thread_info;
    struct sched_entity se;
    struct mm_struct *mm;
    int exit_code;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct list_head thread_node;
    __u64 start_time;
    __u64 self_exec_id;
    const struct cred *cred;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    sigset_t blocked;
    unsigned int ptrace;
    struct callback_head *task_works;
    struct css_set *cgroups;
};

struct linux_binprm {
    unsigned int secureexec : 1;
    struct file *file;
    const char *filename;
    const char *interp;
    const char *fdpath;
    unsigned int interp_flags;
};

struct cgroup_root {
    int hierarchy_id;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

/* NOLINTEND(clang-diagnostic-reserved-identifier) */

#pragma clang attribute pop

#define SIGNAL_GROUP_EXIT 0x4
#define BINPRM_FLAGS_ENFORCE_NONDUMP 0x1
#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFCHR 0020000
#define S_IFSOCK 0140000
#define FMODE_WRITE 0x2
#define FMODE_EXEC 0x20
#define NAMESPACE_LEVELS_MAX 32
