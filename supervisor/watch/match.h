/* Whether a policy's [match] describes a process. */
#pragma once

#include "util/glob.h"
#include "watch/candidate.h"

/* Each list that has entries must have one that fits. */
struct match {
    struct glob names, paths;
    struct glob arguments;
    uid_t *users;
    size_t user_count;
};

int match_compile(struct match *match, const struct strings *exe, const struct strings *args,
                  const struct strings *user, struct error *error);
bool match_fits(const struct match *match, const struct candidate *candidate);
void match_free(struct match *match);
