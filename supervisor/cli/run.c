#include "cli/cli.h"
#include "job/job.h"
#include "util/log.h"

enum {
    DETACH
};

static struct launch make_launch(struct arguments *arguments)
{
    return (struct launch){
        .options = &arguments->options,
        .command = arguments->operands.items,
        .detach = arguments->flags[DETACH] != NULL,
    };
}

static int refuse(struct arguments *arguments, const struct error *error)
{
    struct launch launch = make_launch(arguments);

    return job_refuse(&launch, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    struct launch launch = make_launch(arguments);

    if (options_check(&arguments->options, error) < 0)
        return job_refuse(&launch, error);
    log_set_quiet(arguments->options.quiet);
    return job_run(&launch);
}

const struct command command_run = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND...",
    .summary = "Launch a job and supervise it",
    .details = "A job is the command and every process descended from it. Its input, output, "
               "signals and exit status pass through. halter itself exits 124 for a timeout, 137 "
               "if a limit or a rule killed the job, and 125 if it could not do what was asked.",
    .page = "running",
    .example = "halter run --memory 2G --timeout 10m -- make test",
    .flags = {[DETACH] = {"detach", NULL, "print the job's id and return once it runs", 'd'}},
    .takes_job_options = true,
    .takes_command = true,
    .least_operands = 1,
    .run = run,
    .refuse = refuse,
};
