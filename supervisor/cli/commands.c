/* The table of commands, and finding the one that was meant. */
#include "cli/cli.h"

#include "util/suggestion.h"
#include "util/text.h"

const struct command_group command_groups[] = {
    {"Start a job", {&command_run, &command_attach, &command_watch}},
    {"Control a live job",
     {&command_exec, &command_kill, &command_freeze, &command_thaw, &command_set, &command_wait,
      &command_detach}},
    {"Police tool calls", {&command_mcp, &command_gate}},
    {"Look at jobs", {&command_ls, &command_top, &command_logs}},
    {"Review a record",
     {&command_show, &command_tree, &command_events, &command_replay, &command_diff, &command_query,
      &command_export, &command_verify}},
    {"Write a policy", {&command_learn, &command_simulate, &command_policy}},
    {"Look after the host", {&command_doctor, &command_metrics, &command_gc, &command_tracer}},
    {0},
};

/* What other tools call these. By its spelling alone, `stop` would be taken for `top`. */
static const struct {
    const char *word;
    const struct command *command;
} synonyms[] = {
    {"start", &command_run},    {"stop", &command_kill},    {"pause", &command_freeze},
    {"unpause", &command_thaw}, {"resume", &command_thaw},  {"unfreeze", &command_thaw},
    {"update", &command_set},   {"ps", &command_ls},        {"list", &command_ls},
    {"status", &command_show},  {"inspect", &command_show}, {"prune", &command_gc},
};

const struct command *command_find(const char *name)
{
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            if (text_equal((*command)->name, name))
                return *command;
    return NULL;
}

static const char *nearest_command(const char *word)
{
    struct suggestion suggestion = {.typed = word};

    for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++)
        if (text_equal(synonyms[i].word, word))
            return synonyms[i].command->name;
    for (const struct command_group *group = command_groups; group->title; group++)
        for (const struct command *const *command = group->commands; *command; command++)
            suggestion_offer(&suggestion, (*command)->name);
    suggestion_offer(&suggestion, "help");
    suggestion_offer(&suggestion, "--version");
    return suggestion.best;
}

static const char *nearest_flag(const char *word)
{
    struct suggestion suggestion = {.typed = word + strspn(word, "-")};

    if (strcasecmp(word, "-v") == 0)
        return "version";
    suggestion_offer(&suggestion, "help");
    suggestion_offer(&suggestion, "version");
    return suggestion.best;
}

int command_refuse(const char *word, struct error *error)
{
    bool is_flag = *word == '-';
    const char *nearest = is_flag ? nearest_flag(word) : nearest_command(word);

    if (nearest)
        return error_set(error, -EINVAL, "'%s' is not a command; did you mean `halter %s%s`?", word,
                         is_flag ? "--" : "", nearest);
    if (is_flag)
        return error_set(error, -EINVAL, "'%s' is not a command; options follow one, as in `%s`",
                         word, command_run.example);
    return error_set(error, -EINVAL, "'%s' is not a command; `halter --help` lists them", word);
}
