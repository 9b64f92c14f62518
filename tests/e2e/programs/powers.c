/*
 * Tries the calls that a sandbox refuses, and prints "NAME=RESULT" for each. The arguments are such
 * that nothing would change outside this process even if a call got through.
 */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static void report(const char *name, long result)
{
    dprintf(STDOUT_FILENO, "%s=%s\n", name, result < 0 ? strerrorname_np(errno) : "ok");
}

int main(void)
{
    int null_fd = (int)must(open("/dev/null", O_RDWR), "/dev/null");

    report("bpf", syscall(SYS_bpf, -1, NULL, 0));
    report("keyctl", syscall(SYS_keyctl, -1));
    report("perf_event_open", syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0));
    report("userfaultfd", syscall(SYS_userfaultfd, -1));
    report("mount", syscall(SYS_mount, NULL, NULL, NULL, 0, NULL));
    report("setns", syscall(SYS_setns, -1, 0));
    report("io_uring", syscall(SYS_io_uring_setup, 0, NULL));
    report("clone3", syscall(SYS_clone3, NULL, 0));
    report("vsock", syscall(SYS_socket, AF_VSOCK, SOCK_STREAM, 0));
    report("inet", syscall(SYS_socket, AF_INET, SOCK_STREAM, 0));
    report("tiocsti", syscall(SYS_ioctl, null_fd, TIOCSTI, "x"));
    /* The kernel reads only the low half of the request. */
    report("tiocsti_wide", syscall(SYS_ioctl, null_fd, TIOCSTI | ~0UL << 16 << 16, "x"));
    report("tioclinux", syscall(SYS_ioctl, null_fd, TIOCLINUX, "x"));
    report("unshare", unshare(CLONE_NEWUSER));
    return EXIT_SUCCESS;
}
