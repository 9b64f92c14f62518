#include "unit.h"

#include "util/automaton.h"

static bool matches(enum glob_kind kind, const char *pattern, const char *text)
{
    cleanup_glob struct glob glob = {0};
    struct error error;

    if (glob_compile(&glob, pattern, kind, &error) < 0)
        fail_msg("%s", error.text);
    return glob_match(&glob, text);
}

static void one_star_stops_at_a_slash_in_paths_only(void **state)
{
    assert_true(matches(GLOB_PATH, "/a/*.c", "/a/x.c"));
    assert_false(matches(GLOB_PATH, "/a/*.c", "/a/b/x.c"));
    assert_true(matches(GLOB_PATH, "/a/*", "/a/.hidden"));
    assert_true(matches(GLOB_TEXT, "+*", "+refs/heads/main"));
}

static void two_stars_cross_folders_or_stand_for_none(void **state)
{
    assert_true(matches(GLOB_PATH, "/a/**", "/a/b/c"));
    assert_true(matches(GLOB_PATH, "/a/**/c", "/a/c"));
    assert_true(matches(GLOB_PATH, "**/.env", "/a/b/.env"));
    assert_false(matches(GLOB_PATH, "**/.env", "/a/b.env"));
    assert_false(matches(GLOB_PATH, "/a/**", "/ab/c"));
}

static void braces_sets_and_escapes_work_as_in_a_shell(void **state)
{
    assert_true(matches(GLOB_TEXT, "{-f,--force*,+*}", "--force-with-lease"));
    assert_true(matches(GLOB_TEXT, "a{,b{c,d}}e", "abde"));
    assert_true(matches(GLOB_TEXT, "a{,b{c,d}}e", "ae"));
    assert_true(matches(GLOB_TEXT, "{}", "{}"));
    assert_true(matches(GLOB_TEXT, "[a-c][!x]?", "by\xc3\xa9"));
    assert_true(matches(GLOB_TEXT, "\\*\\{[", "*{["));
    assert_false(matches(GLOB_TEXT, "\\*", "a"));
}

static void unclosed_or_huge_patterns_are_refused(void **state)
{
    struct glob glob;
    struct error error;

    assert_int_equal(glob_compile(&glob, "{a,b", GLOB_TEXT, &error), -EINVAL);
    assert_contains(error.text, "{a,b");
    assert_int_equal(glob_compile(&glob, "{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b}",
                                  GLOB_TEXT, &error),
                     -E2BIG);
}

/* NOLINTNEXTLINE(misc-no-recursion): the plainest statement of the rules, to compare against */
static bool reference(const char *start, const char *pattern, const char *text)
{
    size_t stars = strspn(pattern, "*");
    bool whole = stars > 1 && (pattern == start || pattern[-1] == '/') && pattern[stars] == '/';

    if (stars == 0)
        return *pattern == *text && (!*text || reference(start, pattern + 1, text + 1));
    for (const char *rest = text;; rest++) {
        if ((!whole || rest == text || rest[-1] == '/') &&
            reference(start, pattern + stars + whole, rest))
            return true;
        if (!*rest || (stars == 1 && *rest == '/'))
            return false;
    }
}

/* The `number`th word over three letters, shortest first. */
static void spell(unsigned number, const char *letters, char *word)
{
    for (; number > 0; number = (number - 1) / 3)
        *word++ = letters[(number - 1) % 3];
    *word = '\0';
}

static void every_short_pattern_agrees_with_the_reference(void **state)
{
    char pattern[16] = "", text[16] = "";

    for (unsigned p = 0; p < 9841; p++) {
        spell(p, "a/*", pattern);
        for (unsigned t = 0; t < 364; t++) {
            spell(t, "ab/", text);
            if (glob_match_choice(pattern, GLOB_PATH, text) != reference(pattern, pattern, text))
                fail_msg("'%s' against '%s'", pattern, text);
        }
    }
}

static bool accepts(const struct automaton *automaton, const char *text)
{
    uint32_t state = AUTOMATON_FIRST_EDGE;

    while (state >= AUTOMATON_FIRST_EDGE) {
        const struct edge *edge = &automaton->edges[state - AUTOMATON_FIRST_EDGE];

        while ((unsigned char)*text > edge->highest)
            edge++;
        state = edge->next;
        text += *text != '\0';
    }
    return state == AUTOMATON_ACCEPT;
}

static void spell_pieces(unsigned number, const char *const *pieces, unsigned count, char word[64])
{
    for (word[0] = '\0'; number > 0; number = (number - 1) / count)
        text_append(word, 64, "%s", pieces[(number - 1) % count]);
}

/* The kernel denies by the automaton, and everything else goes by the matcher. */
static void the_automaton_of_a_pattern_agrees_with_the_matcher(void **state)
{
    static const char *const wild[] = {"a", "/", "*", "**", "?", "[!a]", "{b,a/}"};
    static const char *const plain[] = {"a", "b", "/", "\xc3\xa9"};
    char pattern[64], text[64];

    for (unsigned p = 0; p < 2 * 2801; p++) {
        cleanup_glob struct glob glob = {0};
        CLEANUP(automaton_free) struct automaton automaton = {0};
        struct error error;

        spell_pieces(p / 2, wild, ARRAY_SIZE(wild), pattern);
        assert_int_equal(glob_compile(&glob, pattern, p % 2 ? GLOB_PATH : GLOB_TEXT, &error), 0);
        assert_int_equal(automaton_build(&automaton, &glob), 0);
        for (unsigned t = 0; t < 341; t++) {
            spell_pieces(t, plain, ARRAY_SIZE(plain), text);
            if (accepts(&automaton, text) != glob_match(&glob, text))
                fail_msg("'%s' (kind %u) against '%s'", pattern, p % 2, text);
        }
    }
}

RUN_TESTS(TEST(the_automaton_of_a_pattern_agrees_with_the_matcher),
          TEST(one_star_stops_at_a_slash_in_paths_only),
          TEST(two_stars_cross_folders_or_stand_for_none),
          TEST(braces_sets_and_escapes_work_as_in_a_shell),
          TEST(unclosed_or_huge_patterns_are_refused),
          TEST(every_short_pattern_agrees_with_the_reference))
