/*
 * filecalls CALL ARGUMENTS... [CALL ARGUMENTS...]...
 *
 * Makes exactly the system calls named, which libc would turn into their newer forms. A DIR is
 * a descriptor that the caller opened. Failures are for the trace to show, so they are ignored.
 */
#include "program.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

static void open_by_handle(const char *path, int mount_fd)
{
    struct file_handle *handle = calloc(1, sizeof(*handle) + MAX_HANDLE_SZ);
    int mount_id;

    if (!handle)
        err(EXIT_FAILURE, "calloc");
    handle->handle_bytes = MAX_HANDLE_SZ;
    must(name_to_handle_at(AT_FDCWD, path, handle, &mount_id, 0), "name_to_handle_at");
    must(open_by_handle_at(mount_fd, handle, O_RDONLY), "open_by_handle_at");
    free(handle);
}

/* Each of these returns how many arguments it took, or -1 for a call that is not its own. */
static int call_open(const char *call, char **args)
{
    if (same(call, "open")) { /* PATH */
        syscall(SYS_open, args[0], O_RDONLY);
        return 1;
    }
    if (same(call, "creat")) { /* PATH */
        syscall(SYS_creat, args[0], 0644);
        return 1;
    }
    if (same(call, "openat")) { /* DIR PATH FLAGS */
        syscall(SYS_openat, number(args[0]), args[1], number(args[2]), 0644);
        return 3;
    }
    if (same(call, "openat2")) { /* DIR PATH FLAGS */
        struct open_how how = {.flags = number(args[2])};
        syscall(SYS_openat2, number(args[0]), args[1], &how, sizeof(how));
        return 3;
    }
    if (same(call, "open_by_handle_at")) { /* DIR PATH */
        open_by_handle(args[1], (int)number(args[0]));
        return 2;
    }
    if (same(call, "flood")) { /* PATH COUNT */
        for (long left = number(args[1]); left > 0; left--)
            close((int)must(open(args[0], O_RDONLY), args[0]));
        return 2;
    }
    return -1;
}

static int call_change(const char *call, char **args)
{
    if (same(call, "unlink") || same(call, "rmdir")) { /* PATH */
        syscall(same(call, "unlink") ? SYS_unlink : SYS_rmdir, args[0]);
        return 1;
    }
    if (same(call, "unlinkat")) { /* DIR PATH */
        syscall(SYS_unlinkat, number(args[0]), args[1], 0);
        return 2;
    }
    if (same(call, "rename")) { /* FROM TO */
        syscall(SYS_rename, args[0], args[1]);
        return 2;
    }
    if (same(call, "renameat") || same(call, "renameat2")) { /* DIR FROM DIR TO */
        syscall(same(call, "renameat") ? SYS_renameat : SYS_renameat2, number(args[0]), args[1],
                number(args[2]), args[3], 0);
        return 4;
    }
    return -1;
}

static int call_other(const char *call, char **args)
{
    char *argv[] = {"renamed", "two words", "", NULL};

    if (same(call, "execve")) { /* PATH */
        syscall(SYS_execve, args[0], argv, environ);
        return 1;
    }
    if (same(call, "execveat")) { /* DIR PATH */
        syscall(SYS_execveat, number(args[0]), args[1], argv, environ, AT_EMPTY_PATH);
        return 2;
    }
    if (same(call, "io_uring_setup")) {
        struct io_uring_params params = {0};
        must(syscall(SYS_io_uring_setup, 4, &params), "io_uring_setup");
        return 0;
    }
    if (same(call, "wait")) { /* for a line, or the end, of standard input */
        say("ready");
        for (int c = 0; c != '\n' && c != EOF;)
            c = getchar();
        return 0;
    }
    return -1;
}

int main(int argc, char **argv)
{
    for (int at = 1; at < argc;) {
        const char *call = argv[at++];
        int taken = call_open(call, argv + at);
        if (taken < 0)
            taken = call_change(call, argv + at);
        if (taken < 0)
            taken = call_other(call, argv + at);
        if (taken < 0)
            errx(EXIT_FAILURE, "unknown call %s", call);
        at += taken;
    }
    return EXIT_SUCCESS;
}
