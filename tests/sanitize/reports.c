/*
 * Linked into the sanitized halter. A process may have closed its standard error, or have entered a
 * sandbox, by the time that it has something to report. So reports also go to a file beside the
 * program, which is mapped at the start and so needs no descriptor and no permission later.
 */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "record/writer.h"
#include "util/file.h"
#include "util/text.h"

/* tests/e2e/harness/sanitizer.py makes both files, and reads this. */
struct noticeboard {
    uint64_t length;
    char text[];
};

static struct noticeboard *board;
static size_t room;
static char alarm_path[PATH_MAX];

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the runtime's names */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__lsan_default_suppressions(void);
int __lsan_is_turned_off(void);
void __lsan_do_leak_check(void);
void __sanitizer_on_print(const char *text);
typeof(record_writer_close) __real_record_writer_close, __wrap_record_writer_close;

/* Not in the environment, which a job would inherit and a sandbox would clear. */
const char *__asan_default_options(void)
{
    /* To name the functions it would start a program, inside whatever the process is confined by.
     */
    return "symbolize=0:exitcode=99:print_suppressions=0:detect_stack_use_after_return=1:allocator_"
           "may_return_null=1";
}

const char *__ubsan_default_options(void)
{
    return "symbolize=0:exitcode=99:print_stacktrace=1";
}

/* ncurses keeps what it allocated for a terminal that it then finds no description of. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libtinfo.so";
}

/*
 * The search for leaks traces its own process, which one that is traced or confined cannot. And it
 * would wait for ever for a SIGSTOP that the SIGCONT of a hang-up has cancelled.
 */
int __lsan_is_turned_off(void)
{
    char status[4096];
    uint64_t tracer = 1;

    if (!isatty(STDIN_FILENO) && errno == EIO)
        return true;
    if (file_read_text(AT_FDCWD, "/proc/self/status", status, sizeof(status)) >= 0)
        field_find(status, "TracerPid", &tracer);
    return !board || tracer != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0;
}

/* A halter that was started in a sandbox can write nothing out there, but can be seen to read. */
__attribute__((no_sanitize("address", "undefined"))) void __sanitizer_on_print(const char *text)
{
    size_t length = 0;

    if (!board) {
        close(open(alarm_path, O_RDONLY | O_CLOEXEC));
        return;
    }
    while (text[length])
        length++;

    size_t at = __atomic_fetch_add(&board->length, length, __ATOMIC_RELAXED);

    for (size_t i = 0; i < length && at + i < room; i++)
        board->text[at + i] = text[i];
}

/* A supervisor frees nothing as it exits, so its leaks are looked for while it still has its job.
 */
bool __wrap_record_writer_close(struct record_writer *writer, json_t *summary)
{
    __lsan_do_leak_check();
    return __real_record_writer_close(writer, summary);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

__attribute__((constructor)) static void map_board(void)
{
    char program[PATH_MAX], path[PATH_MAX];
    struct stat status;

    link_read(AT_FDCWD, "/proc/self/exe", program);
    text_format(alarm_path, sizeof(alarm_path), "%s.alarm", program);
    text_format(path, sizeof(path), "%s.reports", program);

    cleanup_close int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &status) < 0)
        return;

    void *map = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    board = map == MAP_FAILED ? NULL : map;
    room = (size_t)status.st_size - sizeof(*board);
}
