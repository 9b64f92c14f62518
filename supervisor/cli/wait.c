#include "cli/live.h"
#include "job/job.h"

enum {
    JSON
};

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = live_find(arguments, &record, error);

    if (r == 0)
        r = live_await_result(record, &job, error);
    if (r == 0 && arguments->flags[JSON])
        r = cli_print_json(job, error);

    uint64_t status = json_get_quantity(job, "exit_status");
    return r < 0 ? r : (int)(status <= UINT8_MAX ? status : EXIT_ERROR);
}

const struct command command_wait = {
    .name = "wait",
    .usage = "JOB [--json]",
    .summary = "Wait for a job to end, and exit as `run` would have",
    .details = "For a job that has finished it returns at once, with the same status.",
    .page = "running",
    .example = "halter wait build",
    .flags = {[JSON] = {"json", NULL, "print the result"}},
    ONE_JOB,
    .run = run,
};
