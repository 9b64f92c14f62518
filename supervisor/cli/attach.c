#include "cli/cli.h"

static int run(struct arguments *arguments, struct error *error)
{
    return error_set(error, -ENOSYS, "attach is not built yet");
}

const struct command command_attach = {
    .name = "attach", .usage = "", .summary = "", .example = "halter attach 1", .run = run};
