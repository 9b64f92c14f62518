#include "cli/live.h"
#include "util/text.h"

enum {
    GRACE,
    PID,
    START_TICKS
};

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

static int run(struct arguments *arguments, struct error *error)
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
    .run = run,
};
