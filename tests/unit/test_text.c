#include "unit.h"

#include <locale.h>

#include "util/cell.h"
#include "util/json.h"
#include "util/path.h"
#include "util/process.h"
#include "util/suggestion.h"

static void any_bytes_become_valid_utf8_and_come_back(void **state)
{
    /* Bytes that make lead bytes, overlong forms, surrogates and the stand-ins themselves. */
    static const unsigned char alphabet[] = {0,    'a',  0x80, 0xA0, 0xBE, 0xBF,
                                             0xC0, 0xC3, 0xED, 0xEE, 0xF4, 0xFF};
    const size_t base = sizeof(alphabet);

    for (size_t n = 0; n < base * base * base * base; n++) {
        unsigned char bytes[] = {alphabet[n % base], alphabet[n / base % base],
                                 alphabet[n / base / base % base],
                                 alphabet[n / base / base / base]};
        cleanup_buffer struct buffer encoded = {0};
        cleanup_buffer struct buffer decoded = {0};

        text_encode(&encoded, (char *)bytes, sizeof(bytes));

        cleanup_json json_t *checked = json_stringn(encoded.data, encoded.length);

        assert_non_null(checked);
        text_decode(&decoded, encoded.data, encoded.length);
        assert_int_equal(decoded.length, sizeof(bytes));
        assert_memory_equal(decoded.data, bytes, sizeof(bytes));
    }
}

static void assert_escaped(const char *text, enum escape_mode mode, const char *expected)
{
    cleanup_buffer struct buffer out = {0};

    text_escape(&out, text, strlen(text), mode);
    assert_string_equal(out.data, expected);
}

static void nothing_that_a_terminal_acts_on_gets_through(void **state)
{
    assert_escaped("a\x1b[2J\r\n\x7f", ESCAPE_ALL_CONTROLS, "a\\x1b[2J\\x0d\\n\\x7f");
    assert_escaped("a\tb\n\a", ESCAPE_KEEP_LINES, "a\tb\n\\x07");
    assert_escaped("\xc2\x9b \xe2\x80\x8f \xff \xee\xbf\xbf", ESCAPE_ALL_CONTROLS,
                   "\\u009b \\u200f \\xff \\xff");
    assert_escaped("na\xc3\xafve", ESCAPE_ALL_CONTROLS, "na\xc3\xafve");
}

static void json_escapes_the_controls_that_jansson_passes(void **state)
{
    cleanup_json json_t *value = json_text("\x1b\x7f\xc2\x9b\xc2\xa3");
    cleanup_buffer struct buffer out = {0};

    json_append(&out, value);
    assert_string_equal(out.data, "\"\\u001B\\u007f\\u009b\xc2\xa3\"");
}

static void words_are_quoted_as_a_shell_needs(void **state)
{
    cleanup_buffer struct buffer out = {0};

    text_quote(&out, "-o=a/b.c");
    text_quote(&out, "");
    text_quote(&out, "it's $x");
    assert_string_equal(out.data, "-o=a/b.c'''it'\\''s $x'");
}

static const char *nearest(const char *typed)
{
    static const char *const words[] = {"memory", "timeout", "cpu", "cpu-time", "pids"};
    struct suggestion suggestion = {.typed = typed};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        suggestion_offer(&suggestion, words[i]);
    return suggestion.best ? suggestion.best : "";
}

static void a_near_word_is_suggested_and_a_far_one_is_not(void **state)
{
    assert_string_equal(nearest("memroy"), "memory");
    assert_string_equal(nearest("mem"), "memory");
    assert_string_equal(nearest("CPU_time"), "cpu-time");
    assert_string_equal(nearest("banana"), "");
}

static void wide_characters_line_up_in_cells(void **state)
{
    cleanup_buffer struct buffer out = {0};

    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    cell_add(&out, "\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e", 4);
    cell_add(&out, "abc", -4);
    cell_add(&out, "abcd", 4);
    assert_non_null(setlocale(LC_CTYPE, "C"));
    cell_add(&out, "\xe6\x97\xa5", 2);
    assert_string_equal(out.data, "\xe6\x97\xa5~  abcabcd? ");
}

static void assert_extended(const char *start, const char *name, const char *expected)
{
    cleanup_buffer struct buffer path = {0};

    buffer_add_text(&path, start);
    path_extend(&path, name, strlen(name));
    assert_string_equal(path.data, expected);
}

static void paths_are_normalised_as_text(void **state)
{
    assert_extended("/a/b", "../c/./d//", "/a/c/d");
    assert_extended("/", "../../x", "/x");
    assert_extended("/a", "..", "/");
    assert_extended("", "...", "/...");
    assert_string_equal(path_within("/a/b", "/a/"), "/b");
    assert_null(path_within("/ab", "/a"));
}

static void a_process_name_cannot_forge_the_fields_after_it(void **state)
{
    static const char line[] = "7 (a) Z 9 (b) S 3 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 555 "
                               "100 10 99 0 0 0 0 0 256 0 0";
    struct process_identity identity;

    assert_int_equal(process_identity_parse(line, &identity), 0);
    assert_string_equal(identity.comm, "a) Z 9 (b");
    assert_int_equal(identity.state, 'S');
    assert_int_equal(identity.ppid, 3);
    assert_int_equal(identity.start_ticks, 555);
    assert_true(identity.dying);
    assert_int_equal(process_identity_parse("7 (a) S 3", &identity), -EINVAL);
}

RUN_TESTS(TEST(any_bytes_become_valid_utf8_and_come_back),
          TEST(nothing_that_a_terminal_acts_on_gets_through),
          TEST(json_escapes_the_controls_that_jansson_passes),
          TEST(words_are_quoted_as_a_shell_needs),
          TEST(a_near_word_is_suggested_and_a_far_one_is_not),
          TEST(wide_characters_line_up_in_cells), TEST(paths_are_normalised_as_text),
          TEST(a_process_name_cannot_forge_the_fields_after_it))
