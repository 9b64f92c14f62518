#include "cli/cli.h"
#include "job/job.h"
#include "util/log.h"

static int run(struct arguments *arguments, struct error *error)
{
    struct launch launch = {&arguments->options, arguments->operands.items, .serves_mcp = true};

    if (arguments->options.json)
        return error_set(error, -EINVAL,
                         "--json cannot apply: standard output is the client's; use --result FILE");
    if (options_check(&arguments->options, error) < 0)
        return job_refuse(&launch, error);
    log_set_quiet(arguments->options.quiet);
    return job_run(&launch);
}

static int refuse(struct arguments *arguments, const struct error *error)
{
    arguments->options.json = false;
    return job_refuse(&(struct launch){&arguments->options, arguments->operands.items}, error);
}

const struct command command_mcp = {
    .name = "mcp",
    .usage = "[OPTIONS] -- SERVER...",
    .summary = "Run an MCP server as a job, and police the calls to its tools",
    .details = "Put this in the server's place in the client's configuration. Each call is judged "
               "and recorded, and one that is denied never reaches the server.",
    .page = "tools",
    .example = "halter mcp --allow-tool 'read_*' -- mcp-server-filesystem ~/notes",
    .takes_job_options = true,
    .own_options =
        (const struct own_option[]){
            {"name", "what to call the job (default: the server's name)"},
            {"user", "run the server as this user (needs root)"},
            {"chdir", "run the server in this folder"},
            {"max-output", "pass on this much of the server's standard error"},
            {"leftovers", "for processes that outlive the server (kill)"},
            {"rule", "such as 'deny if tool send_email over 10/1h'; repeats"},
            {0},
        },
    .omitted_options = (const char *const[]){"json", NULL},
    .takes_command = true,
    .least_operands = 1,
    .run = run,
    .refuse = refuse,
};
