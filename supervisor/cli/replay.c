#include "cli/cli.h"
#include "halter/top.h"

enum {
    AT
};

static int run(struct arguments *arguments, struct error *error)
{
    struct record *record = NULL;
    int r = cli_open_record(arguments->operands.items[0], &record, error);

    return r < 0 ? r : top_replay(record, arguments->flags[AT], error);
}

const struct command command_replay = {
    .name = "replay",
    .usage = "JOB [--at TIME]",
    .summary = "Play a job's record back in the dashboard",
    .details = "The views and keys are those of `halter top`, and `?` lists them. Without a "
               "terminal it prints one snapshot, of the job's end or of --at.",
    .page = "dashboard",
    .example = "halter replay last --at 1m30s",
    .flags = {[AT] = {"at", "TIME",
                      "start paused there: 90s, 1:30, 50%, -10s or an RFC 3339 time"}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
