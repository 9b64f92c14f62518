/* Opens, deletes, renames and failed execs, read when the system call returns. */
#pragma once

#include "path_walk.h"

/* The same on x86 and arm. */
#define O_ACCMODE 03
#define O_CREAT 0100
#define O_TRUNC 01000
#define O_PATH 010000000
#define RENAME_EXCHANGE 0x2

__noinline int trace_open(struct scratch *scratch, int dir_fd, __u64 name, __u64 flags)
{
    if (!scratch)
        return 0;

    struct file *file = file_of((int)scratch->call.result);

    record_begin(scratch, TRACE_OPEN);
    if (!(flags & O_PATH) && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        scratch->header.flags |= TRACE_WRITE;
    if (file) {
        walk_start_at(scratch, file);
        if (glimpse_get(scratch, file, f_mode) & FMODE_WRITE)
            scratch->header.flags |= TRACE_WRITE;
        walk_up(scratch);
        if (!scratch->walk_unrooted || !name) {
            part_end(scratch);
            __builtin_memcpy(record_end(scratch, PARTS_MAX), ".", 2);
            scratch->length += 2;
            part_end(scratch);
            return record_emit(scratch);
        }
        /* The file has no path, so the name that led to it says more: /dev/stdin. */
        scratch->length = 0;
    }
    parts_add_name(scratch, dir_fd, name);
    return record_emit(scratch);
}

__noinline int trace_delete(struct scratch *scratch, int dir_fd, __u64 name)
{
    if (!scratch)
        return 0;
    record_begin(scratch, TRACE_DELETE);
    parts_add_name(scratch, dir_fd, name);
    return record_emit(scratch);
}

__noinline int trace_rename(struct scratch *scratch)
{
    if (!scratch)
        return 0;

    const __u64 *arguments = scratch->call.arguments;

    record_begin(scratch, TRACE_RENAME);
    if (scratch->call.call == CALL_RENAME) {
        parts_add_name(scratch, AT_FDCWD, arguments[0]);
        parts_add_name(scratch, AT_FDCWD, arguments[1]);
    } else {
        parts_add_name(scratch, (int)arguments[0], arguments[1]);
        parts_add_name(scratch, (int)arguments[2], arguments[3]);
    }
    if (scratch->call.call == CALL_RENAMEAT2 && (arguments[4] & RENAME_EXCHANGE))
        scratch->header.flags |= TRACE_EXCHANGE;
    return record_emit(scratch);
}

static long add_argument(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    __u64 vector = scratch->call.arguments[1];
    __u64 argument;

    if (!vector || (syscall_read_word(&scratch->call, vector, index, &argument) == 0 && !argument))
        return scratch->walk_ended = 1;

    /* Read in pieces: the verifier wants a fixed size that fits wherever the last one ended. */
    for (int piece = 0; piece <= TRACE_ARGUMENTS_MAX / TRACE_PATH_MAX; piece++) {
        if (scratch->length - scratch->part_start >= TRACE_ARGUMENTS_MAX)
            return 1;

        long size =
            read_user_string(record_end(scratch, PARTS_MAX), TRACE_PATH_MAX, (void *)argument);
        if (size <= 0)
            return 1;
        if (size < TRACE_PATH_MAX) {
            scratch->length += (__u32)size;
            return 0;
        }
        scratch->length += TRACE_PATH_MAX - 1;
        argument += TRACE_PATH_MAX - 1;
    }
    return 1;
}

/* Takes execve's arguments; those of execveat are shifted to match. */
__noinline int trace_failed_exec(struct scratch *scratch, int dir_fd)
{
    if (!scratch)
        return 0;
    record_begin(scratch, TRACE_EXEC);
    part_add_base(scratch, AT_FDCWD, '.');
    parts_add_name(scratch, dir_fd, scratch->call.arguments[0]);
    part_end(scratch);
    part_end(scratch);

    scratch->walk_ended = 0;
    bpf_loop(TRACE_ARGUMENTS_MAX, add_argument, &scratch, 0);
    if (!scratch->walk_ended)
        scratch->header.flags |= TRACE_TRUNCATED;
    part_end(scratch);
    return record_emit(scratch);
}
