#include "review/simulate.h"

#include "cli/cli.h"
#include "job/job.h"
#include "util/clock.h"
#include "util/log.h"

struct listing {
    bool json;
    uint64_t started_wall_usec;
    uint64_t count;
};

static int print_outcome(void *userdata, const struct outcome *outcome, struct error *error)
{
    struct listing *listing = userdata;
    const char *action = outcome->lifts ? "lift" : action_name(outcome->action);
    const struct actor *actor = &outcome->actor;
    uint64_t pid = actor->pid ? (uint64_t)actor->pid : UNMEASURED;
    cleanup_buffer struct buffer line = {0};

    if (listing->json) {
        cleanup_json json_t *object =
            json_pack("{ss so ss so so so so so}", "time",
                      timestamp_format(listing->started_wall_usec + outcome->time_usec).text,
                      "elapsed_seconds", json_seconds(outcome->time_usec), "action", action, "rule",
                      json_text(outcome->rule), "pid", json_quantity(pid), "comm",
                      json_text(actor->pid ? actor->comm : NULL), "seq",
                      json_quantity(outcome->seq), "reason", json_text(outcome->reason));

        return cli_print_json(object, error);
    }
    if (listing->count++ == 0)
        cli_add_line(&line, "%10s %7s %-8s %-7s %s", "SECONDS", "EVENT", "ACTION", "TARGET", "WHY");
    cli_add_line(&line, "%10.3f %7s %-8s %-7s '%s': %s", usec_to_seconds(outcome->time_usec),
                 count_format(outcome->seq).text, action,
                 actor->pid ? count_format(pid).text : "job", outcome->rule, outcome->reason);
    return cli_print(&line, error);
}

static bool has_anything_to_try(const struct options *options)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (options->limits[limit] != UNLIMITED)
            return true;
    return options->rules.count > 0 || options->rules.allowed.count > 0 ||
           options->allow_net.count > 0 || options->rules.allowed_tools.count > 0;
}

static int conclude(const struct simulation_report *report, const struct listing *listing,
                    bool best_effort)
{
    bool doubtful = report->notes.count + report->unjudged.count > 0;

    fflush(stdout);
    for (size_t i = 0; i < report->notes.count; i++)
        log_notice("%s", report->notes.items[i]);
    for (size_t i = 0; i < report->unjudged.count; i++)
        log_error("%s", report->unjudged.items[i]);
    if (report->stops)
        return EXIT_FAILURE;
    if (report->unjudged.count > 0 && !best_effort) {
        log_error("this record cannot show that the job would pass; --best-effort judges the rest");
        return EXIT_ERROR;
    }
    if (!listing->json && listing->count == 0)
        printf("Nothing would have been done%s.\n", doubtful ? ", as far as the record shows" : "");
    return EXIT_SUCCESS;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct options *options = &arguments->options;
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = options_check(options, error);

    if (r == 0 && !has_anything_to_try(options))
        r = error_set(error, -EINVAL, "simulate needs limits or rules to try, as in `%s`",
                      command_simulate.example);
    if (r == 0)
        r = cli_open_job(arguments->operands.items[0], &record, &job, error);
    if (r < 0)
        return r;

    struct listing listing = {options->json, summary_started_usec(job)};
    struct simulation_report report = {print_outcome, &listing};

    r = simulate(record, job, options, &report, error);
    if (r == 0)
        r = conclude(&report, &listing, options->best_effort);
    strings_free(&report.unjudged);
    strings_free(&report.notes);
    return r;
}

const struct command command_simulate = {
    .name = "simulate",
    .usage = "JOB [--json] [--best-effort] OPTIONS",
    .summary =
        "Say what a policy would have done to a run; exit 1 if it would have stopped anything",
    .details = "The record's events and samples go through the engine that judges live jobs, and "
               "nothing is run. It exits 125 if the record cannot show that the job would pass.",
    .page = "learning",
    .example = "halter simulate last --policy build.conf",
    .takes_job_options = true,
    .live_options_only = true,
    .own_options =
        (const struct own_option[]){
            {"policy", "try this policy's limits and rules; repeats"},
            {"json", "one object a line, for each action"},
            {"allow-net", "what the job could have reached; repeats"},
            {"best-effort", "judge the rest if the record cannot answer for some rule"},
            {0},
        },
    .omitted_options = (const char *const[]){"grace", NULL},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
