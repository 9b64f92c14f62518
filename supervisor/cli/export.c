#include "review/export.h"

#include "cli/cli.h"
#include "review/rows.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

enum {
    FORMAT,
    VIEW,
    OUTPUT
};

enum format {
    JSONL,
    CSV,
    PERFETTO,
    HTML,
};

static const char *const formats[] = {"jsonl", "csv", "perfetto", "html", NULL};
static const char *const views[] = {"events", "processes", "samples", NULL};

struct export
{
    struct record *record;
    const json_t *job;
    uint64_t started_wall_usec;
    uint64_t last_seq;
    struct sink *sink;
    struct error *error;
};

/* Returns the position of the choice; the first if none was made. */
static int choose(const char *flag, const char *value, const char *const *choices,
                  struct error *error)
{
    char known[64] = "";

    for (int i = 0; choices[i]; i++) {
        if (!value || strcasecmp(value, choices[i]) == 0)
            return i;
        text_append(known, sizeof(known), "%s%s", i > 0 ? ", " : "", choices[i]);
    }
    return error_set(error, -EINVAL, "%s: '%s' is not one of %s", flag, value, known);
}

static int add_event(void *userdata, const struct stored_event *event)
{
    struct export *export = userdata;

    event_append_json(event, export->started_wall_usec, &export->sink->text);
    buffer_add_text(&export->sink->text, "\n");
    return sink_step(export->sink, event->seq, export->last_seq, export->error);
}

static int write_view(struct export *export, enum format format, const char *view)
{
    cleanup_query struct query *query = NULL;
    bool events = view == views[0];
    char sql[32];

    if (events && format == JSONL)
        return record_events(export->record, &(struct event_filter){.until_usec = USEC_NEVER},
                             add_event, export, export->error);
    text_format(sql, sizeof(sql), "SELECT * FROM %s", view);

    int r = query_open(&query, export->record, export->job, sql, export->error);

    return r < 0 ? r
                 : rows_write(query, format == CSV ? ROWS_CSV : ROWS_JSON,
                              events ? export->last_seq : 0, export->sink, export->error);
}

static int write_whole(struct export *export, enum format format)
{
    cleanup_family struct family family = {0};
    int r = family_load(&family, export->record, export->job, export->error);

    if (r < 0)
        return r;
    return (format == HTML ? export_html : export_perfetto)(&family, export->job, export->sink,
                                                            export->error);
}

/* As private as the record that it comes from, and never that record itself. */
static int open_output(const char *path, struct record *record, struct error *error)
{
    if (file_is_same(path, record_path(record)))
        return error_set(error, -EINVAL, "--output: '%s' is the record itself", path);

    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0600);

    return fd < 0 ? error_errno(error, "--output: cannot write '%s'", path) : fd;
}

static int run(struct arguments *arguments, struct error *error)
{
    char **flags = arguments->flags;
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_sink struct sink sink = {0};
    cleanup_close int fd = -1;
    int format = choose("--format", flags[FORMAT], formats, error);
    int view = format < 0 ? format : choose("--view", flags[VIEW], views, error);

    if (view < 0)
        return view;
    if (flags[VIEW] && format > CSV)
        return error_set(error, -EINVAL, "--view is for jsonl and csv; %s has the whole job",
                         formats[format]);

    int r = cli_open_job(arguments->operands.items[0], &record, &job, error);

    if (r == 0 && flags[OUTPUT])
        r = fd = open_output(flags[OUTPUT], record, error);
    if (r < 0)
        return r;

    struct export export = {record, job,  summary_started_usec(job), record_last_seq(record),
                            &sink,  error};

    cli_note_untraced(job, "its events are tool calls, actions and gaps only");
    sink_init(&sink, flags[OUTPUT] ? fd : STDOUT_FILENO, true);
    r = format > CSV ? write_whole(&export, (enum format)format)
                     : write_view(&export, (enum format)format, views[view]);
    return r < 0 ? r : sink_finish(&sink, error);
}

const struct command command_export = {
    .name = "export",
    .usage = "JOB [--format FORMAT] [OPTIONS]",
    .summary = "Write a record as JSON lines, CSV, a Perfetto trace or an HTML report",
    .details = "A file that --output makes can be read by its owner only.",
    .page = "review",
    .example = "halter export last --format html -o report.html",
    .flags = {[FORMAT] = {"format", "jsonl|csv|perfetto|html", "what to write (jsonl)"},
              [VIEW] = {"view", "events|processes|samples", "the rows of jsonl and csv (events)"},
              [OUTPUT] = {"output", "FILE", "write there, and not to standard output", 'o'}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
