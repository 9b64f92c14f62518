/* Starting QEMU, out of the way of the terminal and out of /proc. */
#include <linux/landlock.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/text.h"
#include "vm/qemu.h"

/* An earlier Landlock forbids every rename between two folders. */
#define LANDLOCK_ABI_REFER 2
#define OPENING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE)

bool qemu_can_be_fenced(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >=
           LANDLOCK_ABI_REFER;
}

static int allow(int rules_fd, int dir_fd, const char *name, uint64_t rights)
{
    cleanup_close int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {rights, fd};

    return fd >= 0 && syscall(SYS_landlock_add_rule, rules_fd, LANDLOCK_RULE_PATH_BENEATH, &rule,
                              0) < 0
               ? negative_errno()
               : 0;
}

/* Each entry of a root, but for its proc and for the one named. */
static int allow_all_but(int rules_fd, const char *root, const char *name)
{
    cleanup_closedir DIR *dir = opendir(root);
    int r = dir ? 0 : negative_errno();

    for (const struct dirent *entry; dir && r == 0 && (entry = readdir(dir));)
        if (!word_listed(". .. proc", entry->d_name) && !text_equal(entry->d_name, name))
            r = allow(rules_fd, dirfd(dir), entry->d_name, OPENING);
    return r;
}

/*
 * QEMU would serve its own /proc/PID/mem to the guest like any other file. It cannot go without
 * /proc, since it changes modes through /proc/self/fd, so it may open nothing there instead.
 */
static int fence(const char *root)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                OPENING | LANDLOCK_ACCESS_FS_REFER};
    cleanup_close int fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    int r = fd < 0 ? negative_errno() : allow(fd, AT_FDCWD, "/", LANDLOCK_ACCESS_FS_REFER);

    if (r == 0)
        r = allow_all_but(fd, "/", root + 1);
    if (r == 0 && root[1])
        r = allow_all_but(fd, root, "");
    return r == 0 && syscall(SYS_landlock_restrict_self, fd, 0) < 0 ? negative_errno() : r;
}

static int become_qemu(const char *root, char **words, int port_fd, int console_fd)
{
    sigset_t none;

    /* In a session of its own it is out of the way of the terminal and its signals. */
    if (dup2(console_fd, STDOUT_FILENO) < 0 || dup2(console_fd, STDERR_FILENO) < 0 ||
        dup2(port_fd, QEMU_PORT_FD) < 0 || fcntl(QEMU_PORT_FD, F_SETFD, 0) < 0 || setsid() < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return negative_errno();

    int r = fd_silence(STDIN_FILENO);

    closefrom(QEMU_PORT_FD + 1);
    /* It holds a descriptor for each file that is open in the guest. */
    fd_raise_limit();
    if (r == 0 && qemu_can_be_fenced())
        r = fence(root);
    if (r < 0)
        return r;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(words[0], words);
    return negative_errno();
}

pid_t qemu_start(const char *root, char **words, int port_fd, int console_fd)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? negative_errno() : pid;

    int r = become_qemu(root, words, port_fd, console_fd);

    dprintf(STDERR_FILENO, "cannot run %s: %s\n", words[0], strerror(-r));
    _exit(EXIT_FAILURE);
}
