#include "cli/live.h"

static int run(struct arguments *arguments, struct error *error)
{
    return live_ask(arguments, &(struct request){"thaw"}, NULL, error);
}

const struct command command_thaw = {
    .name = "thaw",
    .usage = "JOB",
    .summary = "Let a frozen job, or its frozen processes, go on",
    .details = "This undoes `halter freeze`, and what a `freeze` rule has done.",
    .page = "running",
    .example = "halter thaw build",
    ONE_JOB,
    .run = run,
};
