/* Running skopeo and umoci. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "image/internal.h"
#include "util/file.h"
#include "util/log.h"
#include "util/program.h"
#include "util/text.h"

#define OUTPUT_BYTES_MAX ((size_t)16 << 20)

/* It must not outlive us: our lock on its folder would be gone. Nor may it read the job's input. */
static pid_t start(const char *path, const char *const *words, int out_fd, int error_fd)
{
    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? negative_errno() : pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    umask(0022);
    if (getppid() == parent && fd_silence(STDIN_FILENO) >= 0 && dup2(out_fd, STDOUT_FILENO) >= 0 &&
        dup2(error_fd, STDERR_FILENO) >= 0)
        execv(path, (char **)words);
    perror(path);
    _exit(EXIT_FAILURE);
}

static void tell_progress(int *fd, bool quiet)
{
    cleanup_fclose FILE *lines = fdopen(fd_take(fd), "r");
    char line[256];

    while (lines && fgets(line, sizeof(line), lines))
        if (!quiet && text_after(line, "Copying blob"))
            log_notice("%.*s", (int)strcspn(line, "\n"), line);
}

/* Its last line is the cause, which skopeo writes as: time="..." level=fatal msg="..." */
static int explain(const char *name, int error_fd, struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer cause = {0};

    lseek(error_fd, 0, SEEK_SET);
    fd_read_at_most(error_fd, &text, OUTPUT_BYTES_MAX);
    while (text.length > 0 && strchr("\n \"", text.data[text.length - 1]))
        buffer_truncate(&text, text.length - 1);

    const char *line = strrchr(buffer_text(&text), '\n');

    line = line ? line + 1 : buffer_text(&text);
    line = strstr(line, "msg=\"") ? strstr(line, "msg=\"") + strlen("msg=\"") : line;
    line = text_after(line, "   ⨯ ") ? text_after(line, "   ⨯ ") : line;
    for (; *line; line++)
        if (!text_after(line, "\\\""))
            buffer_add(&cause, line, 1);
    return error_set(error, -EIO, "%s: %s", name,
                     cause.length ? cause.data : "it ended, and gave no reason");
}

int child_run(const char *const *words, struct buffer *out, bool quiet, struct error *error)
{
    cleanup_close int error_fd = memfd_create("errors", MFD_CLOEXEC);
    char path[PATH_MAX];
    int ends[2], status = 0;
    int r = program_need(words[0], path, error);

    if (r < 0)
        return r;
    if (error_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot run %s", words[0]);

    /* On a terminal skopeo draws bars. */
    bool draws = !out && !quiet && isatty(STDERR_FILENO);
    /* If our caller ignores it, the status would be lost. */
    sighandler_t before = signal(SIGCHLD, SIG_DFL);
    pid_t pid = start(path, words, draws ? STDERR_FILENO : ends[1], error_fd);

    close(ends[1]);
    if (out)
        r = fd_read_at_most(ends[0], out, OUTPUT_BYTES_MAX);
    else
        tell_progress(&ends[0], quiet);
    fd_close(&ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    signal(SIGCHLD, before);
    if (r == -EFBIG)
        return error_set(error, r, "a manifest or a configuration has at most %zuM",
                         OUTPUT_BYTES_MAX >> 20);
    if (pid < 0 || r < 0)
        return error_system(error, MIN(pid, r), "cannot run %s", words[0]);
    return status == 0 ? 0 : explain(words[0], error_fd, error);
}
