#include "gate/call.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <seccomp.h>

#include "util/text.h"

#define X32_BIT 0x40000000
#define NUMBERS 1024

const struct call_form call_forms[] = {
    {"execve", CALL_EXEC, "c012"},
    {"execveat", CALL_EXEC, "01234"},
    {"open", CALL_OPEN, "c01"},
    {"openat", CALL_OPEN, "012"},
    {"creat", CALL_CREAT, "c0"},
    {"openat2", CALL_OPENAT2, "0123"},
    {"open_by_handle_at", CALL_OPEN_BY_HANDLE, "012"},
    {"unlink", CALL_DELETE, "c0"},
    {"unlinkat", CALL_DELETE, "012"},
    {"rmdir", CALL_RMDIR, "c0"},
    {"rename", CALL_RENAME, "c0c1"},
    {"renameat", CALL_RENAME, "0123"},
    {"renameat2", CALL_RENAME, "01234"},
    {"connect", CALL_CONNECT, "012"},
    {"sendto", CALL_SENDTO, "012345"},
    {"sendmsg", CALL_SENDMSG, "012"},
    {"sendmmsg", CALL_SENDMMSG, "0123"},
    {"socketcall", CALL_SOCKETCALL, "01"},
    {"io_uring_setup", CALL_IO_URING, ""},
    {0},
};

enum abi {
    ABI_NATIVE,
    ABI_32_BIT,
    ABI_X32,
    ABI_COUNT
};

/* One more than the position in call_forms. The library's own search takes a microsecond. */
static _Atomic uint8_t known[ABI_COUNT][NUMBERS];

static const struct call_form *find_form(enum abi abi, uint32_t arch, int number)
{
    _Atomic uint8_t *slot = &known[abi][(unsigned)(number & ~X32_BIT) % NUMBERS];

    if (*slot == 0) {
        cleanup_free char *name = seccomp_syscall_resolve_num_arch(arch, number);
        uint8_t position = 0;

        while (call_forms[position].name && !(name && text_equal(call_forms[position].name, name)))
            position++;
        if (!call_forms[position].name)
            return &call_forms[position];
        *slot = (uint8_t)(position + 1);
    }
    return &call_forms[*slot - 1];
}

void call_decode(const struct seccomp_data *data, struct call *call)
{
    bool x32 = data->arch == AUDIT_ARCH_X86_64 && data->nr & X32_BIT;
    bool wide = data->arch & __AUDIT_ARCH_64BIT;
    enum abi abi = wide ? ABI_NATIVE : ABI_32_BIT;
    const struct call_form *form =
        x32 ? find_form(ABI_X32, SCMP_ARCH_X32, data->nr) : find_form(abi, data->arch, data->nr);

    *call = (struct call){form->kind, wide && !x32 ? 8 : 4};
    for (size_t i = 0; form->name && form->layout[i]; i++)
        call->arguments[i] = form->layout[i] == 'c' ? (uint64_t)AT_FDCWD
                                                    : data->args[form->layout[i] - '0'] &
                                                          (wide ? UINT64_MAX : UINT32_MAX);
}
