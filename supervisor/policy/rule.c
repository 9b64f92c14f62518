#include "policy/rule.h"

#include <ctype.h>

#include "util/text.h"

#define RULE_FORMS "`kill if rss > 512M` or `kill if cpu > 80%% for 3s`"

static const struct {
    const char *name;
    int (*parse)(const char *text, uint64_t *value, struct error *error);
    struct unit_text (*format)(uint64_t value);
} metrics[] = {
    [METRIC_CPU] = {"cpu", percent_parse, percent_format},
    [METRIC_RSS] = {"rss", size_parse, size_format},
};

const char *metric_name(enum metric metric)
{
    return metrics[metric].name;
}

struct unit_text metric_format(enum metric metric, uint64_t value)
{
    return metrics[metric].format(value);
}

static bool take(char **text, const char *word)
{
    size_t length = strlen(word);
    char *start = *text + strspn(*text, " \t");

    if (strncasecmp(start, word, length) != 0 ||
        (isalpha((unsigned char)*word) && isalnum((unsigned char)start[length])))
        return false;
    *text = start + length + strspn(start + length, " \t");
    return true;
}

static int parse(char *text, struct rule *rule, struct error *error)
{
    if (!take(&text, "kill") || !take(&text, "if"))
        return error_set(error, -EINVAL, "a rule reads " RULE_FORMS);
    for (rule->metric = 0; !take(&text, metrics[rule->metric].name); rule->metric++)
        if (rule->metric == ARRAY_SIZE(metrics) - 1)
            return error_set(error, -EINVAL, "'%.*s' is not a metric; a rule reads " RULE_FORMS,
                             (int)strcspn(text, " \t>"), text);
    if (!take(&text, ">"))
        return error_set(error, -EINVAL, "'>' must follow the metric, as in " RULE_FORMS);

    char *duration = strcasestr(text, " for");
    if (duration) {
        *duration = '\0';
        duration += strlen(" for");
    }

    int r = metrics[rule->metric].parse(text, &rule->threshold, error);
    return r == 0 && duration
               ? duration_parse(duration + strspn(duration, " \t"), &rule->for_usec, error)
               : r;
}

int rules_add(struct rules *rules, const char *text, struct error *error)
{
    cleanup_free char *copy = strdup(text);
    struct rule rule = {0};

    if (!copy || array_reserve(&rules->items, &rules->capacity, rules->count + 1, sizeof(rule)) < 0)
        return error_memory(error);

    int r = parse(copy, &rule, error);
    if (r < 0)
        return error_wrap(error, r, "'%s'", text);
    rule.text = strdup(text);
    if (!rule.text)
        return error_memory(error);
    rules->items[rules->count++] = rule;
    return 0;
}

void rules_free(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->items[i].text);
    free(rules->items);
    *rules = (struct rules){0};
}
