#include "cli/cli.h"
#include "util/text.h"

enum {
    JSON
};

static bool reads_back(const char *value, const char *quote)
{
    cleanup_settings struct settings read = {0};
    cleanup_buffer struct buffer line = {0};
    struct error ignored;

    buffer_printf(&line, "name = %s%s%s", quote, value, quote);
    return policy_parse(buffer_text(&line), line.length, "", &read, &ignored) == 0 &&
           read.count == 1 && text_equal(read.items[0].value, value);
}

/* In quotes if a policy file would otherwise trim it, unquote it or see a comment in it. */
static bool add_value(struct buffer *out, const char *value)
{
    cleanup_buffer struct buffer shown = {0};

    text_escape(&shown, value, strlen(value), ESCAPE_ALL_CONTROLS);
    for (const char *const *quote = (const char *[]){"", "\"", "'", NULL}; *quote; quote++) {
        if (reads_back(buffer_text(&shown), *quote)) {
            buffer_printf(out, "%s%s%s\n", *quote, buffer_text(&shown), *quote);
            return true;
        }
    }
    return false;
}

struct printout {
    struct buffer text;
    const char *unwritable; /* an option whose value no line can hold */
};

static void printout_free(struct printout *printout)
{
    buffer_free(&printout->text);
}

static void add_section(const struct options *options, const struct option_spec *table,
                        const char *heading, struct printout *out, json_t *object)
{
    for (; table->name; table++) {
        cleanup_strings struct strings values = {0};

        if (option_values(options, table, &values) < 0)
            out->text.failed = true;
        for (size_t i = 0; i < values.count; i++, heading = "") {
            buffer_printf(&out->text, "%s%s = ", heading, table->name);
            if (!add_value(&out->text, values.items[i]))
                out->unwritable = table->name;
        }
        if (values.count > 0)
            json_object_set_new(object, table->name,
                                option_repeats(table) ? json_texts(values.items, values.count)
                                                      : json_text(values.items[0]));
    }
}

static int run(struct arguments *arguments, struct error *error)
{
    CLEANUP(printout_free) struct printout out = {0};
    cleanup_json json_t *job = json_object();
    cleanup_json json_t *match = json_object();
    int r = options_check(&arguments->options, error);

    if (r < 0)
        return r;
    buffer_add_text(&out.text, "[job]\n");
    add_section(&arguments->options, option_table, "", &out, job);
    add_section(&arguments->options, match_table, "[match]\n", &out, match);
    if (json_object_size(match) > 0)
        json_object_set(job, "match", match);
    if (out.text.failed)
        return error_memory(error);
    if (arguments->flags[JSON])
        return cli_print_json(job, error);
    if (out.unwritable)
        return error_set(error, -EINVAL,
                         "a policy file would read this value of %s as another, for its quotes or "
                         "its unusual spaces; --json shows it",
                         out.unwritable);
    return cli_print(&out.text, error);
}

const struct command command_policy = {
    .name = "policy",
    .usage = "[NAME|FILE] [OPTIONS]",
    .summary = "Print the policy that these would put in effect, and run nothing",
    .details =
        "A policy is a file of the options of `halter run`, without their dashes. A name is looked "
        "for in ~/.config/halter, in /etc/halter and among the stock policies. Flags win over it.",
    .page = "policies",
    .example = "halter policy monitor --memory 1G",
    .flags = {[JSON] = {"json", NULL, "as one object"}},
    .takes_job_options = true,
    .most_operands = 1,
    .operands = {VALUE_POLICY},
    .run = run,
};
