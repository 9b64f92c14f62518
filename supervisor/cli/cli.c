/* From the words of a command line to an exit status. */
#include "cli/cli.h"

#include "job/guest.h"
#include "job/job.h"
#include "util/log.h"
#include "util/text.h"
#include "vm/carrier.h"
#include "vm/qemu.h"

static const struct command_group groups[] = {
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
};

static const struct command *find_command(const char *name)
{
    struct suggestion suggestion = {.typed = name};

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        for (const struct command *const *command = groups[i].commands; *command; command++) {
            if (text_equal((*command)->name, name))
                return *command;
            suggestion_offer(&suggestion, (*command)->name);
        }
    }
    if (suggestion.best)
        log_error("'%s' is not a command; did you mean `halter %s`?", name, suggestion.best);
    else
        log_error("'%s' is not a command; `halter --help` lists them", name);
    return NULL;
}

static int dispatch(const struct command *command, char **words)
{
    if (command->begin)
        command->begin();

    CLEANUP(arguments_free) struct arguments arguments;
    struct error error;
    int r = arguments_parse(command, words, &arguments, &error);

    if (r > 0) {
        help_print_command(command);
        return EXIT_SUCCESS;
    }
    if (r < 0 && command->refuse)
        return command->refuse(&arguments, &error);
    if (r == 0)
        r = command->run(&arguments, &error);
    if (r >= 0 && fflush(stdout) != 0)
        r = error_errno(&error, "cannot write the output");
    if (r >= 0)
        return r;
    log_error("%s", error.text);
    return EXIT_ERROR;
}

int cli_main(char **words)
{
    const char *first = words[0];
    bool help = first && (text_equal(first, "help") || text_equal(first, "--help") ||
                          text_equal(first, "-h"));

    if (!first) {
        log_error("a command is needed, as in `halter run -- make`; `halter --help` lists them");
        return EXIT_ERROR;
    }
    if (text_equal(first, VM_CARRIER_WORD))
        return carrier_main(words + 1);
    if (text_equal(first, VM_GUEST_WORD))
        return guest_main();
    if (text_equal(first, "--version")) {
        puts("halter " HALTER_VERSION);
        return EXIT_SUCCESS;
    }
    if (help && !words[1]) {
        help_print_overview(groups, ARRAY_SIZE(groups));
        return EXIT_SUCCESS;
    }

    const struct command *command = find_command(words[help]);
    if (!command)
        return EXIT_ERROR;
    return dispatch(command, help ? (char *[]){"--help", NULL} : words + 1);
}
