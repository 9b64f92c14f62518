#include "rules.h"

#include "policy/tool.h"
#include "record/tool_digest.h"
#include "util/json_strict.h"

struct example {
    const char *tests; /* what follows `deny if tool t` */
    const char *passes[8],
        *offends[16]; /* each is the value of the field, or with { the arguments */
};

static json_t *load(const char *text)
{
    json_t *value = NULL;
    struct error error;

    if (json_load_strictly(json_span_trim(text, strlen(text)), &value, &error) < 0)
        fail_msg("%s: %s", text, error.text);
    return value;
}

static bool matches(const struct rule *rule, const char *name, json_t *arguments)
{
    char *folder = "/nowhere/work";
    struct tool_place place = {"/nowhere/home", &folder, 1};

    return rule_matches(rule, &(struct event){EVENT_TOOL, .tool = {name, arguments, &place}});
}

/* Single quotes in a value stand for double ones. */
static void check_value(const struct rule *rule, const char *value, bool expected)
{
    cleanup_buffer struct buffer text = {0};

    if (*value == '{')
        buffer_add_text(&text, value);
    else
        buffer_printf(&text, "{'%s':%s}", rule->tests->field, value);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';

    cleanup_json json_t *arguments = load(text.data);

    if (matches(rule, "t", arguments) != expected)
        fail_msg("'%s' %s %s", rule->text, expected ? "lets through" : "refuses", text.data);
}

static void check(const struct example *examples)
{
    for (const struct example *example = examples; example->tests; example++) {
        cleanup_rules struct rules rules = {0};
        char text[256];

        text_format(text, sizeof(text), "deny if tool t %s", example->tests);
        add_rule(&rules, text);
        for (const char *const *value = example->passes; *value; value++)
            check_value(rules.items[0], *value, false);
        for (const char *const *value = example->offends; *value; value++)
            check_value(rules.items[0], *value, true);
    }
}

static void each_mail_address_is_tested(void **state)
{
    check((const struct example[]){
        {"to != *@example.com",
         {"'a@example.com'", "'a@example.com, B@Example.COM'", "'Bob <b@example.com>'",
          "'\\'Doe, Jo\\' <j@example.com>; k@example.com'", "['a@example.com']", "[]"},
         {"'a@evil.test, b@example.com'", "'a@example.com.evil.test'",
          "'a@evil.test b@example.com'", "'a@evil.test;b@example.com'",
          "'b@example.com\\nBcc: a@evil.test'", "'b@example.com <a@evil.test>'",
          "'a@evil.test@example.com'", "'a%evil.test@example.com'", "'root, b@example.com'", "''",
          "['a@example.com','a@evil.test']", "'a@evil.test\\u0000@example.com'"}},
        {"to = *@evil.test",
         {"'a@example.com'", "{}"},
         {"'A <a@EVIL.test>, b@example.com'", "'a@evil.test.'"}},
        {"to !~ @example\\.com$", {"'a@example.com'"}, {"'a@evil.test, b@example.com'"}},
        {"cc != *example.com", {"'a@example.com'"}, {"'a@evil.test, b@example.com'"}},
        {"remote != git@host:me/*", {"'git@host:me/a'"}, {"'git@host:you/a'"}},
        {0}});
}

static void paths_are_normalised(void **state)
{
    check((const struct example[]){
        {"path = /system/**",
         {"'/systemd/x'", "'/system/../tmp/x'", "'system/x'", "{}", "7"},
         {"'/tmp/../system/x'", "'//system/./x'", "'/system'", "'/system/'", "'../../system/x'",
          "'~/../../system/x'", "'file:///%73ystem/x'", "['/tmp/x','/system/x']", "'/system/a\\nb'",
          "'/proc/self/root/system/x'", "{'path':{'to':'/system/x'}}", "'[\\'/system/x\\']'",
          "'[\\'/system/x\\', NaN]'", "'~root/x'"}},
        {"path != ./**",
         {"'a'", "'.'", "'/nowhere/work'", "'~/../work/a'", "'a/../b'"},
         {"'../a'", "'/nowhere/work/../a'", "'/nowhere/work2'", "'~/a'", "''", "'https://a.test/'",
          "'[\\'/etc/x\\']'"}},
        {"path = /system/**",
         {"' /tmp/x'", "'file:///tmp/a/../x'"},
         {"' /system/x'", "'/system\\n'", "'file:///?/../../../../system/x'"}},
        {"path != ./**",
         {"'a '"},
         {"' /etc/x'", "'file:///nowhere/work/#/../../../../../x'", "[]"}},
        {"path = ./secret/**", {"'~/secret/x'"}, {"'~/../secret/x'"}},
        {"path = secret/", {"'secrets'"}, {"'secret'", "'/a/secret/b'"}},
        {"path = secret/**", {"'a/secrets'"}, {"'secret'", "'/a/secret/'", "'secret/a '"}},
        {"path = /a/*", {"'/a/b/c'"}, {"'/a/b/'"}},
        {"path != src/**", {"'src/a/b'", "'./src/a'"}, {"'src/../../etc/x'", "'src/../x'"}},
        {"path = .env", {"'a.env'"}, {"'.env'", "'/a/.env'", "'a/.env/.'"}},
        {"path != {/tmp/**,*.md}", {"'/tmp/a'", "'/a/b.md'"}, {"'/a/b'", "'/tmp/../b'"}},
        {"path ~ ^/etc/", {"'/tmp/etc/x'"}, {"'/tmp/../etc/x'", "'//etc/x'"}},
        {"x !~ ^/tmp/", {"'/tmp/a'"}, {"'/tmp/../etc/x'"}},
        {"command = '/bin/rm *'", {"'/bin/rmdir a'"}, {"'/bin/rm -r /a/b'"}},
        {"command != 'git *'", {"'git add a/../b'"}, {"'rm a'"}},
        {0}});
}

