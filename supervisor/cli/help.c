/* --help, drawn from the same tables that the parser uses. The man pages come from its JSON. */
#include "cli/cli.h"

#include "util/text.h"

#define HELP_WIDTH 80
#define OPTION_COLUMN 28
#define COMMAND_COLUMN 12

#define TAGLINE "runs a job under limits, traces what it does, and stops it when it must"

/* Each is explained in the help of the commands that use it. */
static const struct {
    const char *word;
    const char *meaning;
} terms[] = {
    {"JOB", "is an id or the start of one, a name, `last`, or the path of a record"},
    {"SIZE", "is like 512M or 1.5G, in powers of 1024"},
    {"DURATION", "is like 250ms, 30s or 1h30m"},
    {"RULE", "is ACTION [process] if CONDITION; see halter-rules(7), or docs/rules.md"},
};

static bool uses_term(const struct command *command, const char *word)
{
    for (struct option_listing listing = {command}; option_listing_next(&listing);)
        if (listing.option.value && text_equal(listing.option.value, word))
            return true;
    return strstr(command->usage, word);
}

/* The cursor is at `indent` already. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");

        if (column > indent && column + 1 + length >= HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_entry(const char *left, const char *text, int column)
{
    int used = printf("  %s", left);

    if (used + 2 > column)
        used = printf("\n") - 1;
    printf("%*s", column - used, "");
    print_wrapped(text, column);
}

static void print_option(const struct flag *option)
{
    char left[128] = "";

    if (option->letter)
        text_append(left, sizeof(left), "-%c, ", option->letter);
    text_append(left, sizeof(left), "--%s", option->name);
    if (option->value)
        text_append(left, sizeof(left), " %s", option->value);
    print_entry(left, option->help, OPTION_COLUMN);
}

void help_print_overview(void)
{
    puts("halter " TAGLINE ".\n\nUsage: halter COMMAND [OPTIONS]");
    for (const struct command_group *group = command_groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct command *const *command = group->commands; *command; command++)
            print_entry((*command)->name, (*command)->summary, COMMAND_COLUMN);
    }
    printf("\n`halter COMMAND --help` shows a command's options. The manual starts at\n"
           "halter(1), or README.md.\n\nExample:\n  %s\n",
           command_run.example);
}

void help_print_command(const struct command *command)
{
    char paragraph[1024];
    const char *heading = NULL, *gap = "\n";

    printf("Usage: halter %s %s\n\n", command->name, command->usage);
    text_format(paragraph, sizeof(paragraph), "%s. %s", command->summary, command->details);
    print_wrapped(paragraph, 0);
    for (struct option_listing listing = {command}; option_listing_next(&listing);) {
        const char *group = listing.group ? listing.group : "Options";

        if (!heading || !text_equal(heading, group))
            printf("\n%s:\n", heading = group);
        print_option(&listing.option);
    }
    for (size_t i = 0; i < ARRAY_SIZE(terms); i++) {
        if (!uses_term(command, terms[i].word))
            continue;
        printf("%s%s %s.\n", gap, terms[i].word, terms[i].meaning);
        gap = "";
    }
    printf("\nExample:\n  %s\n", command->example);
}

static json_t *describe_command(const struct command *command, const char *group)
{
    json_t *options = json_array(), *used_terms = json_object();

    for (struct option_listing listing = {command}; option_listing_next(&listing);) {
        const struct flag *option = &listing.option;

        json_array_append_new(options,
                              json_pack("{ss ss? ss? ss ss? sb}", "name", option->name, "letter",
                                        option->letter ? (char[]){option->letter, '\0'} : NULL,
                                        "value", option->value, "help", option->help, "group",
                                        listing.group, "repeats", option->repeats));
    }
    for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
        if (uses_term(command, terms[i].word))
            json_object_set_new(used_terms, terms[i].word, json_string(terms[i].meaning));
    return json_pack("{ss ss ss ss ss ss ss so so}", "name", command->name, "group", group, "usage",
                     command->usage, "summary", command->summary, "details", command->details,
                     "page", command->page, "example", command->example, "options", options,
                     "terms", used_terms);
}

int help_print_json(struct error *error)
{
    cleanup_json json_t *commands = json_array();

    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            if (json_array_append_new(commands, describe_command(*command, group->title)) < 0)
                return error_memory(error);

    cleanup_json json_t *help = json_pack("{ss ss sO}", "version", HALTER_VERSION, "summary",
                                          TAGLINE, "commands", commands);

    return help ? cli_print_json(help, error) : error_memory(error);
}
