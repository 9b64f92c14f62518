/* Getting a result to whoever asked for it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "job/result.h"
#include "record/lost.h"
#include "util/file.h"
#include "util/log.h"
#include "util/path.h"
#include "util/text.h"

/* Whether the file is one that the caller has open for us, and so is the caller's to empty. */
static bool is_inherited(int fd, const char *path)
{
    return path_within(path, "/dev/fd") || path_within(path, "/proc") ||
           fd_same_file(fd, STDOUT_FILENO) || fd_same_file(fd, STDERR_FILENO);
}

int result_open_file(struct plan *plan, struct error *error)
{
    const char *path = plan->options->result;

    if (!path)
        return 0;
    /* Appending lets /dev/stdout and its kin follow what the job has written there. */
    plan->result_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (plan->result_fd < 0)
        return error_errno(error, "--result: cannot write '%s'", path);
    /* An earlier run's result must not pass for this one's. */
    if (!is_inherited(plan->result_fd, path) && ftruncate(plan->result_fd, 0) < 0 &&
        errno != EINVAL)
        return error_errno(error, "--result: cannot empty '%s'", path);
    return 0;
}

static int write_file(const struct plan *plan, const json_t *summary)
{
    struct stat status;

    if (fstat(plan->result_fd, &status) < 0 || status.st_nlink > 0 || !S_ISREG(status.st_mode))
        return json_write_line(plan->result_fd, summary);

    /* The job removed the file, as `git clean` would. Whatever it left there is not followed. */
    unlink(plan->options->result);

    cleanup_close int fd =
        open(plan->options->result, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? negative_errno() : json_write_line(fd, summary);
}

static int print(json_t *summary, json_t *output)
{
    cleanup_json json_t *whole = json_copy(summary);
    cleanup_json json_t *nothing =
        json_pack("{ss ss sb}", "stdout", "", "stderr", "", "truncated", false);

    if (json_object_update(whole, output ? output : nothing) < 0)
        return -ENOMEM;
    return json_write_line(STDOUT_FILENO, whole);
}

int result_deliver(const struct plan *plan, json_t *summary, json_t *output)
{
    int filed = plan->result_fd >= 0 ? write_file(plan, summary) : 0;
    int printed = plan->options->json ? print(summary, output) : 0;

    if (filed < 0)
        log_error("--result: cannot write '%s': %s", plan->options->result, strerror(-filed));
    if (printed < 0 && printed != -EPIPE)
        log_error("cannot print the result: %s", strerror(-printed));
    return MIN(filed, printed == -EPIPE ? 0 : printed);
}

json_t *result_json_bare(const struct plan *plan, enum verdict verdict, const char *reason)
{
    struct result result;

    result_init(&result);
    result_decide(&result, verdict, "%s", reason);
    result.finished = true;
    return result_json(plan, &result);
}

int result_deliver_lost(const struct plan *plan)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *summary = NULL;
    /* The captured output died with the supervisor. */
    cleanup_json json_t *output = json_pack("{sn sn sb}", "stdout", "stderr", "truncated", true);
    struct error ignored;

    if (store_open(&plan->store, plan->id, &record, &ignored) < 0 ||
        record_summary(record, &summary, &ignored) < 0)
        summary = result_json_bare(plan, VERDICT_LOST, LOST_REASON);

    /* It may have died after it had recorded the verdict, or even delivered it. */
    bool lost = !summary || text_equal(json_get_text(summary, "verdict"), "lost");

    if (plan->result_fd >= 0 && !is_inherited(plan->result_fd, plan->options->result))
        (void)!ftruncate(plan->result_fd, 0);
    if (lost)
        log_error("the supervisor of job %s died, so the job was %s", plan->id,
                  plan->target ? "let go" : "killed");
    return result_deliver(plan, summary, output) < 0 || lost
               ? EXIT_ERROR
               : (int)json_get_quantity(summary, "exit_status");
}

int result_deliver_error(const struct plan *plan, const struct error *error)
{
    cleanup_json json_t *summary = result_json_bare(plan, VERDICT_ERROR, error->text);

    log_error("%s", error->text);
    result_deliver(plan, summary, NULL);
    return EXIT_ERROR;
}

int job_refuse(const struct launch *launch, const struct error *error)
{
    CLEANUP(plan_free) struct plan plan;
    struct error ignored;

    plan_init(&plan, launch);
    result_open_file(&plan, &ignored);
    return result_deliver_error(&plan, error);
}
