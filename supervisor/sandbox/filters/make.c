/*
 * Prints the sandbox's seccomp filters as C, for the processor that is named. Most of what they
 * refuse needs a capability too, but a nested namespace has them all.
 */
#include <linux/filter.h>
#include <linux/ioprio.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "sandbox/filters/traits.h"
#include "util/base.h"

#define REFUSE SCMP_ACT_ERRNO(EPERM)
/* Programs fall back to older calls on this. */
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)
#define LOW_WORD(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)
#define HAS_BIT(index, bit) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bit, bit)

/* Too new for the library to know. Numbers this high are the same on every architecture. */
#define NR_FCHMODAT2 452
#define NR_SETXATTRAT 463

static const int administration[] = {
    SCMP_SYS(acct),
    SCMP_SYS(add_key),
    SCMP_SYS(bpf),
    SCMP_SYS(clock_settime),
    SCMP_SYS(delete_module),
    SCMP_SYS(fanotify_init),
    SCMP_SYS(finit_module),
    SCMP_SYS(init_module),
    SCMP_SYS(ioperm),
    SCMP_SYS(iopl),
    SCMP_SYS(kexec_file_load),
    SCMP_SYS(kexec_load),
    SCMP_SYS(keyctl),
    SCMP_SYS(open_by_handle_at),
    SCMP_SYS(perf_event_open),
    SCMP_SYS(quotactl),
    SCMP_SYS(quotactl_fd),
    SCMP_SYS(reboot),
    SCMP_SYS(request_key),
    SCMP_SYS(settimeofday),
    SCMP_SYS(swapoff),
    SCMP_SYS(swapon),
    SCMP_SYS(syslog),
    SCMP_SYS(userfaultfd),
    SCMP_SYS(vhangup),
};
static const int mounting[] = {
    SCMP_SYS(fsconfig),   SCMP_SYS(fsmount),       SCMP_SYS(fsopen),     SCMP_SYS(fspick),
    SCMP_SYS(mount),      SCMP_SYS(mount_setattr), SCMP_SYS(move_mount), SCMP_SYS(open_tree),
    SCMP_SYS(pivot_root), SCMP_SYS(setns),         SCMP_SYS(umount2),
};
/* A filter cannot read clone3's flags, and sees nothing of what io_uring does. */
static const int opaque[] = {SCMP_SYS(clone3), SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter),
                             SCMP_SYS(io_uring_register)};
/* These type into a terminal, or change how it reads. */
static const unsigned injections[] = {TIOCSTI, TIOCLINUX, TIOCSETD};

struct builder {
    scmp_filter_ctx context;
    int r;
};

static void add(struct builder *builder, uint32_t action, int call, unsigned count,
                const struct scmp_arg_cmp *tests)
{
    if (builder->r == 0)
        builder->r = seccomp_rule_add_array(builder->context, action, call, count, tests);
}

static void add_each(struct builder *builder, uint32_t action, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(builder, action, calls[i], 0, NULL);
}

/* Some families, such as vsock, take no notice of network namespaces. */
static void limit_families(struct builder *builder)
{
    const uint32_t action = SCMP_ACT_ERRNO(EAFNOSUPPORT);

    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            add(builder, action, SCMP_SYS(socket), 1, &SCMP_A0(SCMP_CMP_EQ, family));
    add(builder, action, SCMP_SYS(socket), 1, &SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
}

static void forbid_nesting(struct builder *builder)
{
    add_each(builder, REFUSE, mounting, ARRAY_SIZE(mounting));
    add(builder, REFUSE, SCMP_SYS(clone), 1, &HAS_BIT(0, CLONE_NEWUSER));
    add(builder, REFUSE, SCMP_SYS(unshare), 1, &HAS_BIT(0, CLONE_NEWUSER));
    /* This limit is the mark of util/mark.h, which only a nested job has reason to change. */
    add(builder, REFUSE, SCMP_SYS(setrlimit), 1, &LOW_WORD(0, RLIMIT_LOCKS));
    add(builder, REFUSE, SCMP_SYS(prlimit64), 2,
        (struct scmp_arg_cmp[]){LOW_WORD(1, RLIMIT_LOCKS), SCMP_A2(SCMP_CMP_NE, 0)});
}

/* A PID namespace does not hide the caller's process group from those that are in it. */
static void spare_group(struct builder *builder, bool from_signals)
{
    if (from_signals)
        add(builder, REFUSE, SCMP_SYS(kill), 1, &LOW_WORD(0, 0));
    add(builder, REFUSE, SCMP_SYS(setpriority), 1, &LOW_WORD(0, PRIO_PGRP));
    add(builder, REFUSE, SCMP_SYS(ioprio_set), 1, &LOW_WORD(0, IOPRIO_WHO_PGRP));
}

/*
 * What root's job makes in a --write path is root's, and so must not carry root's powers. A file
 * that is created setuid needs no rule: the kernel clears the bit as soon as it has contents.
 */
static void forbid_powerful_files(struct builder *builder, bool nests)
{
    static const int attributes[] = {SCMP_SYS(setxattr), SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr)};
    static const unsigned bits[] = {S_ISUID, S_ISGID};

    for (size_t i = 0; i < ARRAY_SIZE(bits); i++) {
        add(builder, REFUSE, SCMP_SYS(chmod), 1, &HAS_BIT(1, bits[i]));
        add(builder, REFUSE, SCMP_SYS(fchmod), 1, &HAS_BIT(1, bits[i]));
        add(builder, REFUSE, SCMP_SYS(fchmodat), 1, &HAS_BIT(2, bits[i]));
    }
    /* The root of a nested namespace could give a file capabilities. */
    if (nests)
        add_each(builder, SCMP_ACT_ERRNO(EOPNOTSUPP), attributes, ARRAY_SIZE(attributes));
}

