#include "errand.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/text.h"

static int spawn(struct errand *errand, char *const *argv)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    /* In a session of its own, a Ctrl-C that ends the dashboard does not stop it half way. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    if (r == 0)
        r = posix_spawn_file_actions_adddup2(&actions, errand->output_fd, STDOUT_FILENO);
    if (r == 0)
        r = posix_spawn_file_actions_adddup2(&actions, errand->messages_fd, STDERR_FILENO);
    if (r == 0)
        r = posix_spawn(&errand->pid, "/proc/self/exe", &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

static void errand_close(struct errand *errand)
{
    fd_close(&errand->output_fd);
    fd_close(&errand->messages_fd);
}

int errands_start(struct errands *errands, const struct strings *words, const char *success,
                  struct error *error)
{
    cleanup_strings struct strings argv = {0};

    if (errands->count == ERRANDS_MAX)
        return error_set(error, -EBUSY, "%d commands are still running; wait for one to end",
                         ERRANDS_MAX);
    if (strings_add(&argv, "halter") < 0 || strings_add_all(&argv, words) < 0)
        return error_memory(error);

    /* Files and not pipes: nothing has to read them meanwhile, or be there when they are written.
     */
    struct errand errand = {.output_fd = memfd_create("output", MFD_CLOEXEC),
                            .messages_fd = memfd_create("messages", MFD_CLOEXEC)};
    int r = errand.output_fd < 0 || errand.messages_fd < 0 ? negative_errno()
                                                           : spawn(&errand, argv.items);

    if (r < 0) {
        errand_close(&errand);
        return error_system(error, r, "cannot run `halter %s`", words->items[0]);
    }
    text_format(errand.success, sizeof(errand.success), "%s", success);
    errands->items[errands->count++] = errand;
    return 0;
}

static void read_outcome(const struct errand *errand, int status, struct outcome *outcome)
{
    char messages[OUTCOME_SIZE] = "";

    *outcome = (struct outcome){.failed = status != 0};
    fd_read_text(errand->messages_fd, messages, sizeof(messages));
    fd_read_text(errand->output_fd, outcome->output, sizeof(outcome->output));
    outcome->output[strcspn(outcome->output, "\n")] = '\0';
    outcome->remarked = *messages;
    if (!outcome->failed)
        text_format(outcome->text, sizeof(outcome->text), "%s\n%s", errand->success, messages);
    else
        text_format(outcome->text, sizeof(outcome->text), "%s",
                    *messages ? messages : "The command failed, and did not say why.");
}

bool errands_collect(struct errands *errands, struct outcome *outcome)
{
    for (size_t i = 0; i < errands->count; i++) {
        struct errand *errand = &errands->items[i];
        int status = -1;

        if (waitpid(errand->pid, &status, WNOHANG) == 0)
            continue;
        read_outcome(errand, status, outcome);
        errand_close(errand);
        *errand = errands->items[--errands->count];
        return true;
    }
    return false;
}

void errands_free(struct errands *errands)
{
    while (errands->count > 0)
        errand_close(&errands->items[--errands->count]);
}
