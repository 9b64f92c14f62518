/* The parts of the rule parser, for each other. */
#pragma once

#include "policy/rule.h"

/* A rule's text as a shell would split it. Quotes are gone, and backslashes are kept for globs. */
struct words {
    struct strings texts;
    struct buffer quoted; /* a flag for each: a quoted word is never a keyword */
    size_t next;
};

int words_split(struct words *words, const char *text, struct error *error);
void words_free(struct words *words);

int rule_parse(struct rule *rule, const char *text, struct error *error);

int targets_add_path(struct targets *targets, const char *pattern, struct error *error);
int targets_add_program(struct targets *targets, const char *pattern, struct error *error);
int targets_add_destination(struct targets *targets, const char *pattern, struct error *error);
