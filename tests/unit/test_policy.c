#include "unit.h"

#include "policy/policy_file.h"

/* What the file says, as "key=value;" for each setting, or else the error. */
static void assert_reads(const char *bytes, size_t length, const char *expected)
{
    cleanup_settings struct settings settings = {0};
    cleanup_buffer struct buffer read = {0};
    struct error error;

    if (policy_parse(bytes, length, "p", &settings, &error) < 0)
        buffer_add_text(&read, error.text);
    for (size_t i = 0, failed = read.length; !failed && i < settings.count; i++)
        buffer_printf(&read, "%s=%s;", settings.items[i].option->name,
                      settings.items[i].value ? settings.items[i].value : "");
    assert_string_equal(buffer_text(&read), expected);
}

#define READS(literal, expected) assert_reads(literal, sizeof(literal) - 1, expected)

static void a_file_as_people_save_it_reads_like_a_clean_one(void **state)
{
    const char *clean = "cpu-time=1m;quiet=;";

    READS("cpu-time = 1m\nquiet\n", clean);
    READS("\xEF\xBB\xBF[ JOB ] # all\r\n\tCPU_Time=1m  \r\n; note\r\n  --quiet", clean);
    READS("cpu-time\xC2\xA0=\xC2\xA0\"1m\" ; why\rquiet\r", clean);
    READS("\xFF\xFEp\0i\0d\0s\0=\0009\0\r\0\n\0", "pids=9;");
    READS("\xFE\xFF\0p\0i\0d\0s\0=\0009", "pids=9;");
    READS("", "");
}

static void a_comment_needs_a_space_before_it_and_no_quote_around_it(void **state)
{
    READS("env = A=b#c", "env=A=b#c;");
    READS("name = it's mine # a note", "name=it's mine;");
    READS("rule = deny if exec sh '* # *' # a note", "rule=deny if exec sh '* # *';");
}

static void a_mistake_is_given_its_line_and_the_nearest_word(void **state)
{
    READS("\r\n\r\nmemroy = 1G", "p:3: there is no key 'memroy'; did you mean 'memory'?");
    READS("[mach]", "p:1: there is no section [mach]; did you mean [match]?");
    READS("exe = node", "p:1: 'exe' belongs under [match]");
    READS("[match]\nmemory = 1G", "p:2: 'memory' belongs under [job]");
    READS("memory", "p:1: memory needs a value, as in memory = SIZE");
    READS("pids = 1\n\0memory = 1G", "p is not text; save it as UTF-8");
}

RUN_TESTS(TEST(a_file_as_people_save_it_reads_like_a_clean_one),
          TEST(a_comment_needs_a_space_before_it_and_no_quote_around_it),
          TEST(a_mistake_is_given_its_line_and_the_nearest_word))
