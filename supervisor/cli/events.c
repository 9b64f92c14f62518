#include <locale.h>

#include "cli/cli.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    JSON,
    KIND,
    PID,
    PATH,
    FAILED,
    SINCE,
    UNTIL,
    FOLLOW
};

struct listing {
    struct event_filter filter;
    bool json;
    uint64_t started_wall_usec;
    struct buffer line;
    struct error *error;
};

static int parse_kinds(char *list, unsigned *kinds, struct error *error)
{
    for (const char *word; (word = strsep(&list, ","));) {
        char known[128] = "";
        enum event_kind kind = EVENT_EXEC;

        for (; kind < EVENT_KIND_COUNT && strcasecmp(word, event_kind_name(kind)) != 0; kind++)
            text_append(known, sizeof(known), "%s%s", *known ? ", " : "", event_kind_name(kind));
        if (kind == EVENT_KIND_COUNT)
            return error_set(error, -EINVAL, "--kind: '%s' is not one of %s", word, known);
        *kinds |= 1U << kind;
    }
    return 0;
}

static int parse_moment(const char *flag, const char *text, uint64_t started, uint64_t *usec,
                        struct error *error)
{
    uint64_t wall;

    if (timestamp_parse(text, &wall) == 0)
        *usec = wall > started ? wall - started : 0;
    else if (duration_parse(text, usec, error) < 0)
        return error_set(error, -EINVAL,
                         "%s: '%s' is neither a time into the job, such as 1m30s, nor one such as "
                         "2030-01-31T12:00:00Z",
                         flag, text);
    return 0;
}

/* Recorded paths are absolute, so a pattern that is not may match from any folder down. */
static int parse_path(const char *pattern, struct glob *glob, struct error *error)
{
    cleanup_buffer struct buffer anchored = {0};

    buffer_printf(&anchored, "%s%s", *pattern == '/' ? "" : "**/", pattern);

    int r = glob_compile(glob, buffer_text(&anchored), GLOB_PATH, error);
    return r < 0 ? error_wrap(error, r, "--path") : 0;
}

static int parse_filter(char **flags, struct listing *listing, struct glob *glob,
                        struct error *error)
{
    struct event_filter *filter = &listing->filter;
    uint64_t started = listing->started_wall_usec;
    int r = parse_kinds(flags[KIND], &filter->kinds, error);

    filter->failed = flags[FAILED];
    filter->until_usec = USEC_NEVER;
    filter->path = flags[PATH] ? glob : NULL;
    if (r == 0 && flags[PID])
        r = cli_parse_pid(flags[PID], &filter->pid, error);
    if (r == 0 && flags[PATH])
        r = parse_path(flags[PATH], glob, error);
    if (r == 0 && flags[SINCE])
        r = parse_moment("--since", flags[SINCE], started, &filter->since_usec, error);
    if (r == 0 && flags[UNTIL])
        r = parse_moment("--until", flags[UNTIL], started, &filter->until_usec, error);
    return r;
}

/* The number is what `halter tree --event` takes. */
static void add_line(const struct stored_event *event, struct buffer *out)
{
    buffer_printf(out, "%7ju ", (uintmax_t)event->seq);
    event_append_line(event, out);
}

static int print_event(void *userdata, const struct stored_event *event)
{
    struct listing *listing = userdata;

    buffer_clear(&listing->line);
    if (listing->json)
        event_append_json(event, listing->started_wall_usec, &listing->line);
    else
        add_line(event, &listing->line);
    buffer_add_text(&listing->line, "\n");
    return cli_print(&listing->line, listing->error);
}

static int print_new(struct record *record, void *userdata, struct error *error)
{
    struct listing *listing = userdata;

    return record_events(record, &listing->filter, print_event, listing, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_glob struct glob glob = {0};
    struct listing listing = {.json = arguments->flags[JSON], .error = error};
    int r = cli_open_job(arguments->operands.items[0], &record, &job, error);

    setlocale(LC_CTYPE, "");
    listing.started_wall_usec = summary_started_usec(job);
    if (r == 0)
        r = parse_filter(arguments->flags, &listing, &glob, error);
    if (r == 0)
        cli_note_untraced(
            job, summary_is_proxied(job)
                     ? "its record has tool calls, actions, gaps and what passed the proxy only"
                     : "its record has tool calls, actions and gaps only");
    if (r == 0)
        r = cli_follow(record, arguments->flags[FOLLOW], print_new, &listing, error);
    buffer_free(&listing.line);
    return r;
}

const struct command command_events = {
    .name = "events",
    .usage = "JOB [OPTIONS]",
    .summary = "List what a job ran, opened, deleted and connected to",
    .details = "Each line has the event's number, the seconds into the job, the process and what "
               "it did. With several filters, an event has to pass them all.",
    .page = "review",
    .example = "halter events last --kind exec,connect",
    .flags =
        {
            [JSON] = {"json", NULL, "one object a line"},
            [KIND] = {"kind", "exec,exit,open,delete,rename,connect,tool,action,gap",
                      "of these kinds", .repeats = true},
            [PID] = {"pid", "PID", "of this process"},
            [PATH] = {"path", "GLOB", "with a path that matches, such as '/etc/**' or '*.c'"},
            [FAILED] = {"failed", NULL, "calls that failed"},
            [SINCE] = {"since", "TIME", "from this time into the job (90s), or this RFC 3339 time"},
            [UNTIL] = {"until", "TIME", "up to this time"},
            [FOLLOW] = {"follow", NULL, "go on until the job ends", 'f'},
        },
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
