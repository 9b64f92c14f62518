#include "unit.h"

#include "sample/pacer.h"
#include "sample/rate.h"
#include "util/clock.h"
#include "util/units.h"

#define MS USEC_PER_MSEC

static void a_burst_at_the_start_is_measured_against_a_whole_second(void **state)
{
    struct rate rate;

    rate_start(&rate, 0);
    assert_int_equal(rate_update(&rate, 100 * MS, 100 * MS), PERCENT_FULL / 10);
}

static void a_steady_rate_reads_the_same_however_often_it_is_sampled(void **state)
{
    static const uint64_t steps[] = {2 * MS, 70 * MS, 1000 * MS, 7000 * MS};

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        struct rate rate;

        rate_start(&rate, 0);
        for (uint64_t now = steps[i]; now < 30 * USEC_PER_SEC; now += steps[i]) {
            uint64_t measured = rate_update(&rate, now, now / 2);

            if (now >= USEC_PER_SEC)
                assert_int_equal(measured, PERCENT_FULL / 2);
        }
    }
}

static void use_is_forgotten_after_a_second(void **state)
{
    struct rate rate;
    uint64_t measured[31];

    rate_start(&rate, 0);
    for (uint64_t tenth = 1; tenth <= 30; tenth++)
        measured[tenth] = rate_update(&rate, tenth * 100 * MS, MIN(tenth, 15) * 100 * MS);
    assert_int_equal(measured[15], PERCENT_FULL);
    assert_int_equal(measured[20], PERCENT_FULL / 2);
    assert_int_equal(measured[25], 0);
}

static void pauses_bring_a_busy_job_down_to_its_rate(void **state)
{
    struct pacer pacer = {0};
    uint64_t now = 0, used = 0;

    while (now < 10 * USEC_PER_SEC) {
        now += 25 * MS;
        used += 25 * MS;
        now += pacer_update(&pacer, now, used, USEC_PER_SEC / 5);
    }
    assert_int_equal(used, now / 5);
}

static void a_long_rest_buys_only_a_short_burst(void **state)
{
    struct pacer pacer = {0};

    assert_int_equal(pacer_update(&pacer, 60 * USEC_PER_SEC, 0, MIB), 0);
    assert_int_equal(pacer_update(&pacer, 60 * USEC_PER_SEC, 2 * MIB, MIB), 1900 * MS);
}

RUN_TESTS(TEST(a_burst_at_the_start_is_measured_against_a_whole_second),
          TEST(a_steady_rate_reads_the_same_however_often_it_is_sampled),
          TEST(use_is_forgotten_after_a_second), TEST(pauses_bring_a_busy_job_down_to_its_rate),
          TEST(a_long_rest_buys_only_a_short_burst))
