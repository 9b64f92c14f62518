/* What --allow-net opens. No test here sends anything. */
#include "unit.h"

#include "policy/reach.h"

static struct host host_of(const char *text)
{
    struct host host;

    if (host_parse(text, strlen(text), &host) < 0)
        fail_msg("'%s' is not a host", text);
    return host;
}

static void a_host_has_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"_dmarc.a-b.c0", "_dmarc.a-b.c0"},
        {"1e100.net", "1e100.net"},
        {"127.1", "127.0.0.1"},
        {"2130706433", "127.0.0.1"},
        {"0x7F000001", "127.0.0.1"},
        {"0177.0.0.01", "127.0.0.1"},
        {"127.0.0.1.", "127.0.0.1"},
        {"0", "0.0.0.0"},
        {"[::FFFF:7f00:1]", "127.0.0.1"},
        {"[0:0:0:0:0:0:0:1]", "::1"},
        {"2001:DB8::1", "2001:db8::1"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct host host = host_of(cases[i][0]);

        assert_string_equal(host.text, cases[i][1]);
    }
}

static void what_is_no_host_is_refused(void **state)
{
    static const char *const cases[] = {
        "",     ".",     "a..b",      "a.b..",     ".a",           "a b",        "a/b",
        "a@b",  "a%2eb", "1.2.3.256", "1.2.3.4.5", "a.1",          "[1.2.3.4]",  "[a.b]",
        "[::1", "[]",    "a\n",       "\xc3\xa9",  "[fe80::1%lo]", "127.0.0.1 a"};
    char long_name[300];
    struct host host;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (host_parse(cases[i], strlen(cases[i]), &host) == 0)
            fail_msg("'%s' was taken for a host", cases[i]);
    assert_int_equal(host_parse("a\0.b", 4, &host), -EINVAL);
    memset(long_name, 'a', sizeof(long_name));
    assert_int_equal(host_parse(long_name, 63, &host), 0);
    assert_int_equal(host_parse(long_name, 64, &host), -EINVAL);
    for (size_t i = 1; i < sizeof(long_name); i += 2)
        long_name[i] = '.';
    assert_int_equal(host_parse(long_name, 253, &host), 0);
    assert_int_equal(host_parse(long_name, 255, &host), -EINVAL);
}

