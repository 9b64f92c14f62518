/* An exec, with the program and the arguments that the kernel would make of it. */
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "gate/attempt.h"
#include "util/file.h"
#include "util/process.h"
#include "util/text.h"
#include "util/units.h"

/* More than the kernel takes. */
#define ARGUMENTS_MAX_BYTES (8 * MIB)
#define SHEBANG_MAX 256

enum slot {
    SLOT_PATH,
    SLOT_EXE,
    SLOT_SCRIPT,
    SLOT_CWD,
    SLOT_ARGUMENTS
};

static int read_arguments(struct caller *caller, uint64_t vector, size_t first, struct buffer *out)
{
    /* A window of its own for the pointers, which are far from the strings. */
    struct caller pointers = *caller;
    uint64_t address = vector;
    int r = 0;

    for (size_t i = 0; r == 0 && address; i++) {
        r = caller_read_words(&pointers, vector + i * caller->pointer_size, &address, 1);
        if (r == 0 && address && i >= first)
            r = caller_read_string(caller, address, ARGUMENTS_MAX_BYTES, out);
    }
    if (out->length > 0 && out->data[out->length - 1])
        buffer_add(out, "", 1);
    return out->failed ? -ENOMEM : r;
}

/* Whether anyone at all could run it. */
static bool is_program(int fd)
{
    struct stat status;
    struct statvfs mount;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111 &&
           (fstatvfs(fd, &mount) < 0 || !(mount.f_flag & ST_NOEXEC));
}

/* The C library would answer from the mode alone where the kernel lacks the call. */
static bool is_barred(int fd)
{
    return syscall(SYS_faccessat2, fd, "", X_OK, AT_EMPTY_PATH | AT_EACCESS) < 0 && errno == EACCES;
}

/* What keeps us out need not keep out another user, or the root of a user namespace. */
static bool has_only_our_rights(const struct caller *caller)
{
    cleanup_buffer struct buffer status = {0};
    uint64_t uid;

    return process_read(caller->thread, "status", &status) == 0 &&
           field_find(buffer_text(&status), "Uid", &uid) == 0 && uid == geteuid() &&
           strstr(buffer_text(&status), "\nCapEff:\t0000000000000000\n");
}

static int find_program(struct attempt *attempt, struct lookup *program,
                        const struct caller *caller, int dir_fd, const char *name, unsigned flags)
{
    int r = lookup_find(program, caller, dir_fd, name, flags);
    bool unfit = r == 0 && !is_program(program->fd);
    bool barred = r == -EACCES || (r == 0 && !unfit && is_barred(program->fd));

    if (barred && !has_only_our_rights(caller))
        return -EACCES;
    if (!attempt->event.error && (unfit || barred))
        attempt->event.error = EACCES;
    if (r == -ENAMETOOLONG)
        attempt->event.error = ENAMETOOLONG;
    return attempt_note_lookup(attempt, program, r);
}

/* Adds the words that the kernel would put before a script's arguments, if it is a script. */
static int read_shebang(struct attempt *attempt, const struct caller *caller, int fd,
                        const char *name)
{
    struct buffer *arguments = &attempt->texts[SLOT_ARGUMENTS];
    cleanup_lookup struct lookup program = LOOKUP_INIT;
    char link[PROC_NAME_SIZE], line[SHEBANG_MAX];

    text_format(link, sizeof(link), "self/fd/%d", fd);
    if (file_read_text(caller->proc_fd, link, line, sizeof(line)) < 0 || !text_after(line, "#!"))
        return 0;
    line[strcspn(line, "\n")] = '\0';

    char *rest = line + 2 + strspn(line + 2, " \t");
    const char *interpreter = strsep(&rest, " \t");
    int r = *interpreter
                ? find_program(attempt, &program, caller, AT_FDCWD, interpreter, LOOKUP_FOLLOW)
                : 0;

    if (r < 0 || attempt->event.error || !*interpreter)
        return r;
    buffer_add(arguments, interpreter, strlen(interpreter) + 1);
    if (rest)
        rest += strspn(rest, " \t");
    for (size_t end = rest ? strlen(rest) : 0; end > 0 && strchr(" \t", rest[end - 1]); end--)
        rest[end - 1] = '\0';
    if (rest && *rest)
        buffer_add(arguments, rest, strlen(rest) + 1);
    buffer_add(arguments, name, strlen(name) + 1);
    attempt->event.exec.script = attempt_keep(attempt, SLOT_SCRIPT, &attempt->texts[SLOT_EXE]);
    attempt->event.exec.exe = attempt_keep(attempt, SLOT_EXE, &program.real);
    return 0;
}

static int read_program(struct attempt *attempt, struct caller *caller, const struct call *call)
{
    cleanup_lookup struct lookup program = LOOKUP_INIT;
    cleanup_buffer struct buffer name = {0};
    uint64_t flags = call->arguments[4];
    int r = attempt_read_name(attempt, caller, call->arguments[1], &name);

    if (r < 0 || name.length == 0)
        return r;
    if (!*name.data && !(flags & AT_EMPTY_PATH))
        attempt->event.error = ENOENT;
    r = find_program(attempt, &program, caller, (int)call->arguments[0], name.data, LOOKUP_FOLLOW);
    attempt->event.path = attempt_keep(attempt, SLOT_PATH, &program.named);
    if (r < 0 || attempt->event.error)
        return r;
    attempt->event.exec.exe = attempt_keep(attempt, SLOT_EXE, &program.real);
    return read_shebang(attempt, caller, program.fd, name.data);
}

int attempt_read_exec(struct attempt *attempt, struct caller *caller, const struct call *call)
{
    struct event *event = &attempt->event;
    struct buffer *arguments = &attempt->texts[SLOT_ARGUMENTS];
    char link[PROC_NAME_SIZE];
    int r = read_program(attempt, caller, call);

    if (r == 0 || r == -EACCES) {
        int barred = r;

        caller_name_fd(caller, AT_FDCWD, link);
        event->truncated |= !lookup_read_link(caller->proc_fd, link, &attempt->texts[SLOT_CWD]);
        event->exec.cwd = attempt->texts[SLOT_CWD].data;
        r = read_arguments(caller, call->arguments[2], event->exec.script ? 1 : 0, arguments);
        r = r < 0 ? r : barred;
    }
    if (r == -E2BIG) {
        event->error = event->error ? event->error : E2BIG;
        r = 0;
    }
    if (event->error)
        event->exec.exe = event->exec.script = NULL;
    event->exec.arguments = buffer_text(arguments);
    event->exec.arguments_length = arguments->failed ? 0 : arguments->length;
    return r;
}
