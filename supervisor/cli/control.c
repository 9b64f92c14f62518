/* kill, freeze, thaw, set and wait: each is little more than a request to the job's supervisor. */
#include <sys/stat.h>

#include "cli/live.h"
#include "job/job.h"
#include "record/live.h"
#include "util/clock.h"
#include "util/text.h"

#define FOLDING_TIMEOUT_USEC (5 * USEC_PER_SEC)
#define FOLDING_POLL_USEC 2000

enum {
    GRACE,
    PID,
    START_TICKS,
    JSON = 0
};

static int do_nothing(struct record *record, void *userdata, struct error *error)
{
    return 0;
}

static int open_job(const struct arguments *arguments, struct record **record, struct error *error)
{
    struct store store;
    int r = cli_open_store(&store, error);

    return r < 0 ? r : store_resolve_live(&store, arguments->operands.items[0], record, error);
}

/* The verdict can be read a moment before it is in the one file, which the caller may copy next. */
static void await_whole_file(const char *path)
{
    uint64_t deadline = clock_now_usec() + FOLDING_TIMEOUT_USEC;
    char log_path[PATH_MAX];
    struct stat status;

    text_format(log_path, sizeof(log_path), "%s-wal", path);
    while (live_is_held(path) && stat(log_path, &status) == 0 && status.st_size > 0 &&
           clock_now_usec() < deadline)
        usleep(FOLDING_POLL_USEC);
}

static int await_result(struct record *record, json_t **result, struct error *error)
{
    int r = cli_follow(record, true, do_nothing, NULL, error);

    await_whole_file(record_path(record));
    return r < 0 ? r : record_summary(record, result, error);
}

int live_open(const struct arguments *arguments, struct record **record, json_t **job,
              struct error *error)
{
    int r = open_job(arguments, record, error);

    if (r == 0)
        r = record_summary(*record, job, error);
    if (r == 0 && summary_is_finished(*job))
        return error_set(error, -ESRCH, "job %s has finished, with the verdict %s",
                         json_get_text(*job, "id"), summary_status(*job));
    return r;
}

int live_ask(const struct arguments *arguments, const struct request *request, json_t **result,
             struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = live_open(arguments, &record, &job, error);

    if (r == 0)
        r = job_request(record, request, error);
    return r == 0 && result ? await_result(record, result, error) : r;
}

static int kill_process(const struct arguments *arguments, struct error *error)
{
    struct request request = {"kill-process", .start_ticks = UNMEASURED};
    const char *start_ticks = arguments->flags[START_TICKS];

    if (arguments->flags[GRACE])
        return error_set(error, -EINVAL, "--grace is for a whole job; --pid kills at once");
    if (!arguments->flags[PID] || text_to_number(arguments->flags[PID], &request.pid) < 0 ||
        request.pid > INT32_MAX)
        return error_set(error, -EINVAL, "--pid needs a process id, as in --pid 4242");
    if (start_ticks &&
        (text_to_number(start_ticks, &request.start_ticks) < 0 || request.start_ticks > INT64_MAX))
        return error_set(error, -EINVAL,
                         "--start-ticks needs a number: field 22 of /proc/PID/stat");
    return live_ask(arguments, &request, NULL, error);
}

static int run_kill(struct arguments *arguments, struct error *error)
{
    cleanup_settings struct settings settings = {0};
    cleanup_json json_t *result = NULL;
    const char *grace = arguments->flags[GRACE];

    if (arguments->flags[PID] || arguments->flags[START_TICKS])
        return kill_process(arguments, error);
    if (grace && settings_add(&settings, option_find(option_table, "grace"), grace, NULL) < 0)
        return error_memory(error);
    return live_ask(arguments, &(struct request){"kill", &settings}, &result, error);
}

static int run_freeze(struct arguments *arguments, struct error *error)
{
    return live_ask(arguments, &(struct request){"freeze"}, NULL, error);
}

static int run_thaw(struct arguments *arguments, struct error *error)
{
    return live_ask(arguments, &(struct request){"thaw"}, NULL, error);
}

static int run_set(struct arguments *arguments, struct error *error)
{
    if (arguments->settings.count == 0)
        return error_set(error, -EINVAL, "set needs something to change, as in `%s`",
                         command_set.example);
    return live_ask(arguments, &(struct request){"set", &arguments->settings}, NULL, error);
}

static int run_wait(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = open_job(arguments, &record, error);

    if (r == 0)
        r = await_result(record, &job, error);
    if (r == 0 && arguments->flags[JSON])
        r = cli_print_json(job, error);

    uint64_t status = json_get_quantity(job, "exit_status");
    return r < 0 ? r : (int)(status <= UINT8_MAX ? status : EXIT_ERROR);
}

const struct command command_kill = {
    .name = "kill",
    .usage = "JOB [--grace DURATION | --pid PID]",
    .summary = "End a live job, and wait until it is gone",
    .details = "Every process gets SIGTERM, and SIGKILL after the grace. The verdict is `killed`. "
               "Only the job's owner and root may do this, and never from inside the job.",
    .page = "running",
    .example = "halter kill build",
    .flags = {[GRACE] = {"grace", "DURATION", "from SIGTERM to SIGKILL, in place of the job's own"},
              [PID] = {"pid", "PID", "kill just this process and its descendants, at once"},
              [START_TICKS] = {"start-ticks", "N",
                               "and only if it started then (field 22 of /proc/PID/stat)"}},
    ONE_JOB,
    .run = run_kill,
};

const struct command command_freeze = {
    .name = "freeze",
    .usage = "JOB",
    .summary = "Halt a live job where it is",
    .details = "No process of the job runs until `halter thaw`. Its timeout goes on counting.",
    .page = "running",
    .example = "halter freeze build",
    ONE_JOB,
    .run = run_freeze,
};

const struct command command_thaw = {
    .name = "thaw",
    .usage = "JOB",
    .summary = "Let a frozen job, or its frozen processes, go on",
    .details = "This undoes `halter freeze`, and what a `freeze` rule has done.",
    .page = "running",
    .example = "halter thaw build",
    ONE_JOB,
    .run = run_thaw,
};

const struct command command_set = {
    .name = "set",
    .usage = "JOB OPTIONS",
    .summary = "Change a live job's limits, or add rules",
    .details = "The value `none` lifts a limit. Rules can be added, and not taken away. A mistake "
               "in any option changes nothing.",
    .page = "running",
    .example = "halter set build --memory 8G --timeout none",
    .takes_job_options = true,
    .live_options_only = true,
    .own_options =
        (const struct own_option[]){
            {"policy", "take limits and rules from a policy; repeats"},
            {"timeout", "time by the clock, from the job's start"},
            {"rule", "add one, such as 'kill if rss > 512M'; repeats"},
            {0},
        },
    ONE_JOB,
    .run = run_set,
};

const struct command command_wait = {
    .name = "wait",
    .usage = "JOB [--json]",
    .summary = "Wait for a job to end, and exit as `run` would have",
    .details = "For a job that has finished it returns at once, with the same status.",
    .page = "running",
    .example = "halter wait build",
    .flags = {[JSON] = {"json", NULL, "print the result"}},
    ONE_JOB,
    .run = run_wait,
};
