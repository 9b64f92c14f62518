#include "gate/filter.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gate/call.h"
#include "util/message.h"
#include "util/process.h"

static const uint32_t other_abis[] = {
#ifdef __x86_64__
    SCMP_ARCH_X86,
    SCMP_ARCH_X32,
#else
    SCMP_ARCH_ARM,
#endif
};

/*
 * An open that can only give a folder goes through. A signal could fail it here, and nothing
 * retries opendir: a shell would take its glob to match nothing.
 */
static int add_open(scmp_filter_ctx context, int number, unsigned flags_argument)
{
    /* Before Linux 6.4, O_CREAT makes a file in spite of O_DIRECTORY. */
    static const unsigned makers[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};
    int r = seccomp_rule_add(context, SCMP_ACT_NOTIFY, number, 1,
                             SCMP_CMP(flags_argument, SCMP_CMP_MASKED_EQ, O_DIRECTORY, 0));

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(makers); i++)
        r = seccomp_rule_add(context, SCMP_ACT_NOTIFY, number, 1,
                             SCMP_CMP(flags_argument, SCMP_CMP_MASKED_EQ, makers[i], makers[i]));
    return r;
}

/*
 * Only the native sends have conditions. The library would apply them to socketcall too, whose
 * arguments are elsewhere; it adds that call by itself.
 */
static int add_call(scmp_filter_ctx context, const struct call_form *form,
                    const struct filter *native)
{
    int number = seccomp_syscall_resolve_name(form->name);

    if (form->kind == CALL_SOCKETCALL)
        return 0;
    if (form->kind == CALL_OPEN)
        return add_open(context, number, (unsigned)(form->layout[2] - '0'));
    if (native && form->kind == CALL_SENDTO)
        return seccomp_rule_add(context, SCMP_ACT_NOTIFY, number, 1, SCMP_A4(SCMP_CMP_NE, 0));
    if (native && form->kind == CALL_SENDMSG)
        return seccomp_rule_add(context, SCMP_ACT_NOTIFY, number, 1,
                                SCMP_A5(SCMP_CMP_NE, native->pass));
    return seccomp_rule_add(context, SCMP_ACT_NOTIFY, number, 0);
}

static int add_rules(scmp_filter_ctx context, unsigned features, const struct filter *native)
{
    int r = 0;

    for (const struct call_form *form = call_forms; r == 0 && form->name; form++)
        if (form->kind == CALL_EXEC || features & FILTER_TRACES)
            r = add_call(context, form, native);
    if (r == 0 && features & FILTER_KEEPS_SIGHT && !process_is_capable(CAP_SYS_PTRACE))
        r = seccomp_rule_add(context, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), 2,
                             SCMP_A0_32(SCMP_CMP_EQ, PR_SET_DUMPABLE), SCMP_A1(SCMP_CMP_EQ, 0));
    return r;
}

static int add_other_abis(scmp_filter_ctx context, unsigned features)
{
    scmp_filter_ctx others = seccomp_init(SCMP_ACT_ALLOW);
    int r = others ? seccomp_arch_remove(others, SCMP_ARCH_NATIVE) : -ENOMEM;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(other_abis); i++)
        r = seccomp_arch_add(others, other_abis[i]);
    if (r == 0)
        r = add_rules(others, features, NULL);
    if (r == 0)
        r = seccomp_merge(context, others);
    if (r < 0)
        seccomp_release(others);
    return r;
}

/* The library only builds it: it would load it without the flag that filter_install needs. */
int filter_build(struct filter *filter, unsigned features, struct error *error)
{
    errno = 0;

    cleanup_close int fd = memfd_create("filter", MFD_CLOEXEC);
    bool ready = fd >= 0 && getrandom(&filter->pass, sizeof(filter->pass), 0) > 0;
    scmp_filter_ctx context = ready ? seccomp_init(SCMP_ACT_ALLOW) : NULL;
    int r = context ? add_rules(context, features, filter) : negative_errno();

    if (r == 0)
        r = add_other_abis(context, features);
    if (r == 0)
        r = seccomp_export_bpf(context, fd);
    /* After a failed allocation the library can give another filter, and report success. */
    if (errno == ENOMEM)
        r = -ENOMEM;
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

static int enter(struct filter *filter)
{
    struct sock_fprog program = {filter->length, filter->instructions};
    int fd = load(&program);

    if (fd == -EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        fd = load(&program);
    return fd;
}

bool filter_stops_setuid(void)
{
    return !process_is_capable(CAP_SYS_ADMIN);
}

int filter_try(struct filter *filter)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        int fd = enter(filter);

        _exit(fd < 0 ? -fd : 0);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return negative_errno();
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

int filter_install(struct filter *filter, int channel_fd)
{
    cleanup_close int fd = enter(filter);

    return fd < 0 ? fd : message_send_marked(channel_fd, "", 1, fd, filter->pass);
}
