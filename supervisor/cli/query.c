#include <locale.h>

#include "cli/cli.h"
#include "review/rows.h"

enum {
    JSON,
    CSV
};

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_query struct query *query = NULL;
    cleanup_sink struct sink sink = {0};
    char **flags = arguments->flags;

    if (arguments->operands.count < 2)
        return error_set(error, -EINVAL, "query needs a job and a statement, as in `%s`",
                         command_query.example);
    if (flags[JSON] && flags[CSV])
        return error_set(error, -EINVAL, "give --json or --csv, not both");

    enum row_format format = flags[JSON] ? ROWS_JSON : flags[CSV] ? ROWS_CSV : ROWS_TABLE;
    int r = cli_open_job(arguments->operands.items[0], &record, &job, error);

    setlocale(LC_CTYPE, "");
    sink_init(&sink, STDOUT_FILENO, false);
    if (r == 0)
        r = query_open(&query, record, job, arguments->operands.items[1], error);
    if (r == 0) {
        cli_note_untraced(job, "its events are tool calls, actions and gaps only");
        r = rows_write(query, format, 0, &sink, error);
    }
    return r < 0 ? r : sink_finish(&sink, error);
}

const struct command command_query = {
    .name = "query",
    .usage = "JOB SQL [--json | --csv]",
    .summary = "Run SQL over a record's events, processes and samples",
    .details = "SQL is one statement in SQLite's dialect, over the views `events`, `processes` and "
               "`samples`. One that would write is refused.",
    .page = "review",
    .example = "halter query last 'SELECT comm, count(*) FROM events GROUP BY comm'",
    .flags = {[JSON] = {"json", NULL, "one object a line"}, [CSV] = {"csv", NULL, "as CSV"}},
    .least_operands = 1,
    .most_operands = 2,
    .operands = {VALUE_JOB},
    .run = run,
};
