#include "cli/cli.h"

static int run(struct arguments *arguments, struct error *error)
{
    return error_set(error, -ENOSYS, "detach is not built yet");
}

const struct command command_detach = {
    .name = "detach", .usage = "", .summary = "", .example = "halter detach x", .run = run};
