/* The subset construction. A place is a point in one of the glob's choices, and a state a set of
 * them. */
#include "util/automaton.h"

#include "util/hash.h"
#include "util/text.h"

#define STATES_MAX 8192
/* About a second. A supervisor builds automata on its loop, for `halter set`. */
#define EFFORT_MAX 64000000
/* Sorting a place costs about this many times what advancing it does. */
#define SORT_EFFORT 4

enum mode {
    AT_PIECE,
    IN_CHARACTER, /* `?` or a set has taken the first byte of a character */
    IN_COMPONENT, /* a `**` that takes whole components is in the middle of one */
};

struct place {
    const char *choice;
    uint32_t offset;
    uint32_t mode;
};

struct state {
    struct place *places;
    size_t count;
    size_t capacity;
    uint64_t hash;
    uint32_t first_edge;
};

struct builder {
    enum glob_kind kind;
    struct state *states;
    size_t count;
    size_t capacity;
    struct state next;
    size_t effort;
    bool failed;
};

static void builder_free(struct builder *builder)
{
    for (size_t i = 0; i < builder->count; i++)
        free(builder->states[i].places);
    free(builder->states);
    free(builder->next.places);
}

static void add_place(struct builder *builder, const char *choice, const char *at, enum mode mode)
{
    struct state *next = &builder->next;

    if (array_reserve(&next->places, &next->capacity, next->count + 1, sizeof(struct place)) < 0)
        builder->failed = true;
    else
        next->places[next->count++] = (struct place){choice, (uint32_t)(at - choice), mode};
}

/* Adds the places that `byte` leads to. A star can take nothing, so what follows it is tried too.
 */
static void advance(struct builder *builder, struct place place, unsigned char byte)
{
    const char *choice = place.choice;
    const char *at = choice + place.offset;

    if (place.mode == IN_CHARACTER && (byte & 0xC0) == 0x80) {
        add_place(builder, choice, at, IN_CHARACTER);
        return;
    }
    if (place.mode == IN_COMPONENT) {
        if (byte)
            add_place(builder, choice, at, byte == '/' ? AT_PIECE : IN_COMPONENT);
        return;
    }
    while (*at == '*') {
        enum glob_star star;
        const char *after = glob_skip_star(choice, at, builder->kind, &star);

        if (byte && star == STAR_COMPONENTS)
            add_place(builder, choice, at, byte == '/' ? AT_PIECE : IN_COMPONENT);
        else if (byte && (star == STAR_ANYTHING || byte != '/'))
            add_place(builder, choice, at, AT_PIECE);
        at = after;
    }
    if (!*at && !byte)
        add_place(builder, choice, at, AT_PIECE);
    else if (glob_piece_takes(at, builder->kind, byte))
        add_place(builder, choice, glob_skip_piece(at),
                  glob_piece_is_wild(at) ? IN_CHARACTER : AT_PIECE);
}

static int compare_places(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct place));
}

static bool takes_any_rest(const struct builder *builder, const struct place *place)
{
    const char *rest = place->choice + place->offset;
    size_t stars = strspn(rest, "*");

    return !rest[stars] && stars >= (builder->kind == GLOB_PATH ? 2U : 1U);
}

static int keep_state(struct builder *builder)
{
    struct state *next = &builder->next;
    size_t kept = 0;

    qsort(next->places, next->count, sizeof(struct place), compare_places);
    for (size_t i = 0; i < next->count; i++)
        if (kept == 0 || compare_places(&next->places[i], &next->places[kept - 1]) != 0)
            next->places[kept++] = next->places[i];
    next->count = kept;
    next->hash = hash_bytes(next->places, kept * sizeof(struct place));
    for (size_t i = 0; i < builder->count; i++)
        if (builder->states[i].hash == next->hash && builder->states[i].count == kept &&
            memcmp(builder->states[i].places, next->places, kept * sizeof(struct place)) == 0)
            return (int)i;
    if (builder->count == STATES_MAX)
        return -E2BIG;
    if (array_reserve(&builder->states, &builder->capacity, builder->count + 1, sizeof(*next)) < 0)
        return -ENOMEM;
    builder->states[builder->count] = *next;
    *next = (struct state){0};
    return (int)builder->count++;
}

