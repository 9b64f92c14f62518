#include "cli/live.h"
#include "job/job.h"
#include "record/live.h"
#include "record/store.h"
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

/* A program names its job by id, which spares reading the record of every live one. */
static bool find_by_id(const char *reference, char path[PATH_MAX])
{
    struct store store;

    if (strlen(reference) != JOB_ID_LENGTH || !job_id_starts(reference) ||
        store_locate(&store, &(struct error){0}) < 0)
        return false;
    store_record_path(&store, reference, path);
    return live_is_held(path);
}

/* The record is closed again: a reader would keep the job from folding it into one file. */
static int find_job(const struct arguments *arguments, char id[JOB_ID_SIZE], char path[PATH_MAX],
                    struct error *error)
{
    const char *reference = arguments->operands.items[0];
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = find_by_id(reference, path) ? 1 : live_open(arguments, &record, &job, error);

    text_format(id, JOB_ID_SIZE, "%s", r > 0 ? reference : json_get_text(job, "id"));
    if (record)
        text_format(path, PATH_MAX, "%s", record_path(record));
    return r;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct launch launch = make_launch(arguments);
    char id[JOB_ID_SIZE], path[PATH_MAX] = "";
    int r = find_job(arguments, id, path, error);

    if (!is_given(&arguments->settings, "grace"))
        arguments->options.grace_usec = UNLIMITED;
    log_set_quiet(arguments->options.quiet);
    return job_exec(&launch, path, *id ? id : NULL, r < 0 ? error : NULL);
}

const struct command command_exec = {
    .name = "exec",
    .usage = "JOB [OPTIONS] -- COMMAND...",
    .summary = "Run one more command inside a live job",
    .details =
        "The command gets the job's user, environment, folder, sandbox and rules, shares its "
        "limits and appears in its record. From the caller it takes only its input and output.",
    .page = "exec",
    .example = "halter exec box --timeout 30s --json -- python3 main.py",
    .own_options =
        (const struct own_option[]){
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
    .operands = {VALUE_LIVE_JOB},
    .run = run,
    .refuse = refuse,
};
