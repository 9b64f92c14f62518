/* Which system call just ended, and with what arguments, for each ABI that the kernel runs. */
#pragma once

#include "members.h"

enum call {
    CALL_NONE,
    CALL_OPEN,
    CALL_CREAT,
    CALL_OPENAT,
    CALL_OPENAT2,
    CALL_OPEN_BY_HANDLE,
    CALL_UNLINK, /* rmdir too */
    CALL_UNLINKAT,
    CALL_RENAME,
    CALL_RENAMEAT,
    CALL_RENAMEAT2,
    CALL_EXECVE,
    CALL_EXECVEAT,
    CALL_CONNECT,
    CALL_SENDTO,
    CALL_SENDMSG,
    CALL_SENDMMSG,
    CALL_SOCKETCALL,
    CALL_IO_URING_SETUP,
};

#define CALL_ARGUMENTS 6

struct syscall {
    __u64 arguments[CALL_ARGUMENTS];
    __s64 result;
    __u32 call;
    __u32 narrow; /* pointers in the program's memory have 32 bits */
};

/* A table lookup is all that a call of no interest costs. */
#define CALL_NUMBERS 1024

#if defined(__TARGET_ARCH_x86)

#define X32_BIT 0x40000000
#define TS_COMPAT 0x2

static const __u8 native_calls[CALL_NUMBERS] = {
    [2] = CALL_OPEN,
    [85] = CALL_CREAT,
    [257] = CALL_OPENAT,
    [437] = CALL_OPENAT2,
    [304] = CALL_OPEN_BY_HANDLE,
    [87] = CALL_UNLINK,
    [84] = CALL_UNLINK,
    [263] = CALL_UNLINKAT,
    [82] = CALL_RENAME,
    [264] = CALL_RENAMEAT,
    [316] = CALL_RENAMEAT2,
    [59] = CALL_EXECVE,
    [322] = CALL_EXECVEAT,
    [42] = CALL_CONNECT,
    [44] = CALL_SENDTO,
    [46] = CALL_SENDMSG,
    [307] = CALL_SENDMMSG,
    [425] = CALL_IO_URING_SETUP,
    /* x32 shares the numbers above, but for these. */
    [520] = CALL_EXECVE,
    [545] = CALL_EXECVEAT,
    [518] = CALL_SENDMSG,
    [538] = CALL_SENDMMSG,
};

static const __u8 compat_calls[CALL_NUMBERS] = {
    [5] = CALL_OPEN,
    [8] = CALL_CREAT,
    [295] = CALL_OPENAT,
    [437] = CALL_OPENAT2,
    [342] = CALL_OPEN_BY_HANDLE,
    [10] = CALL_UNLINK,
    [40] = CALL_UNLINK,
    [301] = CALL_UNLINKAT,
    [38] = CALL_RENAME,
    [302] = CALL_RENAMEAT,
    [353] = CALL_RENAMEAT2,
    [11] = CALL_EXECVE,
    [358] = CALL_EXECVEAT,
    [362] = CALL_CONNECT,
    [369] = CALL_SENDTO,
    [370] = CALL_SENDMSG,
    [345] = CALL_SENDMMSG,
    [102] = CALL_SOCKETCALL,
    [425] = CALL_IO_URING_SETUP,
};

static __always_inline __u32 syscall_number(const struct pt_regs *regs)
{
    return (__u32)regs->orig_ax & ~X32_BIT;
}

/* Set for the one call, so it covers `int 0x80` in a 64-bit program too. */
static __always_inline bool syscall_is_compat(const struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

static __always_inline void syscall_read(struct syscall *call, const struct pt_regs *regs,
                                         bool compat)
{
    call->narrow = compat || (regs->orig_ax & X32_BIT);
    if (compat) {
        call->arguments[0] = (__u32)regs->bx;
        call->arguments[1] = (__u32)regs->cx;
        call->arguments[2] = (__u32)regs->dx;
        call->arguments[3] = (__u32)regs->si;
        call->arguments[4] = (__u32)regs->di;
        call->arguments[5] = (__u32)regs->bp;
    } else {
        call->arguments[0] = regs->di;
        call->arguments[1] = regs->si;
        call->arguments[2] = regs->dx;
        call->arguments[3] = regs->r10;
        call->arguments[4] = regs->r8;
        call->arguments[5] = regs->r9;
    }
}

#else

#define TIF_32BIT 22

static const __u8 native_calls[CALL_NUMBERS] = {
    [56] = CALL_OPENAT,          [437] = CALL_OPENAT2,  [265] = CALL_OPEN_BY_HANDLE,
    [35] = CALL_UNLINKAT,        [38] = CALL_RENAMEAT,  [276] = CALL_RENAMEAT2,
    [221] = CALL_EXECVE,         [281] = CALL_EXECVEAT, [203] = CALL_CONNECT,
    [206] = CALL_SENDTO,         [211] = CALL_SENDMSG,  [269] = CALL_SENDMMSG,
    [425] = CALL_IO_URING_SETUP,
};

static const __u8 compat_calls[CALL_NUMBERS] = {
    [5] = CALL_OPEN,
    [8] = CALL_CREAT,
    [322] = CALL_OPENAT,
    [437] = CALL_OPENAT2,
    [371] = CALL_OPEN_BY_HANDLE,
    [10] = CALL_UNLINK,
    [40] = CALL_UNLINK,
    [328] = CALL_UNLINKAT,
    [38] = CALL_RENAME,
    [329] = CALL_RENAMEAT,
    [382] = CALL_RENAMEAT2,
    [11] = CALL_EXECVE,
    [387] = CALL_EXECVEAT,
    [283] = CALL_CONNECT,
    [290] = CALL_SENDTO,
    [296] = CALL_SENDMSG,
    [374] = CALL_SENDMMSG,
    [425] = CALL_IO_URING_SETUP,
};

static __always_inline __u32 syscall_number(const struct pt_regs *regs)
{
    return (__u32)regs->syscallno;
}

static __always_inline bool syscall_is_compat(const struct task_struct *task)
{
    return task->thread_info.flags & (1UL << TIF_32BIT);
}

static __always_inline void syscall_read(struct syscall *call, const struct pt_regs *regs,
                                         bool compat)
{
    __u64 mask = compat ? 0xFFFFFFFF : ~0ULL;

    call->narrow = compat;
    /* By now x0 holds the result. */
    call->arguments[0] = regs->orig_x0 & mask;
    call->arguments[1] = regs->regs[1] & mask;
    call->arguments[2] = regs->regs[2] & mask;
    call->arguments[3] = regs->regs[3] & mask;
    call->arguments[4] = regs->regs[4] & mask;
    call->arguments[5] = regs->regs[5] & mask;
}

#endif

/* The `index`th of the pointer-sized words at `address` in the program's memory. */
static __always_inline long syscall_read_word(const struct syscall *call, __u64 address,
                                              __u64 index, __u64 *word)
{
    *word = 0;
    if (call->narrow)
        return bpf_probe_read_user(word, 4, (void *)(address + index * 4));
    return bpf_probe_read_user(word, 8, (void *)(address + index * 8));
}
