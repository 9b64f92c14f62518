/* The system calls that the filter stops, and their arguments in one form for every ABI. */
#pragma once

#include <linux/seccomp.h>

#include "util/base.h"

enum call_kind {
    CALL_OTHER,
    CALL_EXEC,
    CALL_OPEN,
    CALL_CREAT,
    CALL_OPENAT2,
    CALL_OPEN_BY_HANDLE,
    CALL_DELETE,
    CALL_RMDIR,
    CALL_RENAME,
    CALL_CONNECT, /* this and all that follow can reach the network */
    CALL_SENDTO,
    CALL_SENDMSG,
    CALL_SENDMMSG,
    CALL_SOCKETCALL,
    CALL_IO_URING,
};

#define CALL_ARGUMENTS 6

/* An older call has the arguments of its newest form: those of `open` are those of `openat`. */
struct call {
    enum call_kind kind;
    size_t pointer_size;
    uint64_t arguments[CALL_ARGUMENTS];
};

struct call_form {
    const char *name;
    enum call_kind kind;
    /* For each argument of the newest form: the digit of this call's, 'c' for AT_FDCWD, or none. */
    const char *layout;
};

/* Ends with an empty one. */
extern const struct call_form call_forms[];

void call_decode(const struct seccomp_data *data, struct call *call);
