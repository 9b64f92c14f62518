/* Flags, from a command's own table and from the table of job options. */
#include "cli/cli.h"

#include "job/adoption/target.h"
#include "util/suggestion.h"
#include "util/text.h"

struct parser {
    const struct command *command;
    struct arguments *arguments;
    char **words; /* those not yet taken */
    struct settings flags;
};

static const struct flag *find_flag(const struct command *command, const char *word)
{
    for (const struct flag *flag = command->flags; flag->name; flag++)
        if (flag_is_called(flag, word))
            return flag;
    return NULL;
}

static bool takes_option(const struct command *command, const char *name)
{
    return command->takes_job_options || own_option_find(command, name);
}

static int refuse_unknown(const struct command *command, const char *word, struct error *error)
{
    struct suggestion suggestion = {.typed = word + strspn(word, "-")};

    if (command->omitted_options == launch_only_options &&
        launch_only_refuse(suggestion.typed, error) < 0)
        return -ENOTSUP;
    if (command->own_options && option_find(option_table, suggestion.typed) &&
        !takes_option(command, suggestion.typed))
        return error_set(error, -EINVAL, "%s is for a whole job; give it to `halter run`%s", word,
                         option_find(option_table, suggestion.typed)->live ? " or `halter set`"
                                                                           : "");
    for (struct option_listing listing = {command}; option_listing_next(&listing);)
        suggestion_offer(&suggestion, listing.option.name);
    suggestion_offer(&suggestion, "help");
    if (suggestion.best)
        return error_set(error, -EINVAL, "%s has no option %s; did you mean --%s?", command->name,
                         word, suggestion.best);
    return error_set(error, -EINVAL, "%s has no option %s; `halter %s --help` lists them",
                     command->name, word, command->name);
}

static int set_flag(char **slot, const struct flag *flag, const char *value, struct error *error)
{
    bool joins = flag->repeats && *slot;
    char *text;

    if (!flag->value && value)
        return error_set(error, -EINVAL, "it takes no value");
    if (asprintf(&text, "%s%s%s", joins ? *slot : "", joins ? "," : "", value ? value : "") < 0)
        return error_memory(error);
    free(*slot);
    *slot = text;
    return 0;
}

static int take_option(struct parser *parser, struct error *error)
{
    const struct command *command = parser->command;
    const char *word = *parser->words++;
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    cleanup_free char *name = strndup(word, strcspn(word, "="));

    if (!name)
        return error_memory(error);

    const struct flag *flag = find_flag(command, name);
    const struct option_spec *option = !flag && name[1] == '-' && takes_option(command, name + 2)
                                           ? option_find(option_table, name + 2)
                                           : NULL;

    if (!flag && !option)
        return refuse_unknown(command, name, error);

    const char *placeholder = flag ? flag->value : option->value;

    if (placeholder && !value) {
        if (!*parser->words || text_equal(*parser->words, "--"))
            return error_set(error, -EINVAL, "%s needs a value, as in %s %s", name, name,
                             placeholder);
        value = *parser->words++;
    }

    if (option)
        return settings_add(&parser->flags, option, value, NULL) < 0 ? error_memory(error) : 0;

    int r = set_flag(&parser->arguments->flags[flag - command->flags], flag, value, error);
    return r < 0 ? error_wrap(error, r, "%s", name) : 0;
}

static int check_operands(const struct command *command, const struct strings *operands,
                          struct error *error)
{
    if (operands->count < command->least_operands)
        return error_set(error, -EINVAL, "%s needs %s, as in `%s`", command->name,
                         command->takes_command && operands->count + 1 == command->least_operands
                             ? "a command"
                             : "a job",
                         command->example);
    if (!command->takes_command && operands->count > command->most_operands)
        return error_set(error, -EINVAL, "'%s' is one word too many for `halter %s %s`",
                         operands->items[command->most_operands], command->name, command->usage);
    return 0;
}

static bool has_separator(char *const *words)
{
    for (; *words; words++)
        if (text_equal(*words, "--"))
            return true;
    return false;
}

static int take_words(struct parser *parser, struct error *error)
{
    const struct command *command = parser->command;
    struct arguments *arguments = parser->arguments;
    bool options_ended = false;
    struct error later;
    int r = 0;

    while (*parser->words) {
        const char *word = *parser->words;

        if (options_ended || word[0] != '-' || word[1] == '\0') {
            parser->words++;
            /* After a mistake this may be the value of an unknown option: --json could follow. */
            if (r < 0 && !options_ended && has_separator(parser->words))
                continue;
            if (strings_add(&arguments->operands, word) < 0)
                return error_memory(error);
            options_ended |=
                command->takes_command && arguments->operands.count >= command->least_operands;
        } else if (text_equal(word, "--")) {
            parser->words++;
            options_ended = true;
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            return 1;
        } else {
            int taken = take_option(parser, r < 0 ? &later : error);

            r = r < 0 ? r : taken;
        }
    }
    return r < 0 ? r : check_operands(command, &arguments->operands, error);
}

int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
                    struct error *error)
{
    struct parser parser = {command, arguments, words};
    struct error later;

    *arguments = (struct arguments){0};
    options_init(&arguments->options);

    int r = take_words(&parser, error);

    if (r == 0 && command->operands[0] == VALUE_POLICY && arguments->operands.count > 0 &&
        settings_add(&parser.flags, option_find(option_table, "policy"),
                     arguments->operands.items[0], NULL) < 0)
        r = error_memory(error);

    int expanded =
        r > 0 ? 0 : settings_expand(&parser.flags, &arguments->settings, r < 0 ? &later : error);

    r = r != 0 ? r : expanded;

    int applied = settings_apply(&arguments->settings, &arguments->options, r < 0 ? &later : error);

    settings_free(&parser.flags);
    return r != 0 ? r : applied;
}

void arguments_free(struct arguments *arguments)
{
    for (size_t i = 0; i < FLAGS_MAX; i++)
        free(arguments->flags[i]);
    strings_free(&arguments->operands);
    settings_free(&arguments->settings);
    options_free(&arguments->options);
}
