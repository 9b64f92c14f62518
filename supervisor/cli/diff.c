#include "cli/cli.h"
#include "review/calls.h"
#include "review/footprint.h"
#include "util/log.h"
#include "util/text.h"

enum {
    JSON,
    EXIT_CODE
};

struct side {
    json_t *job;
    struct footprint footprint;
};

static const char *const act_names[ACT_COUNT] = {"exec",   "read",    "write",
                                                 "delete", "connect", "tool"};

static void side_free(struct side *side)
{
    json_decref(side->job);
    footprint_free(&side->footprint);
}

static int side_load(struct side *side, const char *reference, struct error *error)
{
    cleanup_record struct record *record = NULL;
    int r = cli_open_job(reference, &record, &side->job, error);
    const char *id = json_get_text(side->job, "id");

    if (r < 0)
        return r;
    if (!summary_is_traced(side->job) && !summary_has_calls(side->job))
        return error_set(error, -ENODATA, "job %s was not traced, so there is nothing to compare",
                         id);
    cli_note_untraced(side->job, "only tool calls are compared");
    if (json_integer_value(json_object_get(json_object_get(side->job, "events"), "gaps")) > 0)
        log_notice("the record of job %s has gaps, so it may have done more than is listed", id);
    return footprint_load(&side->footprint, record, side->job, error);
}

static void add_difference(struct buffer *out, const char *sign, const json_t *job,
                           const struct imprint *imprint, size_t alike, bool json)
{
    if (!json) {
        const char *doubt = imprint->unconfirmed ? " (tried)" : "";
        char more[40] = "";

        if (alike > 1)
            text_format(more, sizeof(more), " (and %zu like it)", alike - 1);
        cli_add_line(out, "%s %-7s %s%s%s", sign, act_names[imprint->act], imprint->subject,
                     imprint->failed ? " (failed)" : doubt, more);
        return;
    }

    cleanup_json json_t *object =
        json_pack("{ss ss ss so so so so so}", "only", *sign == '-' ? "a" : "b", "job",
                  json_get_text(job, "id"), "kind", act_names[imprint->act], "subject",
                  json_text(imprint->subject), "pattern", json_text(imprint->pattern), "failed",
                  imprint->unconfirmed ? json_null() : json_boolean(imprint->failed), "count",
                  json_quantity(alike), "seq", json_quantity(imprint->seq));

    json_append(out, object);
    buffer_add_text(out, "\n");
}

static bool is_alike(const struct imprint *a, const struct imprint *b)
{
    return a->act == b->act && a->failed == b->failed && text_equal(a->pattern, b->pattern);
}

static void add_differences(struct buffer *out, const char *sign, enum act act,
                            const struct side *side, const struct side *other, bool json)
{
    const struct imprint *imprints = side->footprint.imprints;
    const struct imprint *first = NULL;
    size_t alike = 0;

    for (size_t i = 0; i < side->footprint.count; i++) {
        if (imprints[i].act != act || footprint_has(&other->footprint, &imprints[i]))
            continue;
        if (first && is_alike(first, &imprints[i])) {
            alike++;
            continue;
        }
        if (first)
            add_difference(out, sign, side->job, first, alike, json);
        first = &imprints[i];
        alike = 1;
    }
    if (first)
        add_difference(out, sign, side->job, first, alike, json);
}

static void add_heading(struct buffer *out, const char *sign, const json_t *job)
{
    cli_add_line(out, "%s only %s (%s, %s)", sign, json_get_text(job, "id"),
                 json_get_text(job, "name"), summary_status(job));
}

static int run(struct arguments *arguments, struct error *error)
{
    static const enum act order[] = {ACT_CALL,  ACT_RUN,    ACT_CONNECT,
                                     ACT_WRITE, ACT_DELETE, ACT_READ};
    CLEANUP(side_free) struct side a = {0};
    CLEANUP(side_free) struct side b = {0};
    cleanup_buffer struct buffer heading = {0};
    cleanup_buffer struct buffer lines = {0};
    bool json = arguments->flags[JSON];

    if (arguments->operands.count < 2)
        return error_set(error, -EINVAL, "diff needs two jobs, as in `%s`", command_diff.example);

    int r = side_load(&a, arguments->operands.items[0], error);

    if (r == 0)
        r = side_load(&b, arguments->operands.items[1], error);
    if (r < 0)
        return r;

    bool traced = summary_is_traced(a.job) && summary_is_traced(b.job);

    for (size_t i = 0; i < (traced ? ARRAY_SIZE(order) : 1); i++) {
        add_differences(&lines, "-", order[i], &a, &b, json);
        add_differences(&lines, "+", order[i], &b, &a, json);
    }
    if (!json && lines.length > 0) {
        add_heading(&heading, "---", a.job);
        add_heading(&heading, "+++", b.job);
    } else if (!json && isatty(STDOUT_FILENO)) {
        cli_add_line(&heading, "%s",
                     traced ? "The two ran the same programs, on the same files and destinations."
                            : "The two called the same tools.");
    }
    r = cli_print(&heading, error);
    if (r == 0)
        r = cli_print(&lines, error);
    return r < 0 ? r : arguments->flags[EXIT_CODE] && lines.length > 0;
}

const struct command command_diff = {
    .name = "diff",
    .usage = "JOB JOB [--json] [--exit-code]",
    .summary = "List the programs, files, destinations and tools that only one of two runs has",
    .details =
        "What only the first job has is marked `-`, and what only the second has `+`. Paths count "
        "as the same if they differ only in the job's folder, a pid or a temporary name.",
    .page = "review",
    .example = "halter diff nightly last",
    .flags = {[JSON] = {"json", NULL, "one object a line"},
              [EXIT_CODE] = {"exit-code", NULL, "exit 1 if there is a difference"}},
    .least_operands = 1,
    .most_operands = 2,
    .operands = {VALUE_JOB, VALUE_JOB},
    .run = run,
};
