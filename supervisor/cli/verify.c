#include "record/verify.h"

#include "cli/cli.h"
#include "record/database.h"
#include "util/path.h"
#include "util/text.h"

enum {
    DIGEST,
    JSON
};

#define DIGEST_LENGTH 64

static int check_digest_form(const char *digest, struct error *error)
{
    if (!digest || (strlen(digest) == DIGEST_LENGTH &&
                    strspn(digest, "0123456789abcdefABCDEF") == DIGEST_LENGTH))
        return 0;
    return error_set(error, -EINVAL,
                     "--digest: '%s' is not the %d hexadecimal digits of a result's digest", digest,
                     DIGEST_LENGTH);
}

static void compare_digest(struct verification *found, const char *expected)
{
    if (!expected || !found->chained || (found->sealed && !strcasecmp(found->digest, expected)))
        return;
    if (found->sealed)
        verification_add(found, "chain", UNMEASURED,
                         "the chain ends in %s, not in the digest given: the record was rewritten, "
                         "or is another job's",
                         found->digest);
    else
        verification_add(found, "chain", UNMEASURED,
                         "the chain stops after event %ju with no verdict, and so no digest: the "
                         "job is still running, or the end is cut off",
                         (uintmax_t)found->events);
}

/* Another job's record is intact, wherever it is put. A file that the user names may be any copy.
 */
static void compare_id(struct verification *found, const char *reference,
                       const struct record *record, const json_t *job)
{
    const char *file = path_base(record_path(record)), *id = json_get_text(job, "id");
    bool is_named_by_id = strlen(file) == JOB_ID_LENGTH + strlen(RECORD_SUFFIX);

    if (*id && is_named_by_id && !strchr(reference, '/') && !text_equal(reference, file) &&
        !text_after(file, id))
        verification_add(found, "job", 1, "%s was replaced by the record of job %s", file, id);
}

static void describe_intact(const struct verification *found, const json_t *job, bool compared,
                            struct buffer *out)
{
    bool lost = text_equal(summary_status(job), "lost");

    cli_add_line(out, "Job %s is intact%s: %ju events and %ju samples.", json_get_text(job, "id"),
                 found->sealed && !lost ? "" : " as far as it goes", (uintmax_t)found->events,
                 (uintmax_t)found->samples);
    if (lost)
        cli_add_line(out, "It was lost, or copied while it ran, so its record ends early.");
    else if (!found->sealed)
        cli_add_line(out, "It is still running.");
    if (found->sealed)
        cli_add_line(out, "Its digest is %s%s.", found->digest, compared ? ", as given" : "");
    if (found->sealed && !compared)
        cli_add_line(out,
                     "Only --digest, with a copy kept elsewhere, rules out a rewritten chain.");
}

static void describe_problems(const struct verification *found, const char *reference,
                              struct buffer *out)
{
    cli_add_line(out, "The record of %s cannot be trusted:", reference);
    for (size_t i = 0; i < json_array_size(found->problems); i++)
        cli_add_line(out, "  %s", json_get_text(json_array_get(found->problems, i), "message"));
    if (found->unlisted > 0)
        cli_add_line(out, "  and %ju more", (uintmax_t)found->unlisted);
}

static int print_json(const struct verification *found, const json_t *job, bool intact,
                      struct error *error)
{
    cleanup_json json_t *object =
        json_pack("{sO? sb sb ss? sI sI so sI}", "id", json_object_get(job, "id"), "intact", intact,
                  "sealed", found->sealed, "digest", found->sealed ? found->digest : NULL, "events",
                  (json_int_t)found->events, "samples", (json_int_t)found->samples, "problems",
                  found->problems ? json_incref(found->problems) : json_array(),
                  "unlisted_problems", (json_int_t)found->unlisted);

    return cli_print_json(object, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    const char *reference = arguments->operands.items[0], *digest = arguments->flags[DIGEST];
    cleanup_verification struct verification found = {0};
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    cleanup_buffer struct buffer out = {0};
    int r = check_digest_form(digest, error);

    if (r == 0)
        r = cli_open_record(reference, &record, error);
    if (r == 0)
        r = record_verify(record, &found, error);
    if (r == 0)
        r = record_summary(record, &job, error);
    if (r < 0 && r != -EBADMSG && r != -ENODATA)
        return r;
    if (r < 0 && !found.problems)
        verification_add(&found, NULL, UNMEASURED, "%s", error->text);
    if (r == 0)
        compare_id(&found, reference, record, job);
    compare_digest(&found, digest);

    bool intact = !found.problems && found.unlisted == 0;

    if (intact)
        describe_intact(&found, job, digest, &out);
    else
        describe_problems(&found, reference, &out);
    r = arguments->flags[JSON] ? print_json(&found, job, intact, error) : cli_print(&out, error);
    return r < 0 ? r : !intact;
}

const struct command command_verify = {
    .name = "verify",
    .usage = "JOB [--digest HEX] [--json]",
    .summary = "Check a record against its hash chain; exit 1 if it has been changed",
    .details = "Whoever can write a record can also make a new chain for it, so keep the digest "
               "out of the job's reach and give it with --digest.",
    .page = "integrity",
    .example = "halter verify last --digest \"$(jq -r .digest result.json)\"",
    .flags = {[DIGEST] = {"digest", "HEX", "the digest that the job's result or journald has"},
              [JSON] = {"json", NULL, "as one object"}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
