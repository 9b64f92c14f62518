/* --help, drawn from the same tables that the parser uses. */
#include "cli/cli.h"

#include "util/text.h"

#define HELP_COLUMN 26

static void print_option(char letter, const char *name, const char *value, const char *help)
{
    char left[96] = "";

    if (letter)
        text_append(left, sizeof(left), "-%c, ", letter);
    text_append(left, sizeof(left), "--%s %s", name, value ? value : "");
    if (strlen(left) < HELP_COLUMN)
        printf("  %-*s%s\n", HELP_COLUMN, left, help);
    else
        printf("  %s\n  %*s%s\n", left, HELP_COLUMN, "", help);
}

static bool is_omitted(const struct command *command, const char *option)
{
    const char *const *listed =
        command->shown_options ? command->shown_options : command->omitted_options;

    for (; listed && *listed; listed++)
        if (text_equal(*listed, option))
            return !command->shown_options;
    return command->shown_options != NULL;
}

void help_print_overview(const struct command_group *groups, size_t count)
{
    puts("halter runs a job under limits, traces what it does, and stops it when it must.\n\n"
         "Usage: halter COMMAND [OPTIONS]");
    for (size_t i = 0; i < count; i++) {
        printf("\n%s:\n", groups[i].title);
        for (const struct command *const *command = groups[i].commands; *command; command++)
            printf("  %-9s %s\n", (*command)->name, (*command)->summary);
    }
    puts("\nJOB is an id or the start of one, a name, `last`, or the path of a record.\n"
         "`halter COMMAND --help` shows a command's options, with an example.");
}

void help_print_command(const struct command *command)
{
    printf("Usage: halter %s %s\n\n%s.\n%s", command->name, command->usage, command->summary,
           command->flags[0].name || command->live_options_only || command->borrowed_options ? "\n"
                                                                                             : "");
    for (const struct flag *flag = command->flags; flag->name; flag++)
        print_option(flag->letter, flag->name, flag->value, flag->help);
    for (const struct borrowed_option *o = command->borrowed_options; o && o->name; o++)
        print_option('\0', o->name, option_find(option_table, o->name)->value, o->help);
    for (const struct option_spec *o = option_table; command->takes_job_options && o->name; o++) {
        if (o->group && !command->shown_options && (o->live || !command->live_options_only))
            printf("\n%s:\n", o->group);
        if ((o->live || !command->live_options_only) && !is_omitted(command, o->name))
            print_option('\0', o->name, o->value, o->help);
    }
    if ((command->takes_job_options && !command->shown_options) || command->borrowed_options)
        puts("\nSIZE is like 512M or 1.5G, in powers of 1024. DURATION is like 250ms, 30s or "
             "1h30m.");
    printf("\nExample:\n  %s\n", command->example);
}
