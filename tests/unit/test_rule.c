#include "rules.h"

#include "policy/rule_index.h"
#include "util/clock.h"

/* Also checks that the index never hides a rule that matches. */
static bool matches(const char *text, struct event event)
{
    cleanup_rules struct rules rules = {0};
    CLEANUP(rule_index_free) struct rule_index index = {0};
    struct candidates found = {0};

    add_rule(&rules, text);
    assert_int_equal(rule_index_add(&index, rules.items[0]), 0);
    rule_index_find(&index, &event, &found);
    free(found.positions);

    bool matched = rule_matches(rules.items[0], &event);

    assert_true(!matched || found.count == 1);
    return matched;
}

static void a_rule_reads_the_same_however_it_is_spaced(void **state)
{
    cleanup_rules struct rules rules = {0};

    add_rule(&rules, "throttle to 10% process if cpu > 150% for 1m30s");
    add_rule(&rules, "  Throttle PROCESS to 10 % if\tCPU>150%  for 90 s");
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(rules.items[i]->action, ACTION_THROTTLE);
        assert_true(rules.items[i]->per_process);
        assert_int_equal(rules.items[i]->throttle_rate, PERCENT_FULL / 10);
        assert_int_equal(rules.items[i]->threshold, PERCENT_FULL * 3 / 2);
        assert_int_equal(rules.items[i]->for_usec, 90 * USEC_PER_SEC);
    }
}

static void each_mistake_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"", "an action is missing"},
        {"kil if rss > 1G", "did you mean 'kill'"},
        {"kill proces if rss > 1G", "did you mean 'process'"},
        {"kill if memroy > 1G", "did you mean 'memory'"},
        {"kill if rss < 1G", "'>' must follow"},
        {"kill if rss >= 1G", "'>' must follow"},
        {"kill if rss > 1G over 2/1s", "takes `for`"},
        {"kill if cpu > 80", "'80' is not a percentage"},
        {"kill if", "is missing"},
        {"kill if open", "a pattern must follow"},
        {"kill if open 'a b", "not closed"},
        {"kill if open {a,b", "not closed"},
        {"kill if open x for 3s", "goes with a metric"},
        {"kill if open x over 3", "not a rate"},
        {"kill if open x over 0/1s", "a count from 1"},
        {"deny if exec git push unles stash", "did you mean 'unless'"},
        {"deny if exec curl ovr 10/1m", "did you mean 'over'"},
        {"deny if exec \u201Cgit\u201D", "curly quote"},
        {"deny if exec 'git push'", "not one program"},
        {"deny if exec rm, curl", "{rm,curl}"},
        {"kill if open $HOME/.ssh/**", "home is ~"},
        {"deny if open /etc/**", "--hide"},
        {"deny if cpu > 5%", "not a metric"},
        {"deny if connect example.com", "no host names"},
        {"deny if connect *:70000", "has a port"},
        {"deny if connect 10.0.0.0/33", "not an address"},
        {"deny if connect /run/x.sock", "Unix socket"},
        {"kill process if pressure > 5%", "whole job"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_rules struct rules rules = {0};
        struct error error;

        if (rules_add(&rules, cases[i][0], &error) == 0)
            fail_msg("'%s' was accepted", cases[i][0]);
        assert_contains(error.text, cases[i][1]);
        assert_contains(error.text, "a valid rule");
    }
}

static void exec_words_match_arguments_in_any_order(void **state)
{
    const char *rule = "deny if exec git push {-f,--force*,+*} unless --dry-run";

    assert_true(matches(rule, EXEC("/usr/bin/git\0-C\0.\0--force-with-lease\0push")));
    assert_true(matches(rule, EXEC("/usr/bin/git\0push\0origin\0+refs/heads/main")));
    assert_false(matches(rule, EXEC("/usr/bin/git\0push")));
    assert_false(matches(rule, EXEC("/usr/bin/git\0push\0-f\0--dry-run")));
    assert_false(matches(rule, EXEC("/usr/bin/gitk\0push\0-f")));
    assert_false(matches("deny if exec git git", EXEC("git")));
    assert_true(matches("deny if exec sh -c '*rm -rf*'", EXEC("/bin/sh\0-c\0cd /; rm -rf x")));
    assert_true(matches("deny if exec echo 'over'", EXEC("/bin/echo\0over")));
    assert_true(matches("deny if exec rm ~/*", EXEC("/bin/rm\0/nowhere/home/a/b")));
}