/* A verdict, or AUTOMATON_FIRST_EDGE plus the number of a state. */
static int follow(struct builder *builder, size_t state, unsigned char byte)
{
    builder->next.count = 0;
    for (size_t i = 0; i < builder->states[state].count; i++)
        advance(builder, builder->states[state].places[i], byte);
    if (builder->failed)
        return -ENOMEM;
    builder->effort += builder->states[state].count + SORT_EFFORT * builder->next.count;
    if (builder->effort > EFFORT_MAX)
        return -E2BIG;
    if (builder->next.count == 0)
        return AUTOMATON_REJECT;
    for (size_t i = 0; i < builder->next.count; i++)
        if (!byte || takes_any_rest(builder, &builder->next.places[i]))
            return AUTOMATON_ACCEPT;

    int number = keep_state(builder);
    return number < 0 ? number : number + AUTOMATON_FIRST_EDGE;
}

/* Marks the bytes that a state may treat differently from the byte before. */
static void find_boundaries(const struct builder *builder, size_t state, bool boundary[257])
{
    boundary[0] = boundary[1] = boundary['/'] = boundary['/' + 1] = true;
    boundary[0x80] = boundary[0xC0] = true;
    for (size_t i = 0; i < builder->states[state].count; i++) {
        const struct place *place = &builder->states[state].places[i];
        const char *at = place->choice + place->offset;
        enum glob_star star;

        while (*at == '*')
            at = glob_skip_star(place->choice, at, builder->kind, &star);
        for (const char *c = at; *at && c < glob_skip_piece(at); c++)
            boundary[(unsigned char)*c] = boundary[(unsigned char)*c + 1] = true;
    }
}

static int add_edges(struct builder *builder, size_t state, struct automaton *automaton)
{
    bool boundary[257] = {false};
    int next = 0;

    builder->states[state].first_edge = (uint32_t)automaton->count;
    find_boundaries(builder, state, boundary);
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        int before = next;

        next = boundary[byte] ? follow(builder, state, (unsigned char)byte) : next;
        if (next < 0)
            return next;
        if (byte == 0 || next != before) {
            if (array_reserve(&automaton->edges, &automaton->capacity, automaton->count + 1,
                              sizeof(struct edge)) < 0)
                return -ENOMEM;
            automaton->edges[automaton->count++].next = (uint32_t)next;
        }
        automaton->edges[automaton->count - 1].highest = (uint8_t)byte;
    }
    return 0;
}

int automaton_build(struct automaton *automaton, const struct glob *glob)
{
    CLEANUP(builder_free) struct builder builder = {.kind = glob->kind};
    int r = array_reserve(&builder.next.places, &builder.next.capacity, 1, sizeof(struct place));

    *automaton = (struct automaton){0};
    for (size_t i = 0; i < glob->choices.count; i++)
        add_place(&builder, glob->choices.items[i], glob->choices.items[i], AT_PIECE);
    if (r == 0)
        r = keep_state(&builder);
    for (size_t state = 0; r == 0 && state < builder.count; state++)
        r = add_edges(&builder, state, automaton);
    for (size_t i = 0; r == 0 && i < automaton->count; i++) {
        uint32_t *next = &automaton->edges[i].next;

        if (*next >= AUTOMATON_FIRST_EDGE)
            *next = builder.states[*next - AUTOMATON_FIRST_EDGE].first_edge + AUTOMATON_FIRST_EDGE;
    }
    return r;
}

void automaton_free(struct automaton *automaton)
{
    free(automaton->edges);
}
