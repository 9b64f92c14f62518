/* Perl's regular expressions, by PCRE2, with a bound on the work that a chosen text can cause. */
#pragma once

#include "util/error.h"

struct regex;

/* `.` takes a line break too, and `$` is the very end, so a second line hides nothing. */
int regex_compile(struct regex **regex, const char *pattern, struct error *error);
void regex_free(struct regex *regex);

/*
 * Returns whether the text has a match, and takes the work from *effort, whose unit is about the
 * time to pass one byte. Gives -E2BIG if that was not enough to tell.
 */
int regex_search(const struct regex *regex, const char *text, size_t length, uint64_t *effort);
