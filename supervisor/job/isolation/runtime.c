/* A job under a tier: its command is wrapped in the runtime, which is all that the host sees. */
#include <sys/socket.h>

#include "job/supervisor.h"
#include "util/file.h"
#include "util/log.h"

int runtime_plan(struct plan *plan, struct error *error)
{
    const struct options *options = plan->options;
    int r = tier_choose(options->isolation, &plan->tier, error);

    if (r == 0 && plan->tier)
        r = plan->tier->prepare(options, plan->store.path, &plan->needs, error);
    if (r < 0)
        return error_wrap(error, r, "--isolation %s", isolation_name(options->isolation));
    if (options->limits[LIMIT_MEMORY] == UNLIMITED && plan->needs.default_memory_bytes)
        plan->options->limits[LIMIT_MEMORY] = plan->needs.default_memory_bytes;
    for (size_t i = 0; i < plan->needs.notices.count; i++)
        log_notice("%s", plan->needs.notices.items[i]);
    return 0;
}

static int open_channel(struct runtime *runtime)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return negative_errno();
    runtime->channel_fd = fds[0];
    runtime->far_fd = fds[1];
    return 0;
}

int runtime_wrap(struct supervisor *supervisor, struct spawn_request *request, struct error *error)
{
    static char *none[] = {NULL};
    const struct plan *plan = supervisor->plan;
    struct runtime *runtime = &supervisor->runtime;

    if (!plan->tier)
        return 0;

    int r = plan->tier->speaks ? open_channel(runtime) : opaque_open(supervisor);
    struct tier_command command = {
        .options = plan->options,
        .layout = &plan->layout,
        .job_id = plan->id,
        .root = plan->layout.staged ? SANDBOX_GUEST : "/",
        .words = request->command,
        .environment = request->environment,
        .search_path = request->search_path,
        .limits = request->limits,
        .channel_fd = runtime->far_fd,
    };

    if (r < 0)
        return error_system(error, r, "cannot make a channel to the guest");
    r = plan->tier->wrap(&command, &runtime->words, &runtime->environment, error);
    if (r < 0)
        return error_wrap(error, r, "--isolation %s", plan->tier->name);
    for (size_t i = 0; i < plan->needs.weaknesses.count; i++)
        journal_degrade(supervisor, "%s", plan->needs.weaknesses.items[i]);
    request->command = runtime->words.items;
    request->environment = runtime->environment.items ? runtime->environment.items : none;
    request->limits = NULL;
    request->kept_fd = MAX(runtime->far_fd, 0);
    return 0;
}

void runtime_widen(const struct plan *plan, uint64_t limits[LIMIT_COUNT])
{
    limits[LIMIT_MEMORY] = limit_add(limits[LIMIT_MEMORY], plan->needs.memory_bytes);
    limits[LIMIT_PIDS] = limit_add(limits[LIMIT_PIDS], plan->needs.threads);
}
