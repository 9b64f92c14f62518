/* The options that a command offers, for its help, its man page, completion and suggestions. */
#include "cli/cli.h"

#include "util/text.h"

bool flag_is_called(const struct flag *flag, const char *word)
{
    return word[1] == '-' ? text_equal(word + 2, flag->name)
                          : flag->letter && word[1] == flag->letter && word[2] == '\0';
}

const struct own_option *own_option_find(const struct command *command, const char *name)
{
    for (const struct own_option *own = command->own_options; own && own->name; own++)
        if (text_equal(own->name, name))
            return own;
    return NULL;
}

static bool is_offered(const struct command *command, const struct option_spec *option)
{
    for (const struct flag *flag = command->flags; flag->name; flag++)
        if (text_equal(flag->name, option->name))
            return false;
    for (const char *const *name = command->omitted_options; name && *name; name++)
        if (text_equal(*name, option->name))
            return false;
    return own_option_find(command, option->name) ||
           (command->takes_job_options && (option->live || !command->live_options_only));
}

bool option_listing_next(struct option_listing *listing)
{
    const struct command *command = listing->command;

    if (command->flags[listing->flags_seen].name) {
        listing->option = command->flags[listing->flags_seen++];
        return true;
    }
    while (option_table[listing->options_seen].name) {
        const struct option_spec *option = &option_table[listing->options_seen++];
        const struct own_option *own = own_option_find(command, option->name);

        if (option->group && command->takes_job_options)
            listing->group = option->group;
        if (!is_offered(command, option))
            continue;
        listing->option = (struct flag){option->name, option->value, own ? own->help : option->help,
                                        .repeats = option_repeats(option)};
        return true;
    }
    return false;
}
