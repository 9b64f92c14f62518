/* tool NAME [FIELD = GLOB]... [unless {NAME | FIELD = GLOB}...] */
#include "policy/tool.h"
#include "util/text.h"

#define SIGNS "=!~<>"

int tool_add_name(struct targets *targets, const char *pattern, struct error *error)
{
    cleanup_glob struct glob glob = {0};

    if (!*pattern || strpbrk(pattern, " =~") || (strchr(pattern, ',') && !strchr(pattern, '{')))
        return error_set(error, -EINVAL,
                         "'%s' is not one tool, such as read_file or 'list_*'; several are "
                         "written {read_file,write_file}",
                         pattern);

    int r = glob_compile(&glob, pattern, GLOB_TEXT, error);

    if (r == 0 && strings_add_all(&targets->names.choices, &glob.choices) < 0)
        return error_memory(error);
    return r;
}

static bool has_part(const char *name, const char *const *parts)
{
    for (; *parts; parts++)
        if (strcasestr(name, *parts))
            return true;
    return false;
}

static void classify(struct tool_test *test)
{
    const char *dot = strrchr(test->field, '.'), *name = dot ? dot + 1 : test->field;

    test->on_paths = has_part(name, (const char *[]){"path", "file", "dir", "folder", "cwd", "src",
                                                     "source", "dest", "target", NULL});
    test->on_mail = has_part(test->field, (const char *[]){"mail", "recipient", "attendee", NULL});
    for (const char *const *mail = (const char *[]){"to", "cc", "bcc", "from", NULL}; *mail; mail++)
        test->on_mail |= strcasecmp(name, *mail) == 0;
    /* Not @scope/package, git@host:repository, or a command line. */
    test->of_addresses = strchr(test->pattern, '@') && !strpbrk(test->pattern, " /:") &&
                         !strstr(test->pattern, "\\s");
}

