#include "gate/attempt.h"

#include <limits.h>
#include <linux/audit.h>
#include <linux/openat2.h>
#include <seccomp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/path.h"
#include "util/process.h"
#include "util/text.h"
#include "util/units.h"

/* More than the kernel takes. */
#define ARGUMENTS_MAX_BYTES (8 * MIB)
#define SHEBANG_MAX 256
#define X32_BIT 0x40000000

struct caller {
    int proc_fd;
    int memory_fd;
    size_t pointer_size;
};

static void caller_close(struct caller *caller)
{
    fd_close(&caller->proc_fd);
    fd_close(&caller->memory_fd);
}

/* Appends a string of the caller's, with its NUL. */
static int read_string(const struct caller *caller, uint64_t address, struct buffer *out)
{
    char piece[512];

    while (out->length < ARGUMENTS_MAX_BYTES && !out->failed) {
        ssize_t length = pread(caller->memory_fd, piece, sizeof(piece), (off_t)address);

        if (length <= 0)
            return -EFAULT;

        size_t used = strnlen(piece, (size_t)length);

        buffer_add(out, piece, MIN(used + 1, (size_t)length));
        if (used < (size_t)length)
            return out->failed ? -ENOMEM : 0;
        address += used;
    }
    return -E2BIG;
}

