/* Whether an event is one that a rule speaks of. bpf/gate.h is the kernel's twin of this for
 * `deny`. */
#include "policy/destination.h"

#include "policy/tool.h"
#include "util/path.h"
#include "util/text.h"

static const char *next_argument(const struct event *exec, const char *argument)
{
    const char *next = argument + strlen(argument) + 1;

    return next < exec->exec.arguments + exec->exec.arguments_length ? next : NULL;
}

static const char *second_word(const struct event *exec)
{
    return exec->exec.arguments_length > 0 ? next_argument(exec, exec->exec.arguments) : NULL;
}

const char *exec_first_argument(const struct event *exec)
{
    const char *first = second_word(exec);

    for (const char *word = first; word && exec->exec.script && exec->path;
         word = next_argument(exec, word))
        if (text_equal(path_base(word), path_base(exec->path)))
            return next_argument(exec, word);
    return first;
}

static bool is_loader(const char *path)
{
    static const char *const names[] = {LOADER_NAMES};

    for (size_t i = 0; path && i < ARRAY_SIZE(names); i++)
        if (glob_match_choice(names[i], GLOB_PATH, path_base(path)))
            return true;
    return false;
}

/* For a script, the first argument is its interpreter as the script names it. */
void exec_each_name(const struct event *exec, void (*visit)(void *userdata, const char *name),
                    void *userdata)
{
    const char *names[] = {exec->path, exec->exec.exe, exec->exec.script,
                           exec->exec.arguments_length > 0 ? exec->exec.arguments : NULL};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i])
            visit(userdata, names[i]);
    /* `ld.so PROGRAM` runs a program with no exec of its own. */
    for (const char *argument = is_loader(exec->exec.exe) ? exec_first_argument(exec) : NULL;
         argument; argument = next_argument(exec, argument))
        visit(userdata, argument);
}

static bool names_program(const struct targets *targets, const char *path)
{
    return glob_match(&targets->names, path_base(path)) || glob_match(&targets->paths, path);
}

struct program_search {
    const struct targets *targets;
    bool found;
};

static void try_program(void *userdata, const char *name)
{
    struct program_search *search = userdata;

    search->found = search->found || names_program(search->targets, name);
}

static size_t count_matched(const struct globs *patterns, const struct event *exec,
                            const char *first)
{
    size_t matched = 0;

    for (size_t i = 0; i < patterns->count; i++) {
        const char *argument = first;

        while (argument && !glob_match(&patterns->items[i], argument))
            argument = next_argument(exec, argument);
        matched += argument != NULL;
    }
    return matched;
}

/* `#!/usr/bin/git push` is a push, but a script is not exempt for what its folder is called. */
static bool matches_exec(const struct rule *rule, const struct event *exec)
{
    struct program_search search = {&rule->targets, false};

    exec_each_name(exec, try_program, &search);
    return search.found &&
           count_matched(&rule->arguments, exec, second_word(exec)) == rule->arguments.count &&
           count_matched(&rule->exempt_arguments, exec, exec_first_argument(exec)) == 0;
}

/* By the real file alone: any program can be given an allowed name with a symlink. */
bool allowlist_permits(const struct rule *allowlist, const struct event *exec)
{
    const char *file = exec->exec.script ? exec->exec.script : exec->exec.exe;

    return file && names_program(&allowlist->targets, file);
}

static bool reaches(const struct targets *targets, const struct event *connect)
{
    struct endpoint endpoint;

    if (!endpoint_of(connect, &endpoint))
        return connect->connect.address && glob_match(&targets->paths, connect->connect.address);
    for (size_t i = 0; i < targets->destination_count; i++)
        if (destination_matches(&targets->destinations[i], &endpoint))
            return true;
    return false;
}

/* Programs look for files that are not there all the time. Being refused one is another matter. */
static bool touches(const struct rule *rule, const struct event *event)
{
    int error = event->error;

    return event->path && (!error || error == EACCES || error == EPERM || error == EROFS) &&
           glob_match(&rule->targets.paths, event->path) &&
           !glob_match(&rule->exempt_targets.paths, event->path);
}

bool rule_matches(const struct rule *rule, const struct event *event)
{
    switch (rule->subject) {
    case SUBJECT_EXEC:
        return event->kind == EVENT_EXEC && !event->error && matches_exec(rule, event);
    case SUBJECT_OPEN:
        return event->kind == EVENT_OPEN && touches(rule, event);
    case SUBJECT_WRITE:
        return event->kind == EVENT_OPEN && event->open.write && touches(rule, event);
    case SUBJECT_DELETE:
        return event->kind == EVENT_DELETE && touches(rule, event);
    case SUBJECT_CONNECT:
        return event->kind == EVENT_CONNECT && event->error != ENOENT &&
               reaches(&rule->targets, event) && !reaches(&rule->exempt_targets, event);
    case SUBJECT_TOOL:
        return event->kind == EVENT_TOOL && tool_rule_matches(rule, event, NULL);
    default:
        return false;
    }
}
