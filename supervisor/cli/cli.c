/* From the words of a command line to an exit status. */
#include "cli/cli.h"

#include "job/job.h"
#include "job/machine/guest.h"
#include "util/log.h"
#include "util/text.h"
#include "vm/carrier.h"
#include "vm/qemu.h"

static int conclude(int r, struct error *error)
{
    if (r >= 0 && fflush(stdout) != 0)
        r = error_errno(error, "cannot write the output");
    if (r >= 0)
        return r;
    log_error("%s", error->text);
    return EXIT_ERROR;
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
    return conclude(r, &error);
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "help") || text_equal(word, "--help") || text_equal(word, "-h");
}

int cli_main(char **words)
{
    struct error error;
    const char *first = words[0];
    bool help = first && asks_for_help(first);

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
    if (text_equal(first, COMPLETE_WORD))
        return conclude(complete_print(words + 1, &error), &error);
    if (help && words[1] && text_equal(words[1], "--json"))
        return conclude(help_print_json(&error), &error);
    if (help && (!words[1] || asks_for_help(words[1]))) {
        help_print_overview();
        return EXIT_SUCCESS;
    }

    const struct command *command = command_find(words[help]);
    if (!command)
        return conclude(command_refuse(words[help], &error), &error);
    return dispatch(command, help ? (char *[]){"--help", NULL} : words + 1);
}
