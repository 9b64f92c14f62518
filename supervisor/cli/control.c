/* kill, freeze, thaw, set and wait: each is little more than a request to the job's supervisor. */
#include "cli/cli.h"
#include "job/job.h"
#include "job/request.h"

enum {
    GRACE,
    JSON = 0
};

static int do_nothing(struct record *record, void *userdata, struct error *error)
{
    return 0;
}

static int send_request(const struct arguments *arguments, const char *command,
                        const struct settings *settings, bool await_end, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    struct store store;
    int r = cli_open_store(&store, error);

    if (r == 0)
        r = store_resolve_live(&store, arguments->operands.items[0], &record, error);
    if (r == 0)
        r = record_summary(record, &job, error);
    if (r < 0)
        return r;
    if (summary_is_finished(job))
        return error_set(error, -ESRCH, "job %s has finished, with the verdict %s",
                         json_get_text(job, "id"), summary_status(job));
    r = job_request(record, command, settings, error);
    return r == 0 && await_end ? cli_follow(record, true, do_nothing, NULL, error) : r;
}

static int run_kill(struct arguments *arguments, struct error *error)
{
    cleanup_settings struct settings settings = {0};
    const char *grace = arguments->flags[GRACE];

    if (grace && settings_add(&settings, option_find(option_table, "grace"), grace, NULL) < 0)
        return error_memory(error);
    return send_request(arguments, "kill", &settings, true, error);
}

static int run_freeze(struct arguments *arguments, struct error *error)
{
    return send_request(arguments, "freeze", NULL, false, error);
}

static int run_thaw(struct arguments *arguments, struct error *error)
{
    return send_request(arguments, "thaw", NULL, false, error);
}

static int run_set(struct arguments *arguments, struct error *error)
{
    if (arguments->settings.count == 0)
        return error_set(error, -EINVAL, "set needs something to change, as in `%s`",
                         command_set.example);
    return send_request(arguments, "set", &arguments->settings, false, error);
}

static int run_wait(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    struct store store;
    int r = cli_open_store(&store, error);

    if (r == 0)
        r = store_resolve_live(&store, arguments->operands.items[0], &record, error);
    if (r == 0)
        r = cli_follow(record, true, do_nothing, NULL, error);
    if (r == 0)
        r = record_summary(record, &job, error);
    if (r == 0 && arguments->flags[JSON])
        r = cli_print_json(job, error);

    uint64_t status = json_get_quantity(job, "exit_status");
    return r < 0 ? r : (int)(status <= UINT8_MAX ? status : EXIT_ERROR);
}

#define ONE_JOB .least_operands = 1, .most_operands = 1

const struct command command_kill = {
    .name = "kill",
    .usage = "JOB [--grace DURATION]",
    .summary = "End a live job, and wait until it is gone",
    .example = "halter kill build",
    .flags = {[GRACE] = {"grace", "DURATION",
                         "from SIGTERM to SIGKILL, in place of the job's own"}},
    ONE_JOB,
    .run = run_kill,
};

const struct command command_freeze = {
    .name = "freeze",
    .usage = "JOB",
    .summary = "Halt a live job where it is",
    .example = "halter freeze build",
    ONE_JOB,
    .run = run_freeze,
};

const struct command command_thaw = {
    .name = "thaw",
    .usage = "JOB",
    .summary = "Let a frozen job, or its frozen processes, go on",
    .example = "halter thaw build",
    ONE_JOB,
    .run = run_thaw,
};

const struct command command_set = {
    .name = "set",
    .usage = "JOB OPTIONS",
    .summary = "Change a live job's limits, or add rules",
    .example = "halter set build --memory 8G --timeout none",
    .takes_job_options = true,
    .live_options_only = true,
    ONE_JOB,
    .run = run_set,
};

const struct command command_wait = {
    .name = "wait",
    .usage = "JOB [--json]",
    .summary = "Wait for a job to end, and exit as `run` would have",
    .example = "halter wait build",
    .flags = {[JSON] = {"json", NULL, "print the result"}},
    ONE_JOB,
    .run = run_wait,
};
