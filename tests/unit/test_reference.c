/* What --image names. No test here asks a registry. */
#include "unit.h"

#include "image/reference.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void a_reference_is_put_as_skopeo_takes_it(void **state)
{
    static const struct {
        const char *text, *source, *name;
        bool on_loopback;
    } cases[] = {
        {"python:3.12-slim", "docker://python:3.12-slim", "docker://python"},
        {"docker://python", "docker://python:latest", "docker://python"},
        {"localhost:5000/a/b", "docker://localhost:5000/a/b:latest", "docker://localhost:5000/a/b",
         true},
        {"127.0.0.1/a:1@sha256:" HEX, "docker://127.0.0.1/a:1@sha256:" HEX, "docker://127.0.0.1/a",
         true},
        {"127.0.0.1.test/a:1", "docker://127.0.0.1.test/a:1", "docker://127.0.0.1.test/a"},
        {"localhost.test/a:1", "docker://localhost.test/a:1", "docker://localhost.test/a"},
        {"localhost:1", "docker://localhost:1", "docker://localhost"},
        {"oci:folder:tag", "oci:folder:tag", ""},
    };
    struct reference reference;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(reference_parse(&reference, cases[i].text, &(struct error){0}), 0);
        assert_string_equal(reference.source, cases[i].source);
        assert_int_equal(reference.name_length, strlen(cases[i].name));
        assert_int_equal(reference.on_loopback, cases[i].on_loopback);
        assert_string_equal(reference.hex, strchr(cases[i].text, '@') ? HEX : "");
    }
}

static void what_is_no_reference_is_refused(void **state)
{
    static const char *const cases[] = {
        "./a", "/a", "a.tar", "docker://", "docker-daemon:a:1", "a@sha256:12", ("a@" HEX)};
    struct reference reference;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_true(reference_parse(&reference, cases[i], &(struct error){0}) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reference_is_put_as_skopeo_takes_it),
        cmocka_unit_test(what_is_no_reference_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
