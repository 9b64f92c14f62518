#include "cli/cli.h"

static int run(struct arguments *arguments, struct error *error)
{
    return error_set(error, -ENOSYS, "replay is not built yet");
}

const struct command command_replay = {
    .name = "replay", .usage = "", .summary = "", .example = "halter replay last", .run = run};
