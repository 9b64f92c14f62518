/* A glob as a deterministic automaton, which reads a text once and needs no memory but its state.
 */
#pragma once

#include "util/glob.h"

#define AUTOMATON_REJECT 0
#define AUTOMATON_ACCEPT 1
#define AUTOMATON_FIRST_EDGE 2

/* Takes the bytes above the previous edge's, up to `highest`. NUL ends the text. */
struct edge {
    uint32_t next; /* a verdict, or AUTOMATON_FIRST_EDGE plus the first edge of the next state */
    uint8_t highest;
};

/* It starts at its first edge. */
struct automaton {
    struct edge *edges;
    size_t count;
    size_t capacity;
};

/* Gives -E2BIG for a pattern such as `*a????????????????`, whose automaton would be huge. */
int automaton_build(struct automaton *automaton, const struct glob *glob);
void automaton_free(struct automaton *automaton);
