/* Rules on tool calls: their tests of a call's arguments, and the words for a refusal. */
#pragma once

#include "policy/engine.h"
#include "policy/rule_parse.h"
#include "util/json.h"
#include "util/regex.h"

/* FIELD = GLOB, FIELD != GLOB, FIELD ~ REGEX or FIELD !~ REGEX. */
struct tool_test {
    char *field;
    char *pattern; /* as it was written */
    bool negated;
    bool exempts;        /* it follows `unless` */
    struct regex *regex; /* NULL for a glob, whose choices are in the next two */
    struct glob paths, texts;
    bool on_paths, on_mail; /* by the name of the field */
    bool of_addresses;      /* by the pattern */
};

/* tool_parse.c. Takes a name or a test from the words. */
int tool_parse_pattern(struct words *words, struct rule *rule, bool exempt, bool first,
                       struct error *error);
int tool_add_name(struct targets *targets, const char *pattern, struct error *error);
void tool_tests_free(struct rule *rule);

/* One test's look at one call. */
struct tool_trial {
    const struct tool_test *test;
    const struct event *call;
    bool strict;     /* a value offends unless it surely matches; else it offends if it may */
    uint64_t effort; /* what is left, as regex_search counts it; at 0 any value offends */
    struct buffer *finding; /* gets what offended; may be NULL */
    bool relative;          /* the latest text was a path that depends on a folder */
};

/* tool_text.c. Whether a text offends, in any of the ways in which a tool might read it. */
bool tool_text_offends(struct tool_trial *trial, const char *text);

/* tool_match.c. `findings`, unless it is NULL, gets what made each test hold. */
bool tool_rule_matches(const struct rule *rule, const struct event *call, struct buffer *findings);
bool tool_is_allowed(const struct rules *rules, const char *name);

/* tool_words.c. A sentence that a model can act on. */
void tool_describe_refusal(struct engine *engine, const struct rules *rules,
                           const struct rule *rule, const struct event *call, struct buffer *out);
