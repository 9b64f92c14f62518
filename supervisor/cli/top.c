#include "halter/top.h"
#include "cli/cli.h"

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *chosen = NULL;
    struct store store;
    int r = cli_open_store(&store, error);

    if (r == 0 && arguments->operands.count > 0)
        r = store_resolve(&store, arguments->operands.items[0], &chosen, error);
    return r < 0 ? r : top_run(&store, pointer_take(&chosen), error);
}

const struct command command_top = {
    .name = "top",
    .usage = "[JOB]",
    .summary = "Watch the live jobs and act on them; `?` lists the keys",
    .details = "With a job, it opens on that one. Without a terminal it prints one snapshot.",
    .page = "dashboard",
    .example = "halter top",
    .most_operands = 1,
    .operands = {VALUE_LIVE_JOB},
    .run = run,
};