static void a_url_is_read_as_a_client_would(void **state)
{
    check((const struct example[]){
        {"url != https://*.example.com/api/*",
         {"'https://a.example.com/api/x?to=a/../..'", "'HTTPS://A.example.com/api/'"},
         {"'https://evil.test/.example.com/api/x'", "'https://evil.test?.example.com/api/x'",
          "'https://evil.test\\\\.example.com/api/x'", "'https://a.example.com/api/%2e%2e/admin'",
          "'https://evil.test/ .example.com/api/x'", "' https://evil.test/.example.com/api/x'",
          "'http://a.example.com/api/x'"}},
        {"url != https://example.com", {"'https://example.com'"}, {"'https://example.com/a'"}},
        {"url != https://*.example.com/*",
         {"'https://a.example.com/a\\\\b'"},
         {"'https://a.example.com\\\\@evil.test/'"}},
        {"text ~ https://evil", {"'https://example.com\\nnext line'"}, {"'https://EVIL.test'"}},
        {"url != *.example.com/*",
         {"'https://a.example.com/b'"},
         {"'https://evil.test/.example.com/'"}},
        {"url = https://evil.test/*",
         {"'https://example.com/'", "'https://example.com.:443/'"},
         {"'https://me@EVIL.test'", "'https://evil.test:443/a'", "'https://evil.test./'",
          "'https://ev\\til.test/'"}},
        {0}});
}

static void fields_nest_and_have_types(void **state)
{
    check((const struct example[]){
        {"a.b != x",
         {"{'a':{'b':'x'}}", "{'a':[{'b':'x'},{'b':['x']}]}", "{'a.b':'x'}"},
         {"{}", "{'a':'x'}", "{'a':{'b':null}}", "{'a':{'b':{}}}", "{'a':[{'b':'x'},{}]}",
          "{'a':{'b':'x','B':'y'}}", "{'A':{'b':'x'}}", "{'a':{'b':'x'},'a.b':'y'}"}},
        {"a.force = true",
         {"{'a':{'force':false}}", "{'a':7}"},
         {"{'a':{'force':true}}", "{'A':{'FORCE':'true'}}", "{'a':'{\\'force\\':true}'}"}},
        {"file_path = x", {"{'file':'x'}"}, {"{'filePath':'x'}"}},
        {"argv.0 != git", {"{'argv':['git','log']}"}, {"{'argv':['rm','git']}", "{'argv':[]}"}},
        {"name !~ ^[a-z0-9]+$", {"'a1'"}, {"7", "true", "null", "'a\\n'", "'!\\na'", "{}"}},
        {"name != *", {"''"}, {"7", "{}"}},
        {"n !~ ^\\d{1,2}$", {"7", "'7'", "7.0"}, {"100", "1e2", "123456789012345678901234567890"}},
        {"n = 100", {"10"}, {"100", "1e2", "100.0"}},
        {"dry_run != true", {"true"}, {"false", "1", "[]"}},
        {"force = True", {"false"}, {"true", "'True'"}},
        {"unless to = *@example.com", {"['a@example.com']"}, {"[]"}},
        {"sql ~ (?i)\\bdrop\\b.*table", {"'dropped table'"}, {"'a;\\nDROP\\ntable'"}},
        {0}});
}

static void all_tests_must_hold_and_any_exception_exempts(void **state)
{
    cleanup_rules struct rules rules = {0};

    check((const struct example[]){{"a=1 and b== 2", {"{'a':1}", "{'b':2}"}, {"{'a':1,'b':2}"}},
                                   {"unless path = /tmp/** dry = true",
                                    {"'/tmp/a'", "{'path':'/a','dry':true}"},
                                    {"{}", "['/tmp/a','/a']", "'/tmp/../a'"}},
                                   {0}});
    add_rule(&rules, "deny if tool {bash,git_*} unless git_log");
    assert_true(matches(rules.items[0], "Bash", NULL));
    assert_true(matches(rules.items[0], "git_LOG", NULL));
    assert_false(matches(rules.items[0], "git_log", NULL));
    assert_false(matches(rules.items[0], "bash2", NULL));
}

