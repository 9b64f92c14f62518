/*
 * What may be typed next, for the scripts of units/completions. The first line says what the shell
 * should offer from its own knowledge: `nothing`, `files`, `folders`, `users`, `pids`, `programs`,
 * or `command N` if another program's command line starts at the Nth word. Each other line is a
 * candidate, a tab and what it means. In --NAME=VALUE, all of this is about the value alone.
 */
#include "cli/cli.h"

#include "record/index.h"
#include "util/text.h"

/* A store may have thousands, of which the newest are the likeliest to be meant. */
#define JOBS_MAX 200

struct completion {
    const char *typed;
    char shell_adds[32];
    struct strings words;
    struct buffer lines;
};

static void completion_free(struct completion *completion)
{
    strings_free(&completion->words);
    buffer_free(&completion->lines);
}

static void leave_to_shell(struct completion *completion, const char *what)
{
    text_format(completion->shell_adds, sizeof(completion->shell_adds), "%s", what);
}

/* A job's name or a policy's may hold anything. One that a terminal would act on is left out. */
static bool offer(struct completion *completion, const char *word, const char *meaning)
{
    if (!*word || !text_after(word, completion->typed) || strings_contain(&completion->words, word))
        return false;
    if (!text_is_printable(word) || strings_add(&completion->words, word) < 0)
        return false;
    buffer_printf(&completion->lines, "%s\t", word);
    cli_add_line(&completion->lines, "%s", meaning);
    return true;
}

static void offer_commands(struct completion *completion)
{
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            offer(completion, (*command)->name, (*command)->summary);
}

static void offer_options(struct completion *completion, const struct command *command)
{
    char word[64];

    for (struct option_listing listing = {command}; option_listing_next(&listing);) {
        text_format(word, sizeof(word), "--%s", listing.option.name);
        offer(completion, word, listing.option.help);
    }
    offer(completion, "--help", "show the options, with an example");
}

/* Not through cli_open_store: a press of Tab should not clean up after dead jobs. */
static void offer_jobs(struct completion *completion, bool all)
{
    cleanup_index struct index jobs = {0};
    struct store store;
    struct error ignored;

    if (store_locate(&store, &ignored) < 0 || index_load(&jobs, &store, all, NULL, &ignored) < 0)
        return;
    if (jobs.count > 0)
        offer(completion, "last", "the newest job");
    for (size_t i = jobs.count; i-- > 0 && completion->words.count < JOBS_MAX;) {
        cleanup_json json_t *job = index_brief(&jobs.entries[i]);
        const char *name = json_get_text(job, "name");

        offer(completion, name, summary_status(job));
        /* They would bury the names. */
        if (*completion->typed)
            offer(completion, jobs.entries[i].id, name);
    }
}

static void offer_policies(struct completion *completion)
{
    cleanup_strings struct strings names = {0};

    policy_list_names(&names);
    for (size_t i = 0; i < names.count; i++)
        offer(completion, names.items[i], "policy");
}

static void offer_value(struct completion *completion, enum value_kind kind)
{
    static const char *const shells_own[] = {
        [VALUE_OTHER] = "nothing",  [VALUE_PID] = "pids",   [VALUE_FILE] = "files",
        [VALUE_FOLDER] = "folders", [VALUE_USER] = "users", [VALUE_PROGRAM] = "programs",
    };
    bool is_path = strchr(completion->typed, '/') || *completion->typed == '.';

    if (shells_own[kind])
        leave_to_shell(completion, shells_own[kind]);
    else if (is_path)
        leave_to_shell(completion, "files");
    else if (kind == VALUE_POLICY)
        offer_policies(completion);
    else
        offer_jobs(completion, kind == VALUE_JOB);
}

