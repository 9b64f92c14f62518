#include "cli/live.h"

static int run(struct arguments *arguments, struct error *error)
{
    return live_ask(arguments, &(struct request){"freeze"}, NULL, error);
}

const struct command command_freeze = {
    .name = "freeze",
    .usage = "JOB",
    .summary = "Halt a live job where it is",
    .details = "No process of the job runs until `halter thaw`. Its timeout goes on counting.",
    .page = "running",
    .example = "halter freeze build",
    ONE_JOB,
    .run = run,
};