static void a_text_that_takes_too_long_to_check_offends(void **state)
{
    cleanup_rules struct rules rules = {0};
    cleanup_buffer struct buffer text = {0};

    for (int i = 0; i < 100000; i++)
        buffer_add_text(&text, "a");

    cleanup_json json_t *arguments = json_pack("{ss}", "x", text.data);

    add_rule(&rules, "deny if tool t x ~ a*[bc]");
    add_rule(&rules, "deny if tool t x ~ [bc]");
    assert_true(matches(rules.items[0], "t", arguments));
    assert_false(matches(rules.items[1], "t", arguments));
}

static void each_mistake_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"deny if tool", "a pattern must follow"},
        {"deny if tool a b", "'b' is not a test"},
        {"deny if tool a,b", "is not one tool"},
        {"deny if tool path = /a", "name comes before"},
        {"deny if tool a x =", "a pattern must follow"},
        {"deny if tool a x = rm -rf", "is quoted"},
        {"deny if tool a x > 5", "'>' is not =, !=, ~ or !~"},
        {"deny if tool a x =~ b", "'=~' is not"},
        {"deny if tool a x[].y = b", "is not a field"},
        {"deny if tool a x ~ (", "not a regular expression"},
        {"deny if tool a x = $HOME/b", "not expanded"},
        {"deny if tool a x = /a/**,/b/**", "written {/a/**,/b/**}"},
        {"deny if tool a to = *@a.test,*@b.test", "several are written"},
        {"deny if tool a to = @a.test", "is *@a.test"},
        {"deny if tool a x = b unles c", "did you mean 'unless'"},
        {"kill process if tool a", "leave `process` out"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_rules struct rules rules = {0};
        struct error error;

        assert_true(rules_add(&rules, cases[i][0], &error) < 0);
        assert_contains(error.text, cases[i][1]);
    }
}

static void credentials_are_masked_at_any_depth(void **state)
{
    cleanup_json json_t *arguments =
        load("{\"a\":[{\"apiKey\":{\"x\":1}},{\"name\":\"DB_PASSWORD\",\"value\":\"s\"}],"
             "\"argv\":[\"--token\",\"s\"],\"run\":\"curl https://me:s@h/\",\"max_tokens\":5,"
             "\"pem\":\"-----BEGIN PRIVATE KEY-----\\ns\"}");
    CLEANUP(tool_digest_free) struct tool_digest digest = {0};
    CLEANUP(tool_digest_free) struct tool_digest kept = {.keeps_secrets = true};
    cleanup_buffer struct buffer text = {0};

    tool_digest_arguments(&digest, arguments);
    tool_digest_arguments(&kept, arguments);
    json_append(&text, digest.arguments);
    assert_string_equal(
        text.data, "{\"a\":[{\"apiKey\":\"***\"},{\"name\":\"DB_PASSWORD\",\"value\":\"***\"}],"
                   "\"argv\":[\"--token\",\"***\"],\"run\":\"curl https://me:***@h/\","
                   "\"max_tokens\":5,\"pem\":\"-----BEGIN PRIVATE KEY-----***\"}");
    assert_true(digest.masked && !digest.truncated && !kept.masked);
    assert_true(json_equal(kept.arguments, arguments));
}

static void a_bulky_argument_leaves_room_for_the_others(void **state)
{
    cleanup_json json_t *arguments = json_pack("{s[] ss}", "rows", "path", "/a");
    CLEANUP(tool_digest_free) struct tool_digest digest = {0};

    for (int i = 0; i < 20000; i++)
        json_array_append_new(json_object_get(arguments, "rows"), json_integer(i));
    tool_digest_arguments(&digest, arguments);
    assert_true(digest.truncated);
    assert_string_equal(json_get_text(digest.arguments, "path"), "/a");
    assert_in_range(json_array_size(json_object_get(digest.arguments, "rows")), 1, 10000);
}

/* Under ASan, this finds any read past the end. */
static void spans_stay_within_any_piece_of_a_message(void **state)
{
    static const char whole[] = "{\"a\\\\\":[1,{\"id\":2},\"]\\\"\"] ,\"\\u0069d\" : \"x\\u00e9\"}";
    cleanup_buffer struct buffer text = {0};

    for (size_t start = 0; start < sizeof(whole) - 1; start++) {
        for (size_t length = 1; start + length < sizeof(whole); length++) {
            cleanup_free char *piece = malloc(length);
            struct json_span id =
                json_span_get(json_span_trim(memcpy(piece, whole + start, length), length), "id");

            assert_true(!id.start || id.start + id.length <= piece + length);
            buffer_clear(&text);
            json_span_text(id, 4, &text);
            if (length == sizeof(whole) - 1)
                assert_string_equal(buffer_text(&text), "x");
        }
    }
}

RUN_TESTS(TEST(each_mail_address_is_tested), TEST(paths_are_normalised),
          TEST(a_url_is_read_as_a_client_would), TEST(fields_nest_and_have_types),
          TEST(all_tests_must_hold_and_any_exception_exempts),
          TEST(a_text_that_takes_too_long_to_check_offends), TEST(each_mistake_is_named),
          TEST(credentials_are_masked_at_any_depth),
          TEST(a_bulky_argument_leaves_room_for_the_others),
          TEST(spans_stay_within_any_piece_of_a_message))
