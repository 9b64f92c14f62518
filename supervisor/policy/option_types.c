#include "policy/option_types.h"

#include <limits.h>

#include "policy/reach.h"
#include "util/text.h"

#define NAME_LENGTH_MAX 128

/* The position of a word among choices written as a|b or a,b; -1 if it is none of them. */
static int choice_find(const char *choices, const char *word, size_t length)
{
    for (int position = 0; *choices; position++) {
        size_t size = strcspn(choices, "|,");

        if (size == length && strncasecmp(choices, word, length) == 0)
            return position;
        choices += size + (choices[size] != '\0');
    }
    return -1;
}

static int set_switch(const struct option_spec *option, void *field, const char *value,
                      struct error *error)
{
    int position = value ? choice_find("no|yes|false|true|off|on|0|1", value, strlen(value)) : 1;

    if (position < 0)
        return error_set(error, -EINVAL, "'%s' is not yes or no", value);
    *(bool *)field = position % 2;
    return 0;
}

static int set_text(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    if (!*value)
        return error_set(error, -EINVAL, "the value is empty; it should be %s", option->value);

    char *copy = strdup(value);
    if (!copy)
        return error_memory(error);
    free(*(char **)field);
    *(char **)field = copy;
    return 0;
}

/* A name has to work where a job is referred to, so it cannot look like a path or a flag. */
static int set_name(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    if (strchr(value, '/') || *value == '-' || text_equal(value, "last") ||
        strlen(value) > NAME_LENGTH_MAX)
        return error_set(error, -EINVAL,
                         "'%s' is not a name such as build-1: one has up to %d bytes, no '/' and "
                         "no leading '-', and is not 'last'",
                         value, NAME_LENGTH_MAX);
    return set_text(option, field, value, error);
}

static int add_variable(const struct option_spec *option, void *field, const char *value,
                        struct error *error)
{
    if (*value == '=' || !strchr(value, '='))
        return error_set(error, -EINVAL, "'%s' is not K=V, such as LANG=C", value);
    return strings_add(field, value) < 0 ? error_memory(error) : 0;
}

static int set_choice(const struct option_spec *option, void *field, const char *value,
                      struct error *error)
{
    int position = choice_find(option->value, value, strlen(value));

    if (position < 0)
        return error_set(error, -EINVAL, "'%s' is not one of %s", value, option->value);
    *(unsigned *)field = (unsigned)position;
    return 0;
}

static int add_choices(const struct option_spec *option, void *field, const char *value,
                       struct error *error)
{
    do {
        size_t length = strcspn(value, ", \t");
        int position = choice_find(option->value, value, length);

        if (position < 0)
            return error_set(error, -EINVAL, "'%.*s' is not one of %s", (int)length, value,
                             option->value);
        *(unsigned *)field |= 1U << position;
        value += length + strspn(value + length, ", \t");
    } while (*value);
    return 0;
}

static int add_rule(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    return rules_add(field, value, error);
}

static int set_quantity(const struct option_spec *option, void *field, const char *value,
                        struct error *error)
{
    const struct option_type *type = option->type;
    bool is_limit =
        option->offset >= offsetof(struct options, limits) &&
        option->offset < offsetof(struct options, limits) + sizeof(uint64_t) * LIMIT_COUNT;
    uint64_t quantity;

    /* So that a flag, or `halter set`, can lift a limit that was set before. */
    if (is_limit && choice_find("none|unlimited", value, strlen(value)) >= 0) {
        *(uint64_t *)field = UNLIMITED;
        return 0;
    }

    int r = type->parse(value, &quantity, error);

    if (r < 0)
        return r;
    if (quantity < option->least)
        return error_set(error, -ERANGE, "'%s' is too little; the least is %s", value,
                         type->format(option->least).text);
    if (option->most && quantity > option->most)
        return error_set(error, -ERANGE, "'%s' is too much; the most is %s", value,
                         type->format(option->most).text);
    *(uint64_t *)field = quantity;
    return 0;
}

static void release_strings(void *field)
{
    strings_free(field);
}

static void release_rules(void *field)
{
    rules_free(field);
}

/* Cut to fit, it would name another file. */
static int refuse_long_path(struct error *error)
{
    return error_set(error, -ENAMETOOLONG, "a path has at most %d bytes", PATH_MAX - 1);
}

static int set_path(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    const char *home = getenv("HOME");
    cleanup_buffer struct buffer path = {0};
    bool expands = home && value[0] == '~' && strchr("/", value[1]);

    buffer_printf(&path, "%s%s", expands ? home : "", value + expands);
    if (path.length >= PATH_MAX)
        return refuse_long_path(error);
    return path.failed ? error_memory(error) : set_text(option, field, buffer_text(&path), error);
}

static int set_sandbox(const struct option_spec *option, void *field, const char *value,
                       struct error *error)
{
    bool on;
    int r = set_switch(option, &on, value, error);

    if (r == 0)
        *(unsigned *)field = on ? MAX(*(unsigned *)field, ISOLATION_NAMESPACE) : ISOLATION_NONE;
    return r;
}

static int add_text(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    if (!*value)
        return error_set(error, -EINVAL, "the value is empty; it should be %s", option->value);
    return strings_add(field, value) < 0 ? error_memory(error) : 0;
}

/* A `~` is left for later: it is the job's home, which --user can change. */
static int add_path(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    if (strlen(grant_path(value)) >= PATH_MAX)
        return refuse_long_path(error);
    return add_text(option, field, *grant_path(value) ? value : "", error);
}

