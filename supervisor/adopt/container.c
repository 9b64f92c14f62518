#include "adopt/container.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/program.h"
#include "util/text.h"

#define ANSWER_TIMEOUT_USEC (60 * USEC_PER_SEC)
#define ID_LENGTH_MIN 12

static int await_end(pid_t pid)
{
    cleanup_close int pidfd = pidfd_open(pid, 0);
    bool late = pidfd >= 0 && fd_wait_readable(pidfd, clock_now_usec() + ANSWER_TIMEOUT_USEC) == 0;

    if (late)
        pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return late ? -ETIMEDOUT : 0;
}

/* Gives -ENOENT if the engine is not installed, and -ESRCH with its words if it has no such one. */
static int ask(const char *engine, const char *name, struct container *container,
               struct error *error)
{
    const char *const command[] = {
        engine, "container", "inspect", "--format", "{{.State.Pid}} {{.Id}}", "--", name, NULL};
    cleanup_close int output_fd = memfd_create("output", MFD_CLOEXEC);
    cleanup_close int errors_fd = memfd_create("errors", MFD_CLOEXEC);
    char text[400] = "", *id;
    pid_t pid = 0;
    int r = output_fd < 0 || errors_fd < 0 ? negative_errno()
                                           : program_start(&pid, (char *const *)command, environ,
                                                           (int[]){-1, output_fd, errors_fd});

    if (r == 0)
        r = await_end(pid);
    if (r < 0)
        return error_system(error, r, "cannot ask %s", engine);
    fd_read_text(output_fd, text, sizeof(text));
    container->pid = (pid_t)strtol(text, &id, 10);
    id += strspn(id, " ");

    size_t length = strspn(id, "0123456789abcdef");

    if (length >= ID_LENGTH_MIN &&
        text_format(container->id, sizeof(container->id), "%.*s", (int)length, id))
        return 0;
    fd_read_text(errors_fd, text, sizeof(text));
    for (length = strlen(text); length > 0 && text[length - 1] == '\n';)
        text[--length] = '\0';

    const char *last_line = strrchr(text, '\n');
    return error_set(error, -ESRCH, "%s says \"%s\"", engine, last_line ? last_line + 1 : text);
}

int container_find(const char *name, struct container *container, struct error *error)
{
    static const char *const engines[] = {"podman", "docker"};
    const char *colon = strchr(name, ':');
    char answers[sizeof(error->text)] = "";
    bool known = false;

    *container = (struct container){0};
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
        struct container found = {0};
        int r = colon && text_after(name, engines[i]) != colon
                    ? -ENOENT
                    : ask(engines[i], colon ? colon + 1 : name, &found, error);

        if (r < 0 && r != -ENOENT)
            text_append(answers, sizeof(answers), "%s%s", *answers ? ", and " : "", error->text);
        if (r == 0 && found.pid > 0 && container->pid > 0 && found.pid != container->pid)
            return error_set(
                error, -ENOTUNIQ,
                "both Podman and Docker run one of that name; say podman:%s or docker:%s", name,
                name);
        if (r == 0 && found.pid > 0)
            *container = found;
        known |= r == 0;
    }
    if (container->pid > 0)
        return 0;
    if (known)
        return error_set(error, -ESRCH, "it is not running");
    return error_set(error, -ENOENT, "%s",
                     *answers ? answers : "neither podman nor docker is there to ask; check PATH");
}
