/*
 * ACTION [process] if METRIC > VALUE [for DURATION]
 * ACTION [process] if EVENT PATTERN... [unless PATTERN...] [over COUNT/DURATION]
 */
#include "policy/tool.h"

#include "util/clock.h"
#include "util/suggestion.h"
#include "util/text.h"

#define DEFAULT_THROTTLE (PERCENT_FULL / 4)
#define THROTTLE_MIN 10
#define OVER_COUNT_MAX 100000
#define DENY_OVER_COUNT_MAX 4096
#define OVER_USEC_MAX (86400 * USEC_PER_SEC * 30)

static const char *const action_names[ACTION_COUNT] = {"warn", "throttle", "freeze", "kill",
                                                       "deny"};

static const struct {
    const char *name;
    const char *example;
    int (*parse)(const char *text, uint64_t *value, struct error *error);
    struct unit_text (*format)(uint64_t value);
} subjects[SUBJECT_COUNT] = {
    [SUBJECT_CPU] = {"cpu", "kill if cpu > 80% for 3s", percent_parse, percent_format},
    [SUBJECT_RSS] = {"rss", "kill if rss > 512M", size_parse, size_format},
    [SUBJECT_MEMORY] = {"memory", "warn if memory > 2G", size_parse, size_format},
    [SUBJECT_PROCESSES] = {"processes", "freeze if processes > 500", count_parse, count_format},
    [SUBJECT_THREADS] = {"threads", "warn if threads > 500", count_parse, count_format},
    [SUBJECT_FILES] = {"files", "warn if files > 1000", count_parse, count_format},
    [SUBJECT_WRITTEN] = {"written", "kill if written > 10G", size_parse, size_format},
    [SUBJECT_PRESSURE] = {"pressure", "kill if pressure > 50% for 10s", percent_parse,
                          percent_format},
    [SUBJECT_IDLE] = {"idle", "kill if idle > 10m", duration_parse, duration_format},
    [SUBJECT_EXEC] = {"exec", "deny if exec git push"},
    [SUBJECT_OPEN] = {"open", "kill if open ~/.ssh/**"},
    [SUBJECT_WRITE] = {"write", "warn if write /etc/**"},
    [SUBJECT_DELETE] = {"delete", "freeze if delete ** over 200/10s"},
    [SUBJECT_CONNECT] = {"connect", "warn if connect *:22"},
    [SUBJECT_TOOL] = {"tool", "deny if tool send_email to != *@example.com"},
};

const char *action_name(enum action action)
{
    return action_names[action];
}

const char *subject_name(enum subject subject)
{
    return subjects[subject].name;
}

struct unit_text metric_format(enum subject metric, uint64_t value)
{
    return subjects[metric].format(value);
}

static const char *peek(const struct words *words)
{
    return words->next < words->texts.count ? words->texts.items[words->next] : NULL;
}

static bool at_keyword(const struct words *words, const char *keyword)
{
    return peek(words) && !words->quoted.data[words->next] && strcasecmp(peek(words), keyword) == 0;
}

static bool take_keyword(struct words *words, const char *keyword)
{
    bool found = at_keyword(words, keyword);

    words->next += found;
    return found;
}

/* Joins the words up to a keyword or the end, so that `> 1.5 G` reads as `>1.5G` does. */
static void take_until(struct words *words, const char *const *keywords, struct buffer *out)
{
    for (; peek(words); words->next++) {
        for (const char *const *keyword = keywords; *keyword; keyword++)
            if (at_keyword(words, *keyword))
                return;
        buffer_printf(out, "%s%s", out->length ? " " : "", peek(words));
    }
}

static int refuse_word(const struct suggestion *suggestion, const char *what, const char *choices,
                       struct error *error)
{
    if (!*suggestion->typed)
        return error_set(error, -EINVAL, "%s is missing: %s", what, choices);
    if (suggestion->best)
        return error_set(error, -EINVAL, "'%s' is not %s; did you mean '%s'?", suggestion->typed,
                         what, suggestion->best);
    return error_set(error, -EINVAL, "'%s' is not %s: %s", suggestion->typed, what, choices);
}

static int parse_throttle_rate(struct words *words, struct rule *rule, struct error *error)
{
    cleanup_buffer struct buffer value = {0};

    take_until(words, (const char *[]){"if", "process", NULL}, &value);

    int r = percent_parse(buffer_text(&value), &rule->throttle_rate, error);
    if (r == 0 &&
        (rule->throttle_rate < THROTTLE_MIN || rule->throttle_rate > 10000 * PERCENT_FULL))
        return error_set(error, -ERANGE, "a throttle is to 0.1%% or more; `freeze` stops a job");
    return r;
}

