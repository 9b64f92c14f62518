#include "cli/cli.h"
#include "trace/connect.h"
#include "tracer/server.h"
#include "util/clock.h"
#include "util/process.h"

enum {
    SOCKET,
    IDLE_EXIT
};

static int run(struct arguments *arguments, struct error *error)
{
    const char *address = arguments->flags[SOCKET];
    const char *idle_exit = arguments->flags[IDLE_EXIT];
    struct server_options options = {.address = address ? address : tracer_address(),
                                     .owns_passed_socket = address != NULL,
                                     .idle_exit_usec = USEC_NEVER};
    int r = idle_exit ? duration_parse(idle_exit, &options.idle_exit_usec, error) : 0;

    if (r < 0)
        return error_wrap(error, r, "--idle-exit");
    r = process_check_procfs(error);
    return r < 0 ? r : server_run(&options, error);
}

const struct command command_tracer = {
    .name = "tracer",
    .usage = "[OPTIONS]",
    .summary = "Serve eBPF traces to every user's jobs; needs root",
    .details = "A host needs one. With systemd, halter-tracer.socket starts it, and without, "
               "root's first job does. Ordinary users get traces of their own processes only.",
    .page = "tracing",
    .example = "sudo halter tracer",
    .flags = {[SOCKET] = {"socket", "PATH",
                          "listen here ($HALTER_TRACER_SOCKET, or in /run/halter)"},
              [IDLE_EXIT] = {"idle-exit", "DURATION", "exit after this long with no job"}},
    .run = run,
};
