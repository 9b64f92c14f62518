#include "util/suggestion.h"

#include <ctype.h>
#include <string.h>

#include "util/base.h"

#define SUGGESTION_LENGTH_MAX 31

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits between two words, where swapping neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[SUGGESTION_LENGTH_MAX + 1][SUGGESTION_LENGTH_MAX + 1] = {{0}};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }

            size_t replace = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            size_t best = MIN(replace, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);

            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

/* An abbreviation ranks between one slip and two: `mem` is for `memory`, not for `net`. */
static size_t remoteness(const char *typed, const char *candidate, size_t distance)
{
    size_t length = strlen(typed);
    bool abbreviates = length >= 3 && strncasecmp(typed, candidate, length) == 0;

    return abbreviates ? MIN(2 * distance, 3) : 2 * distance;
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_length = strnlen(suggestion->typed, SUGGESTION_LENGTH_MAX);
    size_t length = strnlen(candidate, SUGGESTION_LENGTH_MAX);
    size_t distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    bool overlaps = MIN(typed_length, length) >= 3 && (strcasestr(candidate, suggestion->typed) ||
                                                       strcasestr(suggestion->typed, candidate));

    if (distance > MAX(typed_length, length) / 3 + (typed_length > 2) && !overlaps)
        return;
    if (!suggestion->best ||
        remoteness(suggestion->typed, candidate, distance) <
            remoteness(suggestion->typed, suggestion->best, suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
