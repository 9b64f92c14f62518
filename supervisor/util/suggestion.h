/* Finds the word nearest to a mistyped one: offer each candidate, then read `best`. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *best; /* NULL while no candidate is near enough */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
