#include "cli/cli.h"
#include "util/text.h"

enum {
    JSON
};

/* In quotes if a policy file would otherwise trim it, unquote it or see a comment in it. */
static void add_value(struct buffer *out, const char *value)
{
    cleanup_settings struct settings read_back = {0};
    cleanup_buffer struct buffer line = {0};
    struct error ignored;

    buffer_printf(&line, "name = %s", value);

    bool plain = policy_parse(buffer_text(&line), line.length, "", &read_back, &ignored) == 0 &&
                 read_back.count == 1 && text_equal(read_back.items[0].value, value);
    const char *quote = strchr(value, '"') ? "'" : "\"";

    buffer_add_text(out, plain ? "" : quote);
    text_escape(out, value, strlen(value), ESCAPE_ALL_CONTROLS);
    buffer_printf(out, "%s\n", plain ? "" : quote);
}

static void add_section(const struct options *options, const struct option_spec *table,
                        const char *heading, struct buffer *text, json_t *object)
{
    for (; table->name; table++) {
        cleanup_strings struct strings values = {0};

        if (option_values(options, table, &values) < 0)
            text->failed = true;
        for (size_t i = 0; i < values.count; i++, heading = "") {
            buffer_printf(text, "%s%s = ", heading, table->name);
            add_value(text, values.items[i]);
        }
        if (values.count > 0)
            json_object_set_new(object, table->name,
                                option_repeats(table) ? json_texts(values.items, values.count)
                                                      : json_text(values.items[0]));
    }
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_json json_t *job = json_object();
    cleanup_json json_t *match = json_object();
    int r = options_check(&arguments->options, error);

    if (r < 0)
        return r;
    buffer_add_text(&text, "[job]\n");
    add_section(&arguments->options, option_table, "", &text, job);
    add_section(&arguments->options, match_table, "[match]\n", &text, match);
    if (json_object_size(match) > 0)
        json_object_set(job, "match", match);
    return arguments->flags[JSON] && !text.failed ? cli_print_json(job, error)
                                                  : cli_print(&text, error);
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
