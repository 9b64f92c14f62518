#include "gate/filter.h"

#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static const uint32_t other_abis[] = {
#ifdef __x86_64__
    SCMP_ARCH_X86,
    SCMP_ARCH_X32,
#else
    SCMP_ARCH_ARM,
#endif
};

static int add_rules(scmp_filter_ctx context)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(other_abis); i++)
        r = seccomp_arch_add(context, other_abis[i]);
    if (r == 0)
        r = seccomp_rule_add(context, SCMP_ACT_NOTIFY, SCMP_SYS(execve), 0);
    if (r == 0)
        r = seccomp_rule_add(context, SCMP_ACT_NOTIFY, SCMP_SYS(execveat), 0);
    /* We could not read the execs of a process that is not dumpable, and would have to deny them.
     */
    if (r == 0 && geteuid() != 0)
        r = seccomp_rule_add(context, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), 2,
                             SCMP_A0_32(SCMP_CMP_EQ, PR_SET_DUMPABLE), SCMP_A1(SCMP_CMP_EQ, 0));
    return r;
}

/* The library only builds it: it would load it without the flag that filter_install needs. */
int filter_build(struct filter *filter, struct error *error)
{
    cleanup_close int fd = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx context = fd < 0 ? NULL : seccomp_init(SCMP_ACT_ALLOW);
    int r = context ? add_rules(context) : negative_errno();

    if (r == 0)
        r = seccomp_export_bpf(context, fd);
    seccomp_release(context);

    ssize_t size = r < 0 ? 0 : pread(fd, filter->instructions, sizeof(filter->instructions), 0);

    if (r == 0 && (size <= 0 || (size_t)size == sizeof(filter->instructions)))
        r = -E2BIG;
    if (r < 0)
        return error_system(error, r, "cannot make a seccomp filter");
    filter->length = (unsigned short)((size_t)size / sizeof(struct sock_filter));
    return 0;
}

static int load(const struct sock_fprog *program)
{
    /* Once we have taken a call in, no signal but a fatal one may fail it. That needs Linux 5.19.
     */
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, program);

    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
    return fd < 0 ? negative_errno() : (int)fd;
}

int filter_install(struct filter *filter)
{
    struct sock_fprog program = {filter->length, filter->instructions};
    int fd = load(&program);

    /* Without privilege, the price is that setuid programs gain none. */
    if (fd == -EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        fd = load(&program);
    return fd;
}