static void a_program_is_known_by_each_of_its_names(void **state)
{
    struct event linked = EXEC("/tmp/harmless");

    linked.exec.exe = "/nowhere/bin/node";
    linked.exec.script = "/nowhere/lib/deploy.js";
    assert_true(matches("deny if exec harmless", linked));
    assert_true(matches("deny if exec node", linked));
    assert_true(matches("deny if exec /nowhere/lib/*.js", linked));
    assert_false(matches("deny if exec /nowhere/*.js", linked));
    assert_true(matches("deny if exec curl", EXEC("/lib64/ld-linux-x86-64.so.2\0/usr/bin/curl")));
    assert_false(matches("deny if exec curl", EXEC("/usr/bin/ld.bfd\0/usr/bin/curl")));
}

static void paths_are_anchored_where_the_job_runs(void **state)
{
    struct event missing = OPEN("/nowhere/home/.ssh/id");

    assert_true(matches("kill if open ~/.ssh/**", missing));
    assert_true(matches("kill if open ~/.ssh/", missing));
    assert_true(matches("kill if open .env *.pem", OPEN("/a/b/key.pem")));
    assert_true(matches("kill if open ./x", OPEN("/nowhere/work/x")));
    assert_false(matches("kill if open ./x", OPEN("/nowhere/work/a/x")));
    assert_false(matches("kill if open ** unless /nowhere/**", missing));
    assert_false(matches("kill if write **", missing));
    missing.error = ENOENT;
    assert_false(matches("kill if open ~/.ssh/**", missing));
    missing.error = EACCES;
    assert_true(matches("kill if open ~/.ssh/**", missing));
}

static void addresses_match_by_network_and_port(void **state)
{
    assert_true(matches("deny if connect *:22", CONNECT("2001:db8::1", 22)));
    assert_true(matches("deny if connect 10.0.0.0/9", CONNECT("10.127.0.1", 1)));
    assert_false(matches("deny if connect 10.0.0.0/9", CONNECT("10.128.0.1", 1)));
    assert_true(
        matches("deny if connect 169.254.169.254:80", CONNECT("::ffff:169.254.169.254", 80)));
    assert_true(matches("deny if connect 192.168.*:{80,443}", CONNECT("192.168.3.4", 443)));
    assert_true(
        matches("deny if connect [2001:db8::/32]:1000-2000", CONNECT("2001:db8:f::9", 2000)));
    assert_false(matches("deny if connect 2001:db8::/32:1000-2000", CONNECT("2001:db8::9", 2001)));
    assert_false(matches("deny if connect 0.0.0.0/0", CONNECT("2001:db8::9", 1)));
    assert_true(matches("deny if connect localhost:80", CONNECT("0.0.0.0", 80)));
    assert_true(matches("deny if connect 0.0.0.0:80", CONNECT("0.0.0.0", 80)));
    assert_true(matches("deny if connect ::1", CONNECT("::", 80)));
    assert_false(matches("deny if connect * unless localhost", CONNECT("127.0.0.53", 53)));
    assert_false(matches("warn if connect *", CONNECT("/nowhere/x.sock", -1)));
    assert_true(matches("warn if connect /nowhere/*.sock", CONNECT("/nowhere/x.sock", -1)));
}

/* The cost of an event is that of the rules which the index leaves to be tried. */
static void an_event_is_tried_against_one_of_a_thousand_rules(void **state)
{
    const struct {
        const char *before, *after;
        struct event event;
    } kinds[] = {
        {"warn if open /nowhere/d", "/**", OPEN("/nowhere/d100/a/b")},
        {"warn if exec tool", " --force", EXEC("/bin/tool100\0x")},
        {"warn if connect *:", "", CONNECT("192.0.2.1", 100)},
        {"warn if connect 192.0.2.1:", "", CONNECT("192.0.2.1", 100)},
        {"warn if connect 2001:db8:", "::/48", CONNECT("2001:db8:100::1", 1)},
    };

    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
        cleanup_rules struct rules rules = {0};
        CLEANUP(rule_index_free) struct rule_index index = {0};
        struct candidates found = {0};
        char text[64];

        for (size_t i = 0; i < 1000; i++) {
            text_format(text, sizeof(text), "%s%zu%s", kinds[kind].before, i, kinds[kind].after);
            add_rule(&rules, text);
            assert_int_equal(rule_index_add(&index, rules.items[i]), 0);
        }
        rule_index_find(&index, &kinds[kind].event, &found);
        assert_int_equal(found.count, 1);
        assert_int_equal(found.positions[0], 100);
        free(found.positions);
    }
}

RUN_TESTS(TEST(a_rule_reads_the_same_however_it_is_spaced), TEST(each_mistake_is_named),
          TEST(exec_words_match_arguments_in_any_order),
          TEST(a_program_is_known_by_each_of_its_names),
          TEST(paths_are_anchored_where_the_job_runs), TEST(addresses_match_by_network_and_port),
          TEST(an_event_is_tried_against_one_of_a_thousand_rules))