/* '/bin/rm *' is a command line, in which a star has to take slashes. */
static bool is_path_pattern(const char *choice)
{
    static const char *const starts[] = {"/", "~/", "./", "../", "**/"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (text_after(choice, starts[i]))
            return !strstr(choice, " *") && !strstr(choice, " -");
    return text_equal(choice, "~");
}

/* Slips that would leave a rule with nothing to match. */
static int check_choice(const struct tool_test *test, const char *choice, struct error *error)
{
    bool two_paths = is_path_pattern(choice) &&
                     (strstr(choice, ",/") || strstr(choice, ",~/") || strstr(choice, "*,"));

    if (*choice == '$' && strchr(choice, '/'))
        return error_set(error, -EINVAL, "'%s': variables are not expanded; the job's home is ~",
                         choice);
    if (two_paths || (test->of_addresses && strchr(choice, ',')))
        return error_set(error, -EINVAL, "'%s' is one pattern; several are written {%s}", choice,
                         choice);
    if (*choice == '@' && test->on_mail && strchr(choice, '.'))
        return error_set(error, -EINVAL, "'%s' matches no address; all of a domain is *%s", choice,
                         choice);
    return 0;
}

/* As in a path, a rule on what is in a folder is one on the folder too. `True` is `true`. */
static int add_text_choice(struct tool_test *test, const char *choice)
{
    struct strings *choices = &test->texts.choices;
    cleanup_buffer struct buffer other = {0};
    int r = strings_add(choices, choice);

    buffer_add_text(&other, choice);
    if (r < 0 || other.failed)
        return -ENOMEM;
    if (strcasecmp(choice, "true") == 0 || strcasecmp(choice, "false") == 0) {
        text_lower(other.data);
        return strings_add(choices, other.data);
    }
    if (!test->on_paths || !(text_ends_with(choice, "/") || text_ends_with(choice, "/**")) ||
        strpbrk(choice, ": "))
        return 0;
    buffer_truncate(&other, (size_t)(strrchr(choice, '/') - choice));
    r = strings_add(choices, other.data);
    buffer_add_text(&other, "/**");
    return r < 0 || other.failed ? -ENOMEM : strings_add(choices, other.data);
}

static int compile_glob(struct tool_test *test, struct error *error)
{
    cleanup_glob struct glob glob = {0};
    int r = glob_compile(&glob, test->pattern, GLOB_TEXT, error);

    test->paths.kind = GLOB_PATH;
    for (size_t i = 0; r == 0 && i < glob.choices.count; i++) {
        const char *choice = glob.choices.items[i];

        r = check_choice(test, choice, error);
        if (r == 0 && (is_path_pattern(choice) ? strings_add(&test->paths.choices, choice)
                                               : add_text_choice(test, choice)) < 0)
            return error_memory(error);
    }
    return r;
}

/* Takes the next word if nothing is left of this one. */
static const char *go_on(struct words *words, const char *rest)
{
    if (*rest)
        return rest;
    return words->next + 1 < words->texts.count ? words->texts.items[++words->next] : NULL;
}

static int parse_test(struct words *words, struct tool_test *test, struct error *error)
{
    static const char *const signs[] = {"!=", "!~", "==", "=", "~"};
    const char *word = words->texts.items[words->next], *rest = NULL;
    size_t length = strcspn(word, SIGNS);
    const char *sign = go_on(words, word + length);

    test->field = strndup(word, length);
    if (!test->field)
        return error_memory(error);
    if (length == 0 || *word == '.' || word[length - 1] == '.' || strstr(test->field, "..") ||
        strpbrk(test->field, "*[{,"))
        return error_set(error, -EINVAL,
                         "'%s' is not a field, such as path or message.to; a list needs no [] or *",
                         length > 0 ? test->field : word);
    for (size_t i = 0; !rest && i < ARRAY_SIZE(signs); i++)
        rest = text_after(sign, signs[i]);
    /* In Perl and the shell, =~ is a regular expression; here it would be a glob. */
    if (!rest || (rest[-1] == '=' && *rest == '~' && rest[1] != '/'))
        return error_set(error, -EINVAL, "'%s' is not =, !=, ~ or !~", sign);
    test->negated = *sign == '!';

    bool is_regex = rest[-1] == '~';

    rest = go_on(words, rest);
    if (!rest)
        return error_set(error, -EINVAL, "a pattern must follow `%s %s`", test->field, sign);
    test->pattern = strdup(rest);
    if (!test->pattern)
        return error_memory(error);
    classify(test);
    return is_regex ? regex_compile(&test->regex, rest, error) : compile_glob(test, error);
}

int tool_parse_pattern(struct words *words, struct rule *rule, bool exempt, bool first,
                       struct error *error)
{
    const char *word = words->texts.items[words->next], *next = words->texts.items[words->next + 1];
    bool is_test = strpbrk(word, SIGNS) || (next && *next && strchr(SIGNS, *next));

    if (first && !exempt && is_test && !strpbrk(word, SIGNS))
        return error_set(error, -EINVAL, "the tool's name comes before a test, and * is any tool");
    if ((first && !exempt) || (exempt && !is_test))
        return tool_add_name(exempt ? &rule->exempt_targets : &rule->targets, word, error);
    if (!is_test && next && !exempt && strcasecmp(word, "and") == 0)
        return 0;
    if (!is_test)
        return error_set(error, -EINVAL,
                         "'%s' is not a test, such as `path = /etc/**`; several tools or patterns "
                         "are written {a,b}, and one with a space is quoted",
                         word);
    if (array_reserve(&rule->tests, &rule->test_capacity, rule->test_count + 1,
                      sizeof(struct tool_test)) < 0)
        return error_memory(error);
    rule->tests[rule->test_count] = (struct tool_test){.exempts = exempt};
    return parse_test(words, &rule->tests[rule->test_count++], error);
}

void tool_tests_free(struct rule *rule)
{
    for (size_t i = 0; i < rule->test_count; i++) {
        struct tool_test *test = &rule->tests[i];

        free(test->field);
        free(test->pattern);
        regex_free(test->regex);
        glob_free(&test->paths);
        glob_free(&test->texts);
    }
    free(rule->tests);
}
