#include "unit.h"

#include "record/mask.h"

/* Words are parted by a bar. What is in brackets must be masked, and nothing else. */
static void check(const char *line, bool as_words)
{
    cleanup_buffer struct buffer given = {0};
    cleanup_buffer struct buffer expected = {0};
    cleanup_buffer struct buffer masked = {0};

    for (const char *c = line; *c;) {
        const char *open = *c == '[' ? strchr(c, ']') : NULL;
        const char *plain = as_words && *c == '|' ? "" : c;

        buffer_add(&given, open ? c + 1 : plain, open ? (size_t)(open - c - 1) : 1);
        buffer_add(&expected, open ? MASK : plain, open ? strlen(MASK) : 1);
        c = open ? open + 1 : c + 1;
    }
    if (as_words) {
        assert_int_equal(mask_arguments(buffer_text(&given), given.length, false, &masked),
                         strchr(line, '[') != NULL);
        buffer_truncate(&masked, masked.length - 1);
    } else {
        mask_text(buffer_text(&given), &masked);
    }
    if (masked.length != expected.length ||
        memcmp(buffer_text(&masked), buffer_text(&expected), masked.length) != 0)
        fail_msg("%s gave %s...", line, buffer_text(&masked));
}

static void credentials_in_arguments_are_masked(void **state)
{
    static const char *const lines[] = {
        "x|--password=[a b;c]|next",
        "x|--db-password|[$ecret]|next",
        "x|--apiKey=[k]|-Dspring.datasource.password=[p]",
        "env|AWS_SECRET_ACCESS_KEY=[a/b+c]|MYSQL_PWD=[p]|STRIPE_KEY=[k]|DB_PASS=[p]|make",
        "curl|-H|Authorization: Bearer [a.b-c]|-H|x-api-key: [k]|-H|Cookie: [a=1; b=2]",
        "curl|-HAuthorization: Basic [dTpw]|--header=Authorization: token [t]",
        "curl|-u|me:[p]|-ume:[p]|--user=me:[p]|--oauth2-bearer|[t]",
        "curl|https://h/?a=1&access_token=[t]&b=2|-d|{\"user\":\"me\",\"password\": \"[p q]\"}",
        "git|clone|https://me:[p@ss]@h:8080/a@b|redis://:[p]@h",
        "x|s3://id:[a/b]@bucket/c@d|-H|X-Auth-Token:[t]|password: [p]",
        "python3|-c|password = \"[a b]\"; go()",
        "git|clone|https://ghp_[0123456789abcdefABCDEF]@h/r",
        "x|sk-[proj-0123456789abcdefAB]|eyJ[hbGciOiJIUzI1NiJ9.e30.c2ln]",
        "/usr/bin/mysql|-uroot|-p[p]|db",
        "sshpass|-p|[p]|ssh|-p|22|h",
        "docker|login|-u|me|-p|[p]",
        "curl|-fsSLu|me:[p]|-H|apikey: [k]|--header|PRIVATE-TOKEN:[t]|-H|cookie: [a=1]",
        "sh|-c|curl -su me:[p] -H 'apikey: [k]' --header=\"Token: [t]\" h",
        "sh|-c|x --password \\\n  [p] --token\t[t] --secret=$'[s]'",
        "x|Server=s;Uid=me;Pwd=[p];Port=1|-passin|pass:[p]",
        "git|https://[0123456789abcdef0123456789abcdef01234567]@h/r",
        "git|https://[0123456789abcdef0123456789abcdef01234567:x-oauth-basic]@h/r",
        "sh|-c|TOKEN=[t] make; x --password '[a b]' --token=\"[c d]\" && rm x",
        "sh|-c|curl -u me:[p] -H 'Authorization: Bearer [t]' h; mysql -p[p] db",
        "sh|-c|curl -d \"{\\\"token\\\":\\\"[t]\\\"}\" h",
    };

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        check(lines[i], true);
}

static void what_only_looks_like_a_credential_is_kept(void **state)
{
    static const char *const lines[] = {
        "x|--password-file=/a|--max-tokens|9|--password-stdin|a|--password|--next",
        "psql|--no-password|db|--bypass=1|--author=me|PWD=/a|monkey=1|--key=a.pem",
        "mkdir|-p|a|docker|run|-u|1000:1000|-p|80:80",
        "mysql|-p|db",
        "curl|-H|Accept: a/b|-sS|h:80|https://0123456789abcdef0123456789abcdef:80/a",
        "git|commit|-m|auth: mend the bearer of tokens|-m|token: drop it",
        "x|test_auth::test_token|vault-token:latest|token==1",
        "git|clone|ssh://git@h:22/r|https://h:8080/a@b|git@h:r",
        "pip|install|sk-learn-is-a-long-package-name|hf_transfer",
        "sh|-c|TOKEN=$(cat ~/.token) x --password \"$P\"; grep token a",
        "grep|password|/etc/login.defs||token=",
    };

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        check(lines[i], true);
}

static void reasons_are_masked_even_where_they_are_cut(void **state)
{
    check("it tried to run /x '--password=[a '\\''b]' --token [t] c.", false);
    check("it tried to run /x https://me:[half]....", false);
    check("it tried to open /a/https:/me:[p]@h/x.", false);
    check("it ran sh -c 'x --password \\\\n  [p] --token\\t[t] y'.", false);
    check("it tried to run /x ghp_[0123]....", false);
    check("it tried to run /x 'Authorization: Bearer [half....]", false);
    check("it ran /x --password '[$ecret]' sh -c 'x --token '\\''[a b]'\\'' y'.", false);
    check("it ran sh -c 'true\\ncurl -u me:[p] h'.", false);
    check("cannot run '/etc/passwd': Permission denied", false);
    check("cannot run 'get-token': command not found", false);
    check("cannot run 'TOKEN=[t]': command not found", false);
    check("it ran x {'db/password': [Permission]", false);
    check("deny if exec x --password=* --token=***", false);
    check("", false);
}

static void the_last_word_is_masked_where_the_trace_cut_it(void **state)
{
    static const char words[] = "x\0http://h:80\0https://me:hal";
    static const char expected[] = "x\0http://h:80\0https://me:" MASK;
    cleanup_buffer struct buffer masked = {0};

    assert_true(mask_arguments(words, sizeof(words), true, &masked));
    assert_int_equal(masked.length, sizeof(expected));
    assert_memory_equal(masked.data, expected, sizeof(expected));
}

RUN_TESTS(TEST(the_last_word_is_masked_where_the_trace_cut_it),
          TEST(credentials_in_arguments_are_masked),
          TEST(what_only_looks_like_a_credential_is_kept),
          TEST(reasons_are_masked_even_where_they_are_cut))