static int read_arguments(const struct caller *caller, uint64_t vector, size_t first,
                          struct buffer *out)
{
    for (size_t i = 0; vector; i++) {
        uint64_t address = 0;

        if (pread(caller->memory_fd, &address, caller->pointer_size,
                  (off_t)(vector + i * caller->pointer_size)) != (ssize_t)caller->pointer_size)
            return -EFAULT;
        if (!address)
            break;

        int r = i < first ? 0 : read_string(caller, address, out);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Opens a name as the caller would. Left alone, its /proc/self would be read as ours. */
static int open_as(const struct caller *caller, int dir_fd, const char *name)
{
    static const char *const own_prefixes[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}};
    cleanup_buffer struct buffer plain = {0};
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    char start[PATH_MAX] = "cwd";

    path_extend(&plain, name, strlen(name));
    if (*name == '/') {
        text_format(start, sizeof(start), "root");
        how.resolve |= RESOLVE_IN_ROOT;
    } else if (dir_fd != AT_FDCWD) {
        text_format(start, sizeof(start), "fd/%d", dir_fd);
    }
    for (size_t i = 0; *name == '/' && i < ARRAY_SIZE(own_prefixes); i++) {
        const char *rest = text_after(buffer_text(&plain), own_prefixes[i][0]);

        if (rest) {
            text_format(start, sizeof(start), "%s%s", own_prefixes[i][1], rest);
            name = "";
        }
    }

    const char *in_proc = *name == '/' ? text_after(buffer_text(&plain), "/proc/") : NULL;

    /* Under a number, the links of /proc mean the same to us as to the caller. */
    if (in_proc && *in_proc >= '1' && *in_proc <= '9') {
        text_append(start, sizeof(start), "%s", plain.data);
        name = "";
    }

    cleanup_close int fd = openat(caller->proc_fd, start, O_PATH | O_CLOEXEC);
    if (fd < 0 || !*name)
        return fd < 0 ? negative_errno() : fd_take(&fd);

    long found = syscall(SYS_openat2, fd, name, &how, sizeof(how));

    /* The kernel gives up on ".." under a chosen root whenever anything is renamed meanwhile. */
    for (int tries = 0; found < 0 && errno == EAGAIN && tries < 100; tries++)
        found = syscall(SYS_openat2, fd, name, &how, sizeof(how));
    return found < 0 ? negative_errno() : (int)found;
}

static int path_of(int fd, struct buffer *out)
{
    char link[32], path[PATH_MAX];

    text_format(link, sizeof(link), "/proc/self/fd/%d", fd);

    ssize_t length = readlink(link, path, sizeof(path) - 1);
    if (length < 0)
        return negative_errno();
    path[length] = '\0';
    buffer_clear(out);
    buffer_add(out, path,
               (size_t)length - (text_ends_with(path, " (deleted)") ? strlen(" (deleted)") : 0));
    return 0;
}

/* Adds the words that the kernel would put before a script's arguments. Returns 0 for no script. */
static int read_shebang(struct attempt *attempt, const struct caller *caller, int fd,
                        const char *name)
{
    char link[32], line[SHEBANG_MAX];

    text_format(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (file_read_text(AT_FDCWD, link, line, sizeof(line)) < 0 || !text_after(line, "#!"))
        return 0;
    line[strcspn(line, "\n")] = '\0';

    char *rest = line + 2 + strspn(line + 2, " \t");
    const char *interpreter = strsep(&rest, " \t");
    cleanup_close int interpreter_fd = open_as(caller, AT_FDCWD, interpreter);

    if (interpreter_fd < 0)
        return interpreter_fd;
    buffer_add(&attempt->arguments, interpreter, strlen(interpreter) + 1);
    rest += rest ? strspn(rest, " \t") : 0;
    if (rest && *rest)
        buffer_add(&attempt->arguments, rest, strlen(rest) + 1);
    buffer_add(&attempt->arguments, name, strlen(name) + 1);
    buffer_add_text(&attempt->script, buffer_text(&attempt->exe));

    int r = path_of(interpreter_fd, &attempt->exe);
    return r < 0 ? r : 1;
}

static int read_program(struct attempt *attempt, const struct caller *caller, int dir_fd,
                        const char *name, uint64_t vector)
{
    cleanup_close int fd = open_as(caller, dir_fd, name);
    cleanup_close int base_fd = *name == '/' ? -1 : open_as(caller, dir_fd, "");
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : negative_errno();
    if (!S_ISREG(status.st_mode) || !(status.st_mode & 0111))
        return -EACCES;
    if (base_fd >= 0)
        path_of(base_fd, &attempt->path);
    path_extend(&attempt->path, name, strlen(name));

    int r = path_of(fd, &attempt->exe);
    if (r == 0)
        r = read_shebang(attempt, caller, fd, name);
    return r < 0 ? r : read_arguments(caller, vector, (size_t)r, &attempt->arguments);
}

static int open_caller(struct attempt *attempt, struct caller *caller, pid_t thread)
{
    cleanup_buffer struct buffer status = {0};
    struct process_identity identity;
    char path[32];
    uint64_t pid;

    text_format(path, sizeof(path), "/proc/%d", thread);
    caller->proc_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (caller->proc_fd < 0 || file_read_all(caller->proc_fd, "status", &status) < 0 ||
        field_find(buffer_text(&status), "Tgid", &pid) < 0 ||
        process_identify((pid_t)pid, &identity) < 0)
        return -ESRCH;
    attempt->event.actor = actor_make((pid_t)pid, identity.ppid, identity.comm);
    attempt->start_ticks = identity.start_ticks;
    /* Not the time that a trace would give, but as good at telling one process from another. */
    attempt->event.actor.born_usec = identity.start_ticks;
    caller->memory_fd = openat(caller->proc_fd, "mem", O_RDONLY | O_CLOEXEC);
    return caller->memory_fd < 0 ? -EPERM : 0;
}

int attempt_read(struct attempt *attempt, const struct seccomp_notif *call)
{
    bool x32 = call->data.arch == AUDIT_ARCH_X86_64 && call->data.nr & X32_BIT;
    bool wide = call->data.arch & __AUDIT_ARCH_64BIT && !x32;
    CLEANUP(caller_close) struct caller caller = {-1, -1, wide ? 8 : 4};
    cleanup_buffer struct buffer name = {0};
    uint64_t mask = wide ? UINT64_MAX : UINT32_MAX;
    /* execveat has a descriptor before execve's arguments. */
    int at = call->data.nr !=
             seccomp_syscall_resolve_name_arch(x32 ? SCMP_ARCH_X32 : call->data.arch, "execve");
    int r = open_caller(attempt, &caller, (pid_t)call->pid);

    if (r == 0)
        r = read_string(&caller, call->data.args[at] & mask, &name);
    if (r == 0)
        r = read_program(attempt, &caller, at ? (int)call->data.args[0] : AT_FDCWD, name.data,
                         call->data.args[at + 1] & mask);
    if (r < 0)
        return r;
    if (attempt->path.failed || attempt->exe.failed || attempt->script.failed ||
        attempt->arguments.failed)
        return -ENOMEM;
    attempt->event.kind = EVENT_EXEC;
    attempt->event.path = buffer_text(&attempt->path);
    attempt->event.exec.exe = buffer_text(&attempt->exe);
    attempt->event.exec.script = attempt->script.length > 0 ? attempt->script.data : NULL;
    attempt->event.exec.arguments = buffer_text(&attempt->arguments);
    attempt->event.exec.arguments_length = attempt->arguments.length;
    return 0;
}

void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->path);
    buffer_free(&attempt->exe);
    buffer_free(&attempt->script);
    buffer_free(&attempt->arguments);
}
