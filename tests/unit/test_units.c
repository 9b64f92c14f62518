#include "unit.h"

#include "util/clock.h"
#include "util/units.h"

typedef int (*parser)(const char *text, uint64_t *value, struct error *error);

static uint64_t parsed(parser parse, const char *text)
{
    struct error error;
    uint64_t value = 0;

    if (parse(text, &value, &error) < 0)
        fail_msg("%s", error.text);
    return value;
}

static void assert_refused(parser parse, const char *const *texts, const char *form)
{
    for (; *texts; texts++) {
        struct error error;
        uint64_t value;

        if (parse(*texts, &value, &error) == 0)
            fail_msg("'%s' was accepted", *texts);
        assert_contains(error.text, *texts);
        assert_contains(error.text, form);
    }
}

static void sizes_are_powers_of_1024_however_spelled(void **state)
{
    assert_int_equal(parsed(size_parse, "512M"), 512 * MIB);
    assert_int_equal(parsed(size_parse, "1.5G"), 1536 * MIB);
    assert_int_equal(parsed(size_parse, "256mb"), 256 * MIB);
    assert_int_equal(parsed(size_parse, " 2 GiB "), 2 * GIB);
    assert_int_equal(parsed(size_parse, "4097"), 4097);
    assert_refused(
        size_parse,
        (const char *[]){"", "M", "-1M", "1e3", "1,5G", "5MM", "1M2", "9999999999T", NULL}, "512M");
}

static void durations_add_up_and_a_lone_number_is_seconds(void **state)
{
    assert_int_equal(parsed(duration_parse, "250ms"), 250000);
    assert_int_equal(parsed(duration_parse, "1h30m"), 5400 * USEC_PER_SEC);
    assert_int_equal(parsed(duration_parse, "0.1"), 100000);
    assert_int_equal(parsed(duration_parse, "2 Minutes"), 120 * USEC_PER_SEC);
    assert_refused(duration_parse, (const char *[]){"", "s", "1h30", "-3s", "5x", NULL}, "30s");
}

static void a_percentage_needs_its_sign(void **state)
{
    assert_int_equal(parsed(percent_parse, "50%"), PERCENT_FULL / 2);
    assert_int_equal(parsed(percent_parse, "0.5 %"), 50);
    assert_refused(percent_parse, (const char *[]){"2", "%", "5%%", NULL}, "50%");
    assert_refused(count_parse, (const char *[]){"1.5", "ten", "-1", NULL}, "100");
}

static void quantities_are_printed_briefly(void **state)
{
    assert_string_equal(size_format(0).text, "0B");
    assert_string_equal(size_format(1536 * MIB).text, "1.5G");
    assert_string_equal(size_format(GIB - 1).text, "1G");
    assert_string_equal(size_format(UNMEASURED).text, "-");
    assert_string_equal(duration_format(1050000).text, "1.05s");
    assert_string_equal(duration_format(5400 * USEC_PER_SEC).text, "1h30m");
    assert_string_equal(clock_format(3725 * USEC_PER_SEC).text, "1h2m");
    assert_string_equal(percent_format(8049).text, "80.5%");
}

static void timestamps_survive_a_round_trip_and_honour_zones(void **state)
{
    uint64_t usec;

    assert_string_equal(timestamp_format(86400000001).text, "1970-01-02T00:00:00.000001Z");
    assert_int_equal(timestamp_parse("1970-01-02T00:00:00.000001Z", &usec), 0);
    assert_int_equal(usec, 86400000001);
    assert_int_equal(timestamp_parse("1970-01-02T01:00:00.5+01:00", &usec), 0);
    assert_int_equal(usec, 86400500000);
    assert_int_equal(timestamp_parse("1970-01-02T01:00:00", &usec), -EINVAL);
}

RUN_TESTS(TEST(sizes_are_powers_of_1024_however_spelled),
          TEST(durations_add_up_and_a_lone_number_is_seconds), TEST(a_percentage_needs_its_sign),
          TEST(quantities_are_printed_briefly),
          TEST(timestamps_survive_a_round_trip_and_honour_zones))
