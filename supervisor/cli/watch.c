#include "cli/cli.h"

static int run(struct arguments *arguments, struct error *error)
{
    return error_set(error, -ENOSYS, "watch is not built yet");
}

const struct command command_watch = {
    .name = "watch", .usage = "", .summary = "", .example = "halter watch", .run = run};