/* One of a|b, or the next of a list a,b. */
static void offer_choices(struct completion *completion, const char *choices)
{
    const char *comma = strchr(choices, ',') ? strrchr(completion->typed, ',') : NULL;
    int kept = comma ? (int)(comma + 1 - completion->typed) : 0;
    char word[256];

    while (*choices) {
        int length = (int)strcspn(choices, "|,");

        if (text_format(word, sizeof(word), "%.*s%.*s", kept, completion->typed, length, choices))
            offer(completion, word, "");
        choices += length + (choices[length] != '\0');
    }
}

static void offer_option_value(struct completion *completion, const char *placeholder)
{
    static const struct {
        const char *placeholder;
        enum value_kind kind;
    } kinds[] = {
        {"JOB", VALUE_LIVE_JOB}, {"NAME|FILE", VALUE_POLICY},  {"PID", VALUE_PID},
        {"FILE", VALUE_FILE},    {"FILE:COPY", VALUE_FILE},    {"PATH", VALUE_FILE},
        {"DIR", VALUE_FOLDER},   {"USER[:GROUP]", VALUE_USER}, {"PROGRAM", VALUE_PROGRAM},
    };

    if (*placeholder >= 'a' && *placeholder <= 'z')
        offer_choices(completion, placeholder);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (text_equal(kinds[i].placeholder, placeholder))
            offer_value(completion, kinds[i].kind);
}

/* NULL for a switch, and for a word that is no option. */
static const char *placeholder_of(const struct command *command, const char *word)
{
    for (struct option_listing listing = {command}; option_listing_next(&listing);)
        if (flag_is_called(&listing.option, word))
            return listing.option.value;
    return NULL;
}

static void complete_option(struct completion *completion, const struct command *command)
{
    const char *equals = strchr(completion->typed, '=');
    char name[64];

    if (!equals) {
        offer_options(completion, command);
        return;
    }
    text_format(name, sizeof(name), "%.*s", (int)(equals - completion->typed), completion->typed);
    completion->typed = equals + 1;

    const char *placeholder = placeholder_of(command, name);

    if (placeholder)
        offer_option_value(completion, placeholder);
}

/* `words` start with the command's name, and `last` is the position of the one being typed. */
static void complete_arguments(struct completion *completion, const struct command *command,
                               char **words, size_t last)
{
    bool options_ended = false;
    size_t operands = 0;

    for (size_t at = 1; at <= last; at++) {
        const char *word = words[at];
        bool is_option = !options_ended && word[0] == '-' && (word[1] || at == last);

        if (is_option && at == last) {
            complete_option(completion, command);
        } else if (is_option && text_equal(word, "--")) {
            options_ended = true;
        } else if (is_option) {
            const char *placeholder = placeholder_of(command, word);

            if (placeholder && ++at == last)
                offer_option_value(completion, placeholder);
        } else if (command->takes_command && operands + 1 == command->least_operands) {
            text_format(completion->shell_adds, sizeof(completion->shell_adds), "command %zu",
                        at + 1);
            return;
        } else if (at < last) {
            operands++;
        } else if (command->takes_command || operands < command->most_operands) {
            offer_value(completion, command->operands[operands > 0]);
        } else if (!*word && !options_ended) {
            offer_options(completion, command);
        }
    }
}

int complete_print(char **words, struct error *error)
{
    CLEANUP(completion_free) struct completion completion = {"", "nothing"};
    const struct command *command = words[0] ? command_find(words[0]) : NULL;
    size_t last = 0;

    while (words[0] && words[last + 1])
        last++;
    if (words[0])
        completion.typed = words[last];
    if (last == 0 && *completion.typed == '-') {
        offer(&completion, "--help", "list the commands");
        offer(&completion, "--version", "print the version");
    } else if (last == 0) {
        offer_commands(&completion);
        offer(&completion, "help", "Show a command's options, with an example");
    } else if (last == 1 && text_equal(words[0], "help")) {
        offer_commands(&completion);
    } else if (command) {
        complete_arguments(&completion, command, words, last);
    }
    puts(completion.shell_adds);
    return cli_print(&completion.lines, error);
}
