/* Finding the values that a rule's tests speak of, in a call's arguments. */
#include <ctype.h>

#include "policy/tool.h"
#include "util/json_strict.h"
#include "util/text.h"

/* A few tenths of a second, and several times what the largest message takes to pass once. */
#define TRIAL_EFFORT (256 * MIB)
#define QUOTED_MAX_BYTES 120
#define KEY_HEADER "PRIVATE KEY-----"
/* Beyond this a double no longer holds every integer, and parsers round differently. */
#define EXACT_MAX 9007199254740992.0

/* A value, and what is still to be looked up in it. */
struct lead {
    const json_t *value;
    const char *field;
    bool decoded; /* it came out of a text */
};

struct search {
    struct tool_trial trial;
    struct lead *leads;
    size_t count, capacity;
    json_t *decoded; /* owns what came out of texts */
};

/* The reason is recorded, and out of its list or object a credential has no name to be known by. */
static bool is_quotable(const struct tool_trial *trial, const json_t *value)
{
    const struct tool_test *test = trial->test;

    if (!value || (json_is_string(value) && strstr(json_string_value(value), KEY_HEADER)))
        return false;
    return value == json_object_get(trial->call->tool.arguments, test->field) ||
           test->paths.choices.count > 0 || test->of_addresses;
}

static bool convict(struct tool_trial *trial, const json_t *value, const char *remark)
{
    cleanup_buffer struct buffer shown = {0};

    if (!trial->finding)
        return true;
    if (is_quotable(trial, value))
        json_append(&shown, value);

    bool cut = shown.length > QUOTED_MAX_BYTES;

    text_shorten(&shown, QUOTED_MAX_BYTES);
    /* In this form a credential is known by its field's name, and masked. */
    buffer_printf(trial->finding, "%s\"%s\"%s%s%s%s", trial->finding->length ? ", and " : "",
                  trial->test->field, shown.length ? ": " : "", buffer_text(&shown),
                  cut ? "...\"" : "", remark);
    return true;
}

static void follow(struct search *search, const json_t *value, const char *field, bool decoded)
{
    if (array_reserve(&search->leads, &search->capacity, search->count + 1, sizeof(struct lead)) <
        0)
        search->trial.effort = 0;
    else
        search->leads[search->count++] = (struct lead){value, field, decoded};
}

/* A pattern with letters in it, or none but wildcards, was written for a text. */
static bool expects(const struct tool_test *test, const json_t *scalar)
{
    bool digits = false;

    if (json_is_boolean(scalar))
        return strcasestr(test->pattern, json_is_true(scalar) ? "true" : "false");
    for (const char *c = test->pattern; *c; c++) {
        if (isalpha((unsigned char)*c) && !(*c == 'd' && c > test->pattern && c[-1] == '\\'))
            return false;
        digits |= isalnum((unsigned char)*c) != 0;
    }
    return digits;
}

/* 1e2 and 100.0 are 100. */
static bool scalar_offends(struct tool_trial *trial, const json_t *value)
{
    cleanup_buffer struct buffer text = {0};
    double real = json_real_value(value);

    if (trial->strict && !expects(trial->test, value))
        return convict(trial, value, ", which is not a text");
    if (real >= EXACT_MAX || real <= -EXACT_MAX)
        return convict(trial, value, ", which is too large to compare");
    if (json_is_real(value) && real == (double)(int64_t)real)
        buffer_printf(&text, "%jd", (intmax_t)real);
    else
        json_append(&text, value);
    return tool_text_offends(trial, buffer_text(&text)) && convict(trial, value, "");
}

static bool string_offends(struct tool_trial *trial, const json_t *value)
{
    const char *text = json_string_value(value);

    /* A C program would see only what comes before it. */
    if (strlen(text) < json_string_length(value))
        return convict(trial, value, ", which has a NUL in it");
    trial->relative = false;
    if (!tool_text_offends(trial, text))
        return false;
    if (trial->effort == 0)
        return convict(trial, value, ", which could not be checked");
    return convict(trial, value, trial->relative ? ", a relative path (try the absolute one)" : "");
}