/* With the 32-bit one whose programs it runs too. */
static int set_processor(scmp_filter_ctx context, const char *name)
{
    bool is_x86 = strcmp(name, "x86_64") == 0;

    if (!is_x86 && strcmp(name, "aarch64") != 0)
        return -ENOTSUP;

    int r = seccomp_arch_remove(context, SCMP_ARCH_NATIVE);

    if (r == 0)
        r = seccomp_arch_add(context, is_x86 ? SCMP_ARCH_X86_64 : SCMP_ARCH_AARCH64);
    return r < 0 ? r : seccomp_arch_add(context, is_x86 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM);
}

static void add_rules(struct builder *builder, unsigned traits)
{
    if (builder->r == 0)
        builder->r = seccomp_attr_set(builder->context, SCMP_FLTATR_ACT_BADARCH, ABSENT);
    /* As a tree, it takes the kernel less time to work out which calls never need it. */
    if (builder->r == 0)
        builder->r = seccomp_attr_set(builder->context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_each(builder, REFUSE, administration, ARRAY_SIZE(administration));
    add_each(builder, ABSENT, opaque, ARRAY_SIZE(opaque));
    for (size_t i = 0; i < ARRAY_SIZE(injections); i++)
        add(builder, REFUSE, SCMP_SYS(ioctl), 1, &LOW_WORD(1, injections[i]));
    /* Init has an ordinary user's id, and without descriptors it could not keep the guards up. */
    add(builder, REFUSE, SCMP_SYS(prlimit64), 2,
        (struct scmp_arg_cmp[]){LOW_WORD(0, 1), SCMP_A2(SCMP_CMP_NE, 0)});
    limit_families(builder);
    if (!(traits & FILTER_NESTS))
        forbid_nesting(builder);
    if (traits & FILTER_SPARES_GROUP)
        spare_group(builder, traits & FILTER_SPARES_GROUP_SIGNALS);
    if (traits & FILTER_MAKES_ROOT_FILES)
        forbid_powerful_files(builder, traits & FILTER_NESTS);
}

static int write_filter(FILE *file, const char *processor, unsigned traits)
{
    static const struct sock_filter newer_calls[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_FCHMODAT2, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_SETXATTRAT, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct builder builder = {.context = seccomp_init(SCMP_ACT_ALLOW)};

    if (!builder.context)
        return -ENOMEM;
    builder.r = set_processor(builder.context, processor);
    add_rules(&builder, traits);

    int r = builder.r;

    if (r == 0 && traits & FILTER_MAKES_ROOT_FILES &&
        (fwrite(newer_calls, sizeof(newer_calls), 1, file) != 1 || fflush(file) != 0))
        r = negative_errno();
    if (r == 0)
        r = seccomp_export_bpf(builder.context, fileno(file));
    seccomp_release(builder.context);
    return r;
}

static int print_filter(const char *processor, unsigned traits)
{
    FILE *file = tmpfile();
    struct sock_filter code[BPF_MAXINSNS];

    if (!file)
        return negative_errno();

    int r = write_filter(file, processor, traits);
    ssize_t size = pread(fileno(file), code, sizeof(code), 0);

    fclose(file);
    if (r < 0 || size <= 0)
        return r < 0 ? r : -EIO;
    printf("{%zu, (struct sock_filter[]){\n", (size_t)size / sizeof(*code));
    for (size_t i = 0; i < (size_t)size / sizeof(*code); i++)
        printf("{%#x, %u, %u, %#x},\n", code[i].code, code[i].jt, code[i].jf, code[i].k);
    puts("}},");
    return 0;
}

int main(int argc, char **argv)
{
    int r = argc == 2 ? 0 : -EINVAL;

    puts("#include <linux/filter.h>\nconst struct sock_fprog sandbox_filters[] = {");
    for (unsigned traits = 0; r == 0 && traits < FILTER_COMBINATIONS; traits++)
        r = print_filter(argv[1], traits);
    puts("};");
    if (r < 0)
        fprintf(stderr, "cannot make the sandbox's filters: %s\n", strerror(-r));
    return r < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
