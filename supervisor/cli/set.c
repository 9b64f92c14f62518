#include "cli/live.h"

static int run(struct arguments *arguments, struct error *error)
{
    if (arguments->settings.count == 0)
        return error_set(error, -EINVAL, "set needs something to change, as in `%s`",
                         command_set.example);
    return live_ask(arguments, &(struct request){"set", &arguments->settings}, NULL, error);
}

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
    .run = run,
};