/* Servers in Python take a text with JSON in it for the list or object that they expect. */
static void follow_into_text(struct search *search, struct lead lead)
{
    struct json_span text =
        json_span_trim(json_string_value(lead.value), json_string_length(lead.value));
    json_t *inner = NULL;
    struct error error;

    if (lead.decoded ||
        !(json_span_opens(text, '[') || (*lead.field && json_span_opens(text, '{'))))
        return;

    int r = json_load_strictly(text, &inner, &error);

    if (r == 0 && json_array_append_new(search->decoded, inner) == 0)
        follow(search, inner, lead.field, true);
    else if (r != -EBADMSG || *lead.field)
        search->trial.effort = 0;
    /* Python's parser takes some lists that ours does not. */
    for (struct json_span item = {0}; r == -EBADMSG && json_span_next(text, &item);) {
        inner = json_span_opens(item, '"')
                    ? json_loadb(item.start, item.length, JSON_DECODE_ANY, NULL)
                    : NULL;
        if (json_array_append_new(search->decoded, inner) == 0)
            follow(search, inner, "", true);
    }
}

static const char *after_name(const char *field, size_t length)
{
    return field + length + (field[length] == '.');
}

/* Returns whether the member is there under its very name. A key may have dots of its own. */
static bool follow_members(struct search *search, struct lead lead)
{
    const char *key;
    json_t *member;
    bool found = false;

    json_object_foreach ((json_t *)lead.value, key, member) {
        for (const char *end = lead.field; *end;) {
            end = strchrnul(end + 1, '.');

            size_t length = (size_t)(end - lead.field);

            if (json_keys_alike(key, lead.field, length))
                follow(search, member, after_name(lead.field, length), lead.decoded);
            found |= strlen(key) == length && strncmp(key, lead.field, length) == 0;
        }
        if (!*lead.field)
            follow(search, member, "", lead.decoded);
    }
    return found;
}

static bool lead_offends(struct search *search, struct lead lead)
{
    struct tool_trial *trial = &search->trial;
    const json_t *value = lead.value;
    size_t digits = strspn(lead.field, "0123456789");

    if (json_is_array(value) && digits > 0 && strchr(".", lead.field[digits])) {
        follow(search, json_array_get(value, strtoul(lead.field, NULL, 10)),
               after_name(lead.field, digits), lead.decoded);
        return false;
    }
    for (size_t i = json_array_size(value); i-- > 0;)
        follow(search, json_array_get(value, i), lead.field, lead.decoded);
    /* A tool may take an empty list for false, or for everything; but no mail goes to nobody. */
    if (json_is_array(value))
        return trial->strict && json_array_size(value) == 0 &&
               (trial->test->exempts || !(trial->test->on_mail || trial->test->of_addresses)) &&
               convict(trial, NULL, " is an empty list");
    if (json_is_string(value))
        follow_into_text(search, lead);
    if (json_is_object(value) && follow_members(search, lead))
        return false;
    if (*lead.field || !value || json_is_null(value))
        return trial->strict && convict(trial, NULL, " is missing");
    if (json_is_object(value))
        return trial->strict && convict(trial, NULL, " is an object, and not a text");
    return json_is_string(value) ? string_offends(trial, value) : scalar_offends(trial, value);
}

static bool test_finds(const struct tool_test *test, const struct event *call,
                       struct buffer *finding)
{
    cleanup_json json_t *decoded = json_array();
    /* What `unless x = y` does not exempt is what `x != y` finds. */
    struct search search = {{test, call, test->negated != test->exempts, TRIAL_EFFORT, finding},
                            .decoded = decoded};
    bool found = false;

    follow(&search, call->tool.arguments, test->field, false);
    while (!found && search.count > 0 && search.trial.effort > 0)
        found = lead_offends(&search, search.leads[--search.count]);
    free(search.leads);
    return found ||
           (search.trial.effort == 0 && convict(&search.trial, NULL, " could not be checked"));
}

/* A name matches whatever its case, since a server may not mind that. What exempts is exact. */
bool tool_rule_matches(const struct rule *rule, const struct event *call, struct buffer *findings)
{
    if (!glob_match_any_case(&rule->targets.names, call->tool.name) ||
        glob_match(&rule->exempt_targets.names, call->tool.name))
        return false;
    for (size_t i = 0; i < rule->test_count; i++)
        if (!test_finds(&rule->tests[i], call, findings))
            return false;
    return true;
}

bool tool_is_allowed(const struct rules *rules, const char *name)
{
    return rules->allowed_tools.count == 0 ||
           glob_match(&rules->tool_allowlist.targets.names, name);
}