static int parse_action(struct words *words, struct rule *rule, struct error *error)
{
    struct suggestion suggestion = {.typed = peek(words) ? peek(words) : ""};

    for (rule->action = 0; !take_keyword(words, action_names[rule->action]); rule->action++) {
        suggestion_offer(&suggestion, action_names[rule->action]);
        if (rule->action == ACTION_COUNT - 1)
            return refuse_word(&suggestion, "an action", "warn, throttle, freeze, kill or deny",
                               error);
    }
    while (!take_keyword(words, "if")) {
        int r = 0;

        suggestion = (struct suggestion){.typed = peek(words) ? peek(words) : ""};
        suggestion_offer(&suggestion, "if");
        suggestion_offer(&suggestion, "process");
        if (take_keyword(words, "process"))
            rule->per_process = true;
        else if (rule->action == ACTION_THROTTLE && take_keyword(words, "to"))
            r = parse_throttle_rate(words, rule, error);
        else
            r = refuse_word(&suggestion, "what follows an action", "`if` or `process if`", error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* `rest` gets what is joined to the word, as in `rss>1G`. */
static int parse_subject(struct words *words, struct rule *rule, struct buffer *rest,
                         struct error *error)
{
    const char *word = peek(words) ? peek(words) : "";
    cleanup_free char *name = strndup(word, strcspn(word, "<>="));
    struct suggestion suggestion = {.typed = name};
    char choices[160] = "";

    if (!name)
        return error_memory(error);
    buffer_add_text(rest, word + strlen(name));
    words->next++;
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++) {
        if (strcasecmp(name, subjects[subject].name) == 0) {
            rule->subject = subject;
            return 0;
        }
        suggestion_offer(&suggestion, subjects[subject].name);
        text_append(choices, sizeof(choices), "%s%s", *choices ? ", " : "", subjects[subject].name);
    }
    return refuse_word(&suggestion, "a metric or an event", choices, error);
}

static int parse_metric(struct words *words, struct rule *rule, struct buffer *value,
                        struct error *error)
{
    cleanup_buffer struct buffer duration = {0};

    take_until(words, (const char *[]){"for", "over", "unless", NULL}, value);
    if (rule->action == ACTION_DENY)
        return error_set(error, -EINVAL, "`deny` takes exec, connect or tool, not a metric");
    if (rule->per_process && rule->subject == SUBJECT_PRESSURE)
        return error_set(error, -EINVAL, "the kernel measures pressure for a whole job only");
    if (*buffer_text(value) != '>' || value->data[1] == '=')
        return error_set(error, -EINVAL, "'>' must follow the metric");

    const char *text = value->data + 1 + strspn(value->data + 1, " ");
    int r = subjects[rule->subject].parse(text, &rule->threshold, error);

    if (r < 0 || !peek(words))
        return r;
    if (!take_keyword(words, "for"))
        return error_set(error, -EINVAL, "`%s` goes with an event; a metric takes `for`",
                         peek(words));
    take_until(words, (const char *[]){NULL}, &duration);
    return duration_parse(buffer_text(&duration), &rule->for_usec, error);
}

static int add_argument(struct globs *globs, const char *pattern, struct error *error)
{
    if (array_reserve(&globs->items, &globs->capacity, globs->count + 1, sizeof(struct glob)) < 0)
        return error_memory(error);

    int r = glob_compile(&globs->items[globs->count], pattern, GLOB_TEXT, error);

    globs->count += r == 0;
    return r;
}

static int add_pattern(struct rule *rule, const char *pattern, bool exempt, bool first,
                       struct error *error)
{
    struct targets *targets = exempt ? &rule->exempt_targets : &rule->targets;

    if (rule->subject == SUBJECT_EXEC && (exempt || !first))
        return add_argument(exempt ? &rule->exempt_arguments : &rule->arguments, pattern, error);
    if (!*pattern)
        return error_set(error, -EINVAL, "a pattern is empty");
    if (rule->subject == SUBJECT_EXEC)
        return targets_add_program(targets, pattern, error);
    if (rule->subject != SUBJECT_CONNECT)
        return targets_add_path(targets, pattern, error);

    int r = targets_add_destination(targets, pattern, error);
    if (r == 0 && rule->action == ACTION_DENY && targets->paths.choices.count > 0)
        return error_set(error, -EINVAL,
                         "'%s' is a Unix socket, and `deny` takes addresses and ports", pattern);
    return r;
}

/* A mistyped keyword would pass for a pattern, and leave a rule that never matches. */
static int check_stray_keyword(const struct words *words, struct error *error)
{
    const char *word = peek(words);
    const char *next = words->texts.items[words->next + 1];
    struct suggestion suggestion = {.typed = word};
    struct error ignored;
    uint64_t usec;

    if (words->quoted.data[words->next] || !next)
        return 0;
    if (at_keyword(words, "for") && duration_parse(next, &usec, &ignored) == 0)
        return error_set(error, -EINVAL, "`for` goes with a metric; an event takes `over 10/60s`");
    suggestion_offer(&suggestion, "unless");
    if (*next >= '0' && *next <= '9' && next[strspn(next, "0123456789")] == '/')
        suggestion_offer(&suggestion, "over");
    if (suggestion.best && suggestion.distance <= 1)
        return error_set(error, -EINVAL, "'%s': did you mean '%s'? Quote it if it is a pattern",
                         word, suggestion.best);
    return 0;
}

static int parse_patterns(struct words *words, struct rule *rule, bool exempt, struct error *error)
{
    size_t count = 0;

    for (; peek(words) && !at_keyword(words, "unless") && !at_keyword(words, "over");
         words->next++) {
        int r = count > 0 ? check_stray_keyword(words, error) : 0;

        if (r == 0 && rule->subject == SUBJECT_TOOL)
            r = tool_parse_pattern(words, rule, exempt, count++ == 0, error);
        else if (r == 0)
            r = add_pattern(rule, peek(words), exempt, count++ == 0, error);
        if (r < 0)
            return r;
    }
    if (count == 0)
        return error_set(error, -EINVAL, "a pattern must follow `%s`",
                         exempt ? "unless" : subject_name(rule->subject));
    return 0;
}

static int parse_rate(struct words *words, struct rule *rule, struct error *error)
{
    cleanup_buffer struct buffer rate = {0};
    cleanup_buffer struct buffer window = {0};
    uint64_t most = rule->action == ACTION_DENY ? DENY_OVER_COUNT_MAX : OVER_COUNT_MAX;

    take_until(words, (const char *[]){"unless", NULL}, &rate);

    char *slash = strchr(buffer_text(&rate), '/');
    if (!slash)
        return error_set(error, -EINVAL, "'%s' is not a rate, as in `over 10/60s`",
                         buffer_text(&rate));
    *slash++ = '\0';
    slash += strspn(slash, " ");
    /* 10/s is 10/1s. */
    buffer_printf(&window, "%s%s", *slash && !strchr("0123456789.", *slash) ? "1" : "", slash);

    int r = count_parse(rate.data, &rule->over_count, error);
    if (r == 0)
        r = duration_parse(buffer_text(&window), &rule->over_usec, error);
    if (r == 0 && (rule->over_count < 1 || rule->over_count > most ||
                   rule->over_usec < USEC_PER_MSEC || rule->over_usec > OVER_USEC_MAX))
        return error_set(error, -ERANGE,
                         "a rate has a count from 1 to %s, and a time from 1ms to 30d",
                         count_format(most).text);
    return r;
}

static int parse_event(struct words *words, struct rule *rule, const struct buffer *joined,
                       struct error *error)
{
    if (joined->length > 0 || (peek(words) && *peek(words) == '>'))
        return error_set(error, -EINVAL, "an event takes patterns, not a comparison");
    if (rule->action == ACTION_DENY && rule->subject >= SUBJECT_OPEN &&
        rule->subject <= SUBJECT_DELETE)
        return error_set(
            error, -EINVAL,
            "`deny` takes exec, connect or tool. Denying files is the work of a sandbox "
            "(--hide); a rule can respond");

    if (rule->per_process && rule->subject == SUBJECT_TOOL)
        return error_set(error, -EINVAL, "a tool call is the whole job's; leave `process` out");

    int r = parse_patterns(words, rule, false, error);

    while (r == 0 && peek(words)) {
        if (take_keyword(words, "unless"))
            r = parse_patterns(words, rule, true, error);
        else if (take_keyword(words, "over"))
            r = parse_rate(words, rule, error);
    }
    return r;
}

int rule_parse(struct rule *rule, const char *text, struct error *error)
{
    CLEANUP(words_free) struct words words = {0};
    cleanup_buffer struct buffer joined = {0};
    int r = words_split(&words, text, error);

    rule->subject = SUBJECT_RSS;
    if (r == 0)
        r = parse_action(&words, rule, error);
    if (r == 0)
        r = parse_subject(&words, rule, &joined, error);
    if (r == 0)
        r = subject_is_event(rule->subject) ? parse_event(&words, rule, &joined, error)
                                            : parse_metric(&words, rule, &joined, error);
    if (r < 0)
        return error_set(error, r, "%s (a valid rule: `%s`)", error->text,
                         subjects[rule->subject].example);
    if (rule->action == ACTION_THROTTLE && !rule->throttle_rate)
        rule->throttle_rate = rule->subject == SUBJECT_CPU
                                  ? MAX(MIN(rule->threshold, DEFAULT_THROTTLE), THROTTLE_MIN)
                                  : DEFAULT_THROTTLE;
    return 0;
}
