/* The list of a job's rules. */
#include "policy/tool.h"

#include "util/text.h"

/* Braces let a line stand for a thousand patterns, and each is compared with the others of its
 * rule. */
#define RULE_PATTERNS_MAX 10000
#define JOB_PATTERNS_MAX 100000

static void targets_free(struct targets *targets)
{
    glob_free(&targets->paths);
    glob_free(&targets->names);
    free(targets->destinations);
}

static void globs_free(struct globs *globs)
{
    for (size_t i = 0; i < globs->count; i++)
        glob_free(&globs->items[i]);
    free(globs->items);
}

static void rule_clear(struct rule *rule)
{
    free(rule->text);
    targets_free(&rule->targets);
    targets_free(&rule->exempt_targets);
    globs_free(&rule->arguments);
    globs_free(&rule->exempt_arguments);
    tool_tests_free(rule);
}

static int add_choices(struct targets *targets, const char *pattern, bool programs,
                       struct error *error)
{
    cleanup_glob struct glob glob = {0};

    /* Each of these would be a pattern that quietly never matches. */
    if (*pattern == '$')
        return error_set(error, -EINVAL, "'%s': variables are not expanded; the job's home is ~",
                         pattern);
    if (programs && (!*pattern || (strpbrk(pattern, " ,") && !strpbrk(pattern, "/{"))))
        return error_set(error, -EINVAL,
                         "'%s' is not one program, such as git or '/usr/bin/*'; several are "
                         "written {rm,curl}, and a rule's arguments are words of their own",
                         pattern);

    int r = glob_compile(&glob, pattern, GLOB_PATH, error);

    targets->paths.kind = targets->names.kind = GLOB_PATH;
    for (size_t i = 0; r == 0 && i < glob.choices.count; i++) {
        const char *choice = glob.choices.items[i];
        struct glob *to = programs && !strchr(choice, '/') ? &targets->names : &targets->paths;

        if (strings_add(&to->choices, choice) < 0)
            return error_memory(error);
    }
    return r;
}

int targets_add_path(struct targets *targets, const char *pattern, struct error *error)
{
    return add_choices(targets, pattern, false, error);
}

int targets_add_program(struct targets *targets, const char *pattern, struct error *error)
{
    return add_choices(targets, pattern, true, error);
}

static size_t count_targets(const struct targets *targets)
{
    return targets->paths.choices.count + targets->names.choices.count + targets->destination_count;
}

static size_t count_choices(const struct globs *globs)
{
    size_t count = 0;

    for (size_t i = 0; i < globs->count; i++)
        count += globs->items[i].choices.count;
    return count;
}

static size_t count_patterns(const struct rule *rule)
{
    size_t count = count_targets(&rule->targets) + count_targets(&rule->exempt_targets) +
                   count_choices(&rule->arguments) + count_choices(&rule->exempt_arguments);

    for (size_t i = 0; i < rule->test_count; i++)
        count += rule->tests[i].paths.choices.count + rule->tests[i].texts.choices.count;
    return count;
}

static int check_patterns(const char *holder, size_t count, size_t most, struct error *error)
{
    return count <= most ? 0
                         : error_set(error, -E2BIG,
                                     "%s has at most %zu patterns, with its braces multiplied out",
                                     holder, most);
}

int rules_check_room(const struct rules *rules, const struct rules *more, struct error *error)
{
    size_t tools = count_patterns(&rules->tool_allowlist) + count_patterns(&more->tool_allowlist);

    if (rules->count + more->count > RULES_MAX)
        return error_set(error, -E2BIG, "a job has at most %d rules", RULES_MAX);

    int r = check_patterns("a job", rules->patterns + more->patterns, JOB_PATTERNS_MAX, error);

    return r < 0 ? r : check_patterns("an allowlist", tools, RULE_PATTERNS_MAX, error);
}

int rules_add(struct rules *rules, const char *text, struct error *error)
{
    /* Two policies can include the same third, and a rate counted twice would be another rate. */
    for (size_t i = 0; i < rules->count; i++)
        if (text_equal(rules->items[i]->text, text))
            return 0;

    cleanup_free struct rule *rule = calloc(1, sizeof(*rule));
    if (!rule ||
        array_reserve(&rules->items, &rules->capacity, rules->count + 1, sizeof(struct rule *)) < 0)
        return error_memory(error);
    rule->text = strdup(text);
    rule->position = rules->count;

    int r = rule->text ? rule_parse(rule, text, error) : error_memory(error);
    struct rules added = {.count = 1, .patterns = count_patterns(rule)};

    if (r == 0)
        r = check_patterns("a rule", added.patterns, RULE_PATTERNS_MAX, error);
    if (r == 0)
        r = rules_check_room(rules, &added, error);
    if (r < 0) {
        rule_clear(rule);
        return error_wrap(error, r, "'%.200s'", text);
    }
    rules->patterns += added.patterns;
    rules->items[rules->count++] = pointer_take(&rule);
    return 0;
}

int rules_allow(struct rules *rules, const char *program, struct error *error)
{
    struct rule *allowlist = &rules->allowlist;
    struct targets trial = {0};

    if (strings_contain(&rules->allowed, program))
        return 0;

    int r = targets_add_program(&trial, program, error);
    size_t patterns = rules->allowed_patterns + count_targets(&trial);

    targets_free(&trial);
    if (r == 0)
        r = check_patterns("an allowlist", patterns, RULE_PATTERNS_MAX, error);
    if (r < 0)
        return r;
    rules->allowed_patterns = patterns;
    if (!allowlist->text)
        *allowlist = (struct rule){.text = strdup("allow-exec"),
                                   .position = GATE_BY_ALLOWLIST,
                                   .action = ACTION_DENY,
                                   .subject = SUBJECT_EXEC};
    return !allowlist->text || strings_add(&rules->allowed, program) < 0 ? error_memory(error) : 0;
}

bool rules_need_calls(const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i]->subject >= SUBJECT_EXEC && rules->items[i]->subject <= SUBJECT_CONNECT)
            return true;
    return rules->allowed.count > 0;
}

int rules_allow_tool(struct rules *rules, const char *tool, struct error *error)
{
    struct rule *allowlist = &rules->tool_allowlist;

    if (strings_contain(&rules->allowed_tools, tool))
        return 0;
    if (!allowlist->text)
        *allowlist = (struct rule){.text = strdup("allow-tool"),
                                   .position = RULES_MAX,
                                   .action = ACTION_DENY,
                                   .subject = SUBJECT_TOOL};

    int r = allowlist->text ? tool_add_name(&allowlist->targets, tool, error) : error_memory(error);

    if (r == 0)
        r = check_patterns("an allowlist", count_patterns(allowlist), RULE_PATTERNS_MAX, error);
    return r == 0 && strings_add(&rules->allowed_tools, tool) < 0 ? error_memory(error) : r;
}

bool rules_deny(const struct rules *rules, enum subject subject)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i]->action == ACTION_DENY && rules->items[i]->subject == subject)
            return true;
    return subject == SUBJECT_EXEC && rules->allowed.count > 0;
}

bool rules_judge_tools(const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->items[i]->subject == SUBJECT_TOOL)
            return true;
    return rules->allowed_tools.count > 0;
}

void rules_free(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        rule_clear(rules->items[i]);
        free(rules->items[i]);
    }
    free(rules->items);
    strings_free(&rules->allowed);
    rule_clear(&rules->allowlist);
    strings_free(&rules->allowed_tools);
    rule_clear(&rules->tool_allowlist);
    *rules = (struct rules){0};
}
