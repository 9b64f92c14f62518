#include "watch/watch.h"
#include "cli/cli.h"
#include "util/log.h"

enum {
    CONFIG,
    DRY_RUN,
    JSON
};

struct listing {
    bool json;
    size_t lines;
};

static void add_json(struct buffer *line, const struct candidate *candidate, const char *policy,
                     const char *job)
{
    cleanup_json json_t *object = json_pack(
        "{so si sI so so so}", "job", json_text(job), "pid", candidate->process.pid, "uid",
        (json_int_t)candidate->uid, "comm", json_text(candidate->process.identity.comm), "exe",
        json_text(candidate->exe.length ? candidate->exe.data : NULL), "policy", json_text(policy));

    json_append(line, object);
    buffer_add_text(line, "\n");
}

/* The arguments are left out: they may hold a secret, and these lines end up in logs. */
static void report(void *userdata, const struct candidate *candidate, const char *policy,
                   const char *job)
{
    struct listing *listing = userdata;
    cleanup_buffer struct buffer line = {0};

    if (listing->json) {
        add_json(&line, candidate, policy, job);
    } else {
        cli_add_line(&line, "%s process %d (%s) of user %u by the policy %s%s%s",
                     job ? "took" : "would take", candidate->process.pid,
                     candidate->process.identity.comm, candidate->uid, policy,
                     job ? ", as job " : "", job ? job : "");
    }
    listing->lines++;
    cli_print(&line, &(struct error){0});
    fflush(stdout);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_buffer struct buffer folder = {0};
    struct listing listing = {.json = arguments->flags[JSON]};
    int r = process_check_procfs(error);

    if (r < 0)
        return r;
    if (arguments->flags[CONFIG])
        buffer_add_text(&folder, arguments->flags[CONFIG]);
    else
        policies_default_folder(&folder);
    while (folder.length > 1 && folder.data[folder.length - 1] == '/')
        buffer_truncate(&folder, folder.length - 1);

    struct watch_request request = {buffer_text(&folder), report, &listing};

    if (!arguments->flags[DRY_RUN])
        return watch_run(&request, error);
    r = watch_rehearse(&request, error);
    if (r == 0 && listing.lines == 0 && !listing.json)
        log_notice("no process would be taken now");
    return r;
}

const struct command command_watch = {
    .name = "watch",
    .usage = "[--config DIR] [--dry-run]",
    .summary = "Adopt every process that a policy's [match] describes",
    .details =
        "It reads the *.conf files of one folder, and takes the processes that run now and each "
        "new one soon after its exec. SIGHUP reloads the folder. Jobs go on when the watch ends.",
    .page = "attaching",
    .example = "halter watch --config ./policies --dry-run",
    .flags = {[CONFIG] = {"config", "DIR",
                          "the policies (/etc/halter/watch.d, or ~/.config/halter/watch.d)"},
              [DRY_RUN] = {"dry-run", NULL, "list what it would take now, and exit"},
              [JSON] = {"json", NULL, "one object a line, for each process"}},
    .run = run,
};