static int add_path_pair(const struct option_spec *option, void *field, const char *value,
                         struct error *error)
{
    const char *colon = strchr(value, ':');

    if (!colon || colon == value || !colon[1] || strchr(colon + 1, ':'))
        return error_set(error, -EINVAL, "'%s' is not two paths, as in %s", value, option->value);
    return add_text(option, field, value, error);
}

static int add_variable_name(const struct option_spec *option, void *field, const char *value,
                             struct error *error)
{
    if (strpbrk(value, "= \t,"))
        return error_set(error, -EINVAL,
                         "'%s' is not one name, such as EDITOR or 'AWS_*'; --env sets a value",
                         value);
    return add_text(option, field, value, error);
}

static int add_opening(const struct option_spec *option, void *field, const char *value,
                       struct error *error)
{
    cleanup_reach struct reach trial = {0};
    int r = *value ? reach_add(&trial, value, error) : 0;

    return r < 0 ? r : add_text(option, field, value, error);
}

static int add_program(const struct option_spec *option, void *field, const char *value,
                       struct error *error)
{
    return rules_allow(field, value, error);
}

static int add_tool(const struct option_spec *option, void *field, const char *value,
                    struct error *error)
{
    return rules_allow_tool(field, value, error);
}

static int refuse_include(const struct option_spec *option, void *field, const char *value,
                          struct error *error)
{
    return error_set(error, -EINVAL, "a policy cannot be named here");
}

static int switch_values(const struct option_spec *option, const void *field,
                         struct strings *values)
{
    return *(const bool *)field ? strings_add(values, "yes") : 0;
}

static int text_values(const struct option_spec *option, const void *field, struct strings *values)
{
    return *(char *const *)field ? strings_add(values, *(char *const *)field) : 0;
}

static int list_values(const struct option_spec *option, const void *field, struct strings *values)
{
    return strings_add_all(values, field);
}

static int add_chosen(const struct option_spec *option, unsigned positions, struct strings *values)
{
    char text[128] = "";

    for (const char *choice = option->value; *choice; positions >>= 1) {
        size_t size = strcspn(choice, "|,");

        if (positions & 1)
            text_append(text, sizeof(text), "%s%.*s", *text ? "," : "", (int)size, choice);
        choice += size + (choice[size] != '\0');
    }
    return *text ? strings_add(values, text) : 0;
}

/* The first choice is the default. */
static int choice_values(const struct option_spec *option, const void *field,
                         struct strings *values)
{
    return add_chosen(option, 1U << *(const unsigned *)field & ~1U, values);
}

static int set_values(const struct option_spec *option, const void *field, struct strings *values)
{
    return add_chosen(option, *(const unsigned *)field, values);
}

static int rule_values(const struct option_spec *option, const void *field, struct strings *values)
{
    const struct rules *rules = field;
    int r = 0;

    for (size_t i = 0; r == 0 && i < rules->count; i++)
        r = strings_add(values, rules->items[i]->text);
    return r;
}

static int program_values(const struct option_spec *option, const void *field,
                          struct strings *values)
{
    return strings_add_all(values, &((const struct rules *)field)->allowed);
}

static int tool_values(const struct option_spec *option, const void *field, struct strings *values)
{
    return strings_add_all(values, &((const struct rules *)field)->allowed_tools);
}

static int quantity_values(const struct option_spec *option, const void *field,
                           struct strings *values)
{
    return strings_add(values, option->type->format_exactly(*(const uint64_t *)field).text);
}

const struct option_type option_switch = {set_switch, switch_values};
const struct option_type option_text = {set_text, text_values, free_pointer};
const struct option_type option_name = {set_name, text_values, free_pointer};
const struct option_type option_path = {set_path, text_values, free_pointer};
const struct option_type option_choice = {set_choice, choice_values};
const struct option_type option_set_of = {add_choices, set_values};
const struct option_type option_texts = {add_text, list_values, release_strings, .repeats = true};
const struct option_type option_variable = {add_variable, list_values, release_strings,
                                            .repeats = true};
const struct option_type option_sandbox = {set_sandbox};
const struct option_type option_path_pairs = {add_path_pair, list_values, release_strings,
                                              .repeats = true};
const struct option_type option_paths = {add_path, list_values, release_strings, .repeats = true};
const struct option_type option_variable_name = {add_variable_name, list_values, release_strings,
                                                 .repeats = true};
const struct option_type option_opening = {add_opening, list_values, release_strings,
                                           .repeats = true};
const struct option_type option_rule = {add_rule, rule_values, release_rules, .repeats = true};
const struct option_type option_program = {add_program, program_values, .repeats = true};
const struct option_type option_tool = {add_tool, tool_values, .repeats = true};
const struct option_type option_include = {refuse_include, .repeats = true};

#define QUANTITY(kind, exactly, to, from)                                                      \
    {                                                                                          \
        set_quantity, quantity_values, .parse = kind##_parse, kind##_format, exactly, to, from \
    }

const struct option_type option_size =
    QUANTITY(size, size_format_exactly, json_quantity, json_get_quantity);
const struct option_type option_duration =
    QUANTITY(duration, duration_format_exactly, json_seconds, json_get_usec);
const struct option_type option_percent =
    QUANTITY(percent, percent_format_exactly, json_percent, json_get_percent);
const struct option_type option_count =
    QUANTITY(count, count_format, json_quantity, json_get_quantity);
