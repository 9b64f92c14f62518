#include "cli/live.h"
#include "job/job.h"
#include "util/log.h"
#include "util/text.h"

static struct launch make_launch(struct arguments *arguments)
{
    const struct strings *operands = &arguments->operands;

    return (struct launch){.options = &arguments->options,
                           .command = operands->count > 1 ? operands->items + 1 : NULL};
}

static int refuse(struct arguments *arguments, const struct error *error)
{
    struct launch launch = make_launch(arguments);

    return job_exec(&launch, NULL, NULL, error);
}

static bool is_given(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->count; i++)
        if (text_equal(settings->items[i].option->name, name))
            return true;
    return false;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct launch launch = make_launch(arguments);
    struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    char path[PATH_MAX] = "";
    int r = live_open(arguments, &record, &job, error);

    if (record)
        text_format(path, sizeof(path), "%s", record_path(record));
    /* A reader that stayed would keep the job from folding its record into one file. */
    record_closep(&record);
    if (!is_given(&arguments->settings, "grace"))
        arguments->options.grace_usec = UNLIMITED;
    log_set_quiet(arguments->options.quiet);
    return job_exec(&launch, path, job, r < 0 ? error : NULL);
}

const struct command command_exec = {
    .name = "exec",
    .usage = "JOB [OPTIONS] -- COMMAND...",
    .summary = "Run one more command inside a live job",
    .example = "halter exec box --timeout 30s --json -- python3 main.py",
    .borrowed_options =
        (const struct borrowed_option[]){
            {"timeout", "end this command, and all that it started, after so long"},
            {"grace", "from SIGTERM to SIGKILL (the job's)"},
            {"chdir", "run it in this folder; a relative one starts from the job's"},
            {"env", "set a variable, on top of the job's; repeats"},
            {"json", "capture the output and print the result as JSON"},
            {"result", "write the result there, as JSON"},
            {"max-output", "keep this much of each stream (16M with --json)"},
            {"quiet", "print errors only"},
            {0},
        },
    .takes_command = true,
    .least_operands = 2,
    .run = run,
    .refuse = refuse,
};