static void only_the_internet_is_public(void **state)
{
    static const char *const cases[][2] = {
        {"0.0.0.0", "unspecified"},
        {"0.1.2.3", "unspecified"},
        {"::", "unspecified"},
        {"9.255.255.255"},
        {"10.0.0.0", "private"},
        {"10.255.255.255", "private"},
        {"11.0.0.0"},
        {"100.63.255.255"},
        {"100.64.0.0", "carrier"},
        {"100.127.255.255", "carrier"},
        {"100.128.0.0"},
        {"127.8.9.10", "loopback"},
        {"::1", "loopback"},
        {"169.254.169.254", "link-local"},
        {"fe80::1", "link-local"},
        {"febf::1", "link-local"},
        {"168.63.129.16", "cloud"},
        {"172.15.255.255"},
        {"172.16.0.0", "private"},
        {"172.31.255.255", "private"},
        {"172.32.0.0"},
        {"192.168.1.1", "private"},
        {"192.0.0.170", "reserved"},
        {"198.19.0.1", "reserved"},
        {"223.255.255.255"},
        {"224.0.0.1", "multicast"},
        {"ff02::1", "multicast"},
        {"255.255.255.255", "reserved"},
        {"fc00::1", "private"},
        {"fd00:ec2::254", "private"},
        {"fec0::1", "reserved"},
        {"::ffff:10.0.0.1", "private"},
        {"::ffff:203.0.113.1"},
        {"::10.0.0.1", "reserved"},
        {"::ffff:0:10.0.0.1", "reserved"},
        {"64:ff9b::10.0.0.1", "private"},
        {"64:ff9b::127.0.0.1", "loopback"},
        {"64:ff9b::203.0.113.1"},
        {"64:ff9b:1::203.0.113.1", "reserved"},
        {"2002:a9fe:a9fe::1", "link-local"},
        {"2002:cb00:7101::1"},
        {"2001:0:1:2::3", "tunnel"},
        {"2001:db8::1"},
        {"4000::1", "reserved"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct host host = host_of(cases[i][0]);
        const char *scope = address_scope(&host.address);

        if (cases[i][1] ? !scope || !strstr(scope, cases[i][1]) : scope != NULL)
            fail_msg("%s is %s", cases[i][0], scope ? scope : "public");
    }
}

#define PUBLIC "203.0.113.7"

static const struct question {
    const char *openings[2];
    const char *host;
    const char *address; /* NULL if the host is one */
    uint16_t port;
    bool permitted;
    bool own;
} questions[] = {
    {{"example.com"}, "example.com", PUBLIC, 22, true},
    {{"EXAMPLE.com.:443"}, "Example.Com.", PUBLIC, 443, true},
    {{"example.com:443"}, "example.com", PUBLIC, 80, false},
    {{"example.com:80-89"}, "example.com", PUBLIC, 89, true},
    {{"example.com:80-89"}, "example.com", PUBLIC, 90, false},
    {{"example.com"}, "www.example.com", PUBLIC, 80, false},
    {{"example.com"}, "example.com.evil.test", PUBLIC, 80, false},
    {{"example.com"}, PUBLIC, NULL, 80, false},
    {{"*.example.com"}, "a.b.example.com", PUBLIC, 80, true},
    {{"*.example.com"}, "example.com", PUBLIC, 80, false},
    {{"*.example.com"}, "badexample.com", PUBLIC, 80, false},
    {{PUBLIC}, "example.com", PUBLIC, 80, false},
    {{"example.com"}, "example.com", "10.0.0.5", 80, false},
    {{"example.com"}, "example.com", "::ffff:127.0.0.1", 80, false},
    {{"example.com"}, "example.com", "64:ff9b::a00:5", 80, false},
    {{"example.com"}, "example.com", PUBLIC, 80, false, .own = true},
    {{"example.com", PUBLIC}, "example.com", PUBLIC, 80, true, .own = true},
    {{"example.com", "10.0.0.0/8"}, "example.com", "10.0.0.5", 80, true},
    {{"example.com", "10.0.0.0/8:443"}, "example.com", "10.0.0.5", 80, false},
    {{"example.com", "localhost:80"}, "example.com", "::1", 80, true},
    {{"203.0.113.0/29"}, PUBLIC, NULL, 80, true},
    {{"203.0.113.0/30"}, PUBLIC, NULL, 80, false},
    {{"203.0.113.1/24:80"}, "0xcb007107", NULL, 80, true},
    {{"[::ffff:203.0.113.7]:80"}, PUBLIC, NULL, 80, true},
    {{"2001:db8::/32"}, "[2001:db8::1]", NULL, 80, true},
    {{"2001:db8::/32:80"}, "[2001:db8::1]", NULL, 80, true},
    {{"[2001:db8::/32]:80"}, "[2001:db8::1]", NULL, 80, true},
    {{"[2001:db8::1]:80"}, "[2001:db8::1]", NULL, 81, false},
    {{"localhost:80"}, "localhost", "::1", 80, true},
    {{"localhost:80"}, "127.1", NULL, 80, true},
    {{"localhost:80"}, "127.0.0.2", NULL, 80, false},
    {{"127.0.0.1:80"}, "localhost", "127.0.0.1", 80, true},
    {{"127.0.0.1:80"}, "localhost", "::1", 80, false},
    {{"*"}, "example.com", PUBLIC, 80, true},
    {{"*:80"}, PUBLIC, NULL, 80, true},
    {{"*:80"}, PUBLIC, NULL, 81, false},
    {{"*"}, PUBLIC, NULL, 80, false, .own = true},
    {{"*"}, "localhost", "127.0.0.1", 80, false},
    {{"*"}, "169.254.169.254", NULL, 80, false},
    {{"0.0.0.0/0"}, PUBLIC, NULL, 80, true},
    {{"0.0.0.0/0"}, "169.254.169.254", NULL, 80, false},
    {{"0.0.0.0/0"}, "[2001:db8::1]", NULL, 80, false},
    {{"::/0"}, PUBLIC, NULL, 80, false},
    {{"::/0"}, "[::1]", NULL, 80, false},
};

static void a_destination_needs_an_opening(void **state)
{
    for (const struct question *q = questions; q < questions + ARRAY_SIZE(questions); q++) {
        cleanup_reach struct reach reach = {0};
        struct host host = host_of(q->host), to = host_of(q->address ? q->address : q->host);
        struct error error;

        for (size_t i = 0; i < ARRAY_SIZE(q->openings) && q->openings[i]; i++)
            if (reach_add(&reach, q->openings[i], &error) < 0)
                fail_msg("%s", error.text);
        if (reach_permits(&reach, &host, &to.address, q->port, q->own) != q->permitted)
            fail_msg("with %s, %s at %s is judged wrongly", q->openings[0], q->host, to.text);
    }
}

static void a_bad_opening_is_explained(void **state)
{
    static const char *const cases[][2] = {
        {"https://example.com", "is a URL"},
        {"example.com/path", "has a path"},
        {"a.com,b.com", "repeat the option"},
        {"a.com b.com", "repeat the option"},
        {"example.com:0", "port"},
        {"example.com:65536", "port"},
        {"example.com:", "port"},
        {"example.com:https", "port"},
        {"example.com:90-80", "port"},
        {"*example.com", "has a *"},
        {"a.*.com", "has a *"},
        {"192.168.*", "has a *"},
        {"*.1", "has a *"},
        {".example.com", "write '*.example.com'"},
        {"b\xc3\xbc.de", "xn--"},
        {"127.1", "ambiguous"},
        {"010.0.0.1", "ambiguous"},
        {"8080", "ambiguous"},
        {"10/8", "ambiguous"},
        {"10.0.0.0/33", "0 to 32"},
        {"::/129", "0 to 128"},
        {"10.0.0.0/", "prefix"},
        {"0.0.0.0:80", "localhost:PORT"},
        {":80", "such as"},
        {"1.2.3.256", "such as"},
        {"fe80::1%eth0", "such as"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_reach struct reach reach = {0};
        struct error error = {""};

        assert_int_equal(reach_add(&reach, cases[i][0], &error), -EINVAL);
        assert_contains(error.text, cases[i][0]);
        assert_contains(error.text, cases[i][1]);
    }
}

RUN_TESTS(TEST(a_host_has_one_spelling), TEST(what_is_no_host_is_refused),
          TEST(only_the_internet_is_public), TEST(a_destination_needs_an_opening),
          TEST(a_bad_opening_is_explained))
