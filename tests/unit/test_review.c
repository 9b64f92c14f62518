#include "unit.h"

#include "review/generalize.h"
#include "review/http.h"
#include "review/rows.h"
#include "review/sensitive.h"
#include "util/glob.h"

static void check_pattern(const char *path, bool transient, const char *expected)
{
    cleanup_intern struct intern_table pids = {0};
    cleanup_buffer struct buffer pattern = {0};

    assert_non_null(intern_get(&pids, &(pid_t){4242}, sizeof(pid_t)));
    path_generalize(path, &(struct path_facts){&pids, transient}, &pattern);
    assert_string_equal(pattern.data, expected ? expected : path);
    assert_true(glob_match_choice(pattern.data, GLOB_PATH, path));
}

static void made_up_names_become_wildcards(void **state)
{
    check_pattern("/tmp/tmp.abcdefghij/x", false, "/tmp/tmp.*/x");
    check_pattern("/tmp/tmpab_3kd9x.json", false, "/tmp/tmp*.json");
    check_pattern("/tmp/ccabcdef.s", false, "/tmp/cc*.s");
    check_pattern("/var/tmp/pip-build-x8f2kq1z/setup.py", false, "/var/tmp/pip-build-*/setup.py");
    check_pattern("/w/.git/objects/tmp_obj_aB3dEf", false, "/w/.git/objects/tmp_obj_*");
    check_pattern("/w/sedabcdef", true, "/w/sed*");
    check_pattern("/w/a.txt.Qwerty", true, "/w/a.txt.*");
    check_pattern("/proc/77/task/78/stat", false, "/proc/*/task/*/stat");
    check_pattern("/run/x.4242.pid", false, "/run/x.*.pid");
    check_pattern("/w/123e4567-e89b-12d3-a456-426614174000.log", false, "/w/*.log");
}

static void chosen_names_stay(void **state)
{
    check_pattern("/tmp/payload.sh", true, NULL);
    check_pattern("/tmp/README", false, NULL);
    check_pattern("/tmp/report12.txt", false, NULL);
    check_pattern("/w/x86v64abi/sediments/4243", false, NULL);
    check_pattern("/proc/1/environ", false, NULL);
    check_pattern("/w/a*[b]", false, "/w/a\\*\\[b]");
}

static void sensitive_files_are_told_from_their_neighbours(void **state)
{
    assert_true(path_holds_credentials("/home/a/.ssh/work"));
    assert_true(path_holds_credentials("/w/.env.production"));
    assert_true(path_holds_credentials("/etc/shadow"));
    assert_false(path_holds_credentials("/home/a/.ssh/work.pub"));
    assert_false(path_holds_credentials("/w/.env.example"));
    assert_false(path_holds_credentials("/etc/ssl/certs/ca.pem"));
    assert_false(path_holds_credentials("/w/etc/shadow"));
    assert_true(path_is_startup("/w/.git/hooks/pre-commit"));
    assert_true(path_is_startup("/etc/cron.d/x"));
    assert_false(path_is_startup("/w/.git/hooks/pre-commit.sample"));
}

static void no_field_of_csv_is_a_formula(void **state)
{
    static const char *const cases[][2] = {
        {"a", "a"},
        {"", "\"\""},
        {"=1", "'=1"},
        {" @a", "' @a"},
        {"-rf", "'-rf"},
        {"'a", "''a"},
        {"+a,\"b", "\"'+a,\"\"b\""},
        {"\t=1", "\"'\t=1\""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buffer struct buffer field = {0};

        csv_add_text(&field, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(field.data, cases[i][1]);
    }
}

static void an_address_is_loopback_unless_it_names_another(void **state)
{
    static const char *const cases[][2] = {
        {"9464", "http://127.0.0.1:9464"},     {":1", "http://127.0.0.1:1"},
        {"localhost:1", "http://127.0.0.1:1"}, {"[::1]:1", "http://[::1]:1"},
        {"0.0.0.0:1", "http://0.0.0.0:1"},     {"[::]:1", "http://[::]:1"},
    };
    static const char *const wrong[] = {"", "65536", "host:1", "::1", "[::1]", "1.2.3.4:", "[]:1"};
    union socket_address address;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buffer struct buffer url = {0};

        assert_int_equal(http_parse_address(cases[i][0], &address, &error), 0);
        http_add_url(&address, "", &url);
        assert_string_equal(url.data, cases[i][1]);
        assert_int_equal(http_is_loopback(&address), i < 4);
    }
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(http_parse_address(wrong[i], &address, &error), -EINVAL);
}

RUN_TESTS(TEST(made_up_names_become_wildcards), TEST(chosen_names_stay),
          TEST(sensitive_files_are_told_from_their_neighbours), TEST(no_field_of_csv_is_a_formula),
          TEST(an_address_is_loopback_unless_it_names_another))
