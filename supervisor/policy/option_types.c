#include "policy/option_types.h"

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
    uint64_t quantity;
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

const struct option_type option_switch = {.set = set_switch};
const struct option_type option_text = {.set = set_text, .release = free_pointer};
const struct option_type option_name = {.set = set_name, .release = free_pointer};
const struct option_type option_variable = {.set = add_variable, .release = release_strings};
const struct option_type option_choice = {.set = set_choice};
const struct option_type option_set_of = {.set = add_choices};
const struct option_type option_rule = {.set = add_rule, .release = release_rules};
const struct option_type option_size = {set_quantity, NULL,          size_parse,
                                        size_format,  json_quantity, json_get_quantity};
const struct option_type option_duration = {set_quantity,    NULL,         duration_parse,
                                            duration_format, json_seconds, json_get_usec};
const struct option_type option_percent = {set_quantity,   NULL,         percent_parse,
                                           percent_format, json_percent, json_get_percent};
const struct option_type option_count = {set_quantity, NULL,          count_parse,
                                         count_format, json_quantity, json_get_quantity};
