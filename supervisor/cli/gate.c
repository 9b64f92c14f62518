/* A hook that ends with any status but 2 lets the call through, so nothing here does. */
#include <signal.h>

#include "cli/cli.h"
#include "job/tools/tools.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/library.h"
#include "util/log.h"
#include "util/text.h"

#define EXIT_DENIED 2
/* A hook that outlasts its own timeout lets the call through too. */
#define DEADLINE_SECONDS 30

enum {
    JOB
};

static void on_signal(int number)
{
    static const char late[] = "halter: The call was refused: no decision came in time.\n";
    static const char other[] = "halter: The call was refused: the gate was ended by a signal.\n";
    ssize_t ignored = number == SIGALRM ? write(STDERR_FILENO, late, sizeof(late) - 1)
                                        : write(STDERR_FILENO, other, sizeof(other) - 1);

    (void)ignored;
    _exit(EXIT_DENIED);
}

/* Before the arguments are read, since a policy file could be a pipe that nobody writes to. */
static void fail_closed(void)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU};
    static char stack[65536];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigset_t fatal;

    library_fail_with(EXIT_DENIED);
    sigfillset(&action.sa_mask);
    sigfillset(&fatal);
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        sigdelset(&fatal, harmless[i]);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&fatal, number) > 0)
            sigaction(number, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    alarm(DEADLINE_SECONDS);
}

static int refuse(struct arguments *arguments, const struct error *error)
{
    log_error("%s", error->text);
    return EXIT_DENIED;
}

/* A policy may be shared with jobs, but a --rule that could do nothing here is a mistake. */
static int check_rules(const struct settings *settings, struct error *error)
{
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];

        if (setting->origin || !text_equal(setting->option->name, "rule"))
            continue;

        CLEANUP(rules_free) struct rules trial = {0};

        if (rules_add(&trial, setting->value, error) == 0 &&
            trial.items[0]->subject != SUBJECT_TOOL)
            return error_set(error, -EINVAL,
                             "the rule '%s' could never fire: a gate sees only tool calls",
                             setting->value);
    }
    return 0;
}

/* One byte too many is enough for the judge to refuse the call, and to record that. */
static int read_request(struct buffer *request, struct error *error)
{
    cleanup_strings struct strings folders = {0};
    cleanup_free char *here = getcwd(NULL, 0);

    if (tool_call_add_folder(&folders, here ? here : "/") < 0)
        return error_memory(error);
    tool_call_begin_request(&folders, request);
    for (size_t end = request->length + STRICT_MAX_BYTES + 1; request->length < end;) {
        char chunk[65536];
        ssize_t length = fd_wait_readable(STDIN_FILENO, USEC_NEVER) < 0
                             ? -1
                             : read(STDIN_FILENO, chunk, MIN(sizeof(chunk), end - request->length));

        if (length <= 0 || request->failed)
            return length < 0 ? error_errno(error, "cannot read the call") : 0;
        buffer_add(request, chunk, (size_t)length);
    }
    return 0;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct plea plea = {&arguments->options, arguments->flags[JOB]};
    int r = check_rules(&arguments->settings, error);

    log_set_quiet(arguments->options.quiet);
    if (r == 0)
        r = read_request(&plea.request, error);
    if (r == 0)
        r = plea_decide(&plea, error);
    buffer_free(&plea.request);
    return r < 0 ? refuse(arguments, error) : EXIT_SUCCESS;
}

const struct command command_gate = {
    .name = "gate",
    .usage = "[--job JOB] [OPTIONS] < CALL",
    .summary = "Judge one tool call: exit 0 allows it, and 2 denies it",
    .details = "The call is a JSON object on standard input, with `tool_name` and `tool_input`. "
               "Inside a job, or with --job, that job's rules hold as well as those given here. "
               "Every failure exits 2 too, so that no call gets through by mistake.",
    .page = "tools",
    .example =
        "echo '{\"tool_name\": \"Bash\", \"tool_input\": {}}' | halter gate --allow-tool Read",
    .flags = {[JOB] = {"job", "JOB", "ask this live job (default: the one that the gate is in)"}},
    .own_options =
        (const struct own_option[]){
            {"name", "whose record and rates a gate with no job shares (gate)"},
            {"policy", "take the rules on tools from a policy; repeats"},
            {"quiet", "print errors only"},
            {"rule", "such as 'deny if tool Bash command ~ sudo'; repeats"},
            {"allow-tool", "deny every tool but these; repeats"},
            {"keep-secrets", "record credentials in the call, and do not mask them"},
            {0},
        },
    .begin = fail_closed,
    .run = run,
    .refuse = refuse,
};
