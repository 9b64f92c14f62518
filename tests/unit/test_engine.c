#include "rules.h"

#include "policy/engine.h"
#include "util/clock.h"

#define PERCENT (PERCENT_FULL / 100)

/* Each firing is logged as ACTION@SECOND, with :PID if it is about a process. */
struct bench {
    struct rules rules;
    struct engine *engine;
    struct buffer log;
};

static void log_firing(void *userdata, const struct firing *firing)
{
    struct bench *bench = userdata;

    buffer_printf(&bench->log, "%s%s@%d", bench->log.length ? " " : "",
                  firing->lifts ? "lift" : action_name(firing->rule->action),
                  (int)(firing->time_usec / USEC_PER_SEC));
    if (firing->rule->per_process)
        buffer_printf(&bench->log, ":%d", firing->actor.pid);
}

static void bench_start(struct bench *bench, const char *const *texts)
{
    for (; *texts; texts++)
        add_rule(&bench->rules, *texts);
    bench->engine = engine_new(&bench->rules, log_firing, bench);
    assert_non_null(bench->engine);
}

static void bench_free(struct bench *bench)
{
    engine_free(bench->engine);
    rules_free(&bench->rules);
    buffer_free(&bench->log);
}

#define BENCH(...)                                \
    CLEANUP(bench_free) struct bench bench = {0}; \
    bench_start(&bench, (const char *[]){__VA_ARGS__, NULL})
#define assert_log(expected) assert_string_equal(buffer_text(&bench.log), expected)

static void feed(struct bench *bench, uint64_t second, struct sample sample)
{
    sample.time_usec = second * USEC_PER_SEC;
    assert_int_equal(engine_sample(bench->engine, &sample), 0);
}

/* A sample a second, with each digit a tenth of a core used or, from `withheld`, held back. */
static void feed_cpu(struct bench *bench, const char *used, const char *withheld)
{
    for (uint64_t i = 0; used[i]; i++)
        feed(bench, i,
             (struct sample){.cpu_rate = (uint64_t)(used[i] - '0') * 10 * PERCENT,
                             .withheld_rate =
                                 withheld ? (uint64_t)(withheld[i] - '0') * 10 * PERCENT : 0});
}

static void happen(struct bench *bench, uint64_t second, pid_t pid, struct event event)
{
    event.time_usec = second * USEC_PER_SEC;
    event.actor.pid = pid;
    assert_int_equal(engine_event(bench->engine, &event), 0);
}

static const char *denier(struct bench *bench, uint64_t second, struct event event)
{
    const struct rule *rule;

    event.time_usec = second * USEC_PER_SEC;
    assert_int_equal(engine_judge(bench->engine, &event, &rule), 0);
    return rule ? rule->text : "";
}

static void a_dip_restarts_the_wait_and_rearms_the_rule(void **state)
{
    BENCH("warn if cpu > 50% for 2s");

    feed_cpu(&bench, "99599999919999", NULL);
    assert_log("warn@5 warn@12");
}

static void rules_escalate_mildest_first(void **state)
{
    BENCH("kill if rss > 4G", "freeze if rss > 3G", "throttle if rss > 2G", "warn if rss > 1G");

    feed(&bench, 0, (struct sample){.rss_bytes = GIB});
    feed(&bench, 1, (struct sample){.rss_bytes = GIB + 1});
    feed(&bench, 2, (struct sample){.rss_bytes = 5 * GIB});
    assert_log("warn@1 throttle@2 freeze@2 kill@2");
}

static void a_throttle_lifts_on_demand_and_not_on_use(void **state)
{
    BENCH("throttle if cpu > 50% for 2s");

    feed_cpu(&bench, "999222222222999", "000777007000000");
    assert_log("throttle@2 lift@11 throttle@14");
}

static void each_metric_reads_its_own_figure(void **state)
{
    BENCH("warn if memory > 1K", "warn if processes > 2", "warn if threads > 3",
          "warn if files > 4", "warn if written > 5K", "warn if pressure > 6%",
          "warn if idle > 7s");
    const struct sample samples[] = {
        {.memory_bytes = 1025},
        {.process_count = 3},
        {.threads = 4},
        {.files = 5},
        {.written_bytes = 5121},
        {.pressure = 601},
        {.idle_usec = 7000001},
        {.files = UNMEASURED},
        {.memory_bytes = UNMEASURED, .held_bytes = 1025},
    };

    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        feed(&bench, i, samples[i]);
    assert_log("warn@0 warn@1 warn@2 warn@3 warn@4 warn@5 warn@6 warn@8");
}

static void a_process_rule_follows_each_process_and_not_its_pid(void **state)
{
    BENCH("throttle process if rss > 1M for 2s");
    struct process_sample processes[] = {{.pid = 10, .rss_bytes = MIB},
                                         {.pid = 20, .rss_bytes = GIB},
                                         {.pid = 30, .rss_bytes = GIB}};

    for (uint64_t second = 0; second < 5; second++) {
        processes[1].start_ticks = second > 0;
        feed(&bench, second,
             (struct sample){.rss_bytes = 9 * GIB,
                             .processes = processes,
                             .process_count = second < 4 ? 3 : 2});
    }
    assert_log("throttle@2:30 throttle@3:20 lift@4:30");
}

static void a_window_slides_and_fires_from_the_match_after_its_count(void **state)
{
    BENCH("warn if open /x over 2/10s");
    static const uint64_t seconds[] = {0, 8, 10, 11, 12, 30, 31};

    for (size_t i = 0; i < ARRAY_SIZE(seconds); i++)
        happen(&bench, seconds[i], (pid_t)i + 1, OPEN("/x"));
    assert_log("warn@11 warn@12");
}

static void with_process_each_has_a_window_of_its_own(void **state)
{
    BENCH("kill process if open /x over 1/10s");

    happen(&bench, 1, 10, OPEN("/x"));
    happen(&bench, 2, 20, OPEN("/x"));
    happen(&bench, 3, 10, OPEN("/x"));
    happen(&bench, 20, 30, OPEN("/x"));
    assert_log("kill@3:10");
}

static void an_events_throttle_lifts_after_a_quiet_window(void **state)
{
    BENCH("throttle if open /x over 1/5s");

    for (uint64_t second = 0; second < 12; second++) {
        if (second < 4)
            happen(&bench, second, 1, OPEN("/x"));
        feed(&bench, second, (struct sample){0});
    }
    assert_log("throttle@1 lift@8");
}

static void a_thaw_empties_the_window_that_froze(void **state)
{
    BENCH("freeze if open /x over 2/60s");

    for (uint64_t second = 0; second < 6; second++) {
        happen(&bench, second, 1, OPEN("/x"));
        if (second == 2)
            engine_thawed(bench.engine);
    }
    assert_log("freeze@2 freeze@5");
}

static void a_denied_attempt_uses_up_no_window(void **state)
{
    BENCH("deny if exec curl over 2/10s", "deny if exec curl -k");

    for (int i = 0; i < 5; i++)
        assert_string_equal(denier(&bench, 0, EXEC("/bin/curl\0-k")), "deny if exec curl -k");
    assert_string_equal(denier(&bench, 1, EXEC("/bin/curl")), "");
    assert_string_equal(denier(&bench, 2, EXEC("/bin/curl")), "");
    assert_string_equal(denier(&bench, 10, EXEC("/bin/curl")), "deny if exec curl over 2/10s");
    assert_string_equal(denier(&bench, 11, EXEC("/bin/curl")), "");
    assert_log("");
}

static void an_allowed_script_may_reach_one_interpreter_through_env(void **state)
{
    BENCH("allow build.py");
    struct event script = EXEC("/usr/bin/env\0python3\0./build.py");
    struct event link = EXEC("/tmp/build.py");

    script.exec.script = "/nowhere/work/build.py";
    link.exec.exe = "/bin/curl";
    assert_string_equal(denier(&bench, 0, link), "allow-exec");
    assert_string_equal(denier(&bench, 0, script), "");
    assert_string_equal(denier(&bench, 0, EXEC("/bin/python3")), "");
    assert_string_equal(denier(&bench, 0, EXEC("/bin/python3")), "allow-exec");
}

static void a_rule_that_is_added_leaves_the_others_as_they_stand(void **state)
{
    BENCH("warn if open /x over 1/60s");

    happen(&bench, 1, 1, OPEN("/x"));
    add_rule(&bench.rules, "kill if open /x");
    assert_int_equal(engine_update(bench.engine), 0);
    happen(&bench, 2, 1, OPEN("/x"));
    assert_log("warn@2 kill@2");
}

static void assert_gauge(struct bench *bench, size_t position, const struct sample *sample,
                         struct gauge expected)
{
    struct gauge gauge = engine_gauge(bench->engine, bench->rules.items[position], sample);

    assert_int_equal(gauge.value, expected.value);
    assert_int_equal(gauge.pid, expected.pid);
    assert_int_equal(gauge.held_usec, expected.held_usec);
}

static void a_gauge_names_the_process_that_will_fire_first(void **state)
{
    BENCH("kill process if rss > 1G for 10s", "kill process if rss > 9G", "warn if files > 1");
    struct process_sample processes[] = {{.pid = 3, .rss_bytes = MIB},
                                         {.pid = 5, .rss_bytes = 2 * GIB}};
    struct sample sample = {.processes = processes, .process_count = 2, .files = UNMEASURED};

    feed(&bench, 1, sample);
    processes[0].rss_bytes = 4 * GIB;
    feed(&bench, 4, sample);
    sample.time_usec = 4 * USEC_PER_SEC;
    assert_gauge(&bench, 0, &sample, (struct gauge){2 * GIB, 5, 3 * USEC_PER_SEC});
    assert_gauge(&bench, 1, &sample, (struct gauge){4 * GIB, 3});
    assert_gauge(&bench, 2, &sample, (struct gauge){UNMEASURED});
}

static void a_gauge_counts_the_matches_that_are_still_in_the_window(void **state)
{
    BENCH("warn if open /x over 3/10s", "warn process if open /x over 3/10s", "warn if open /y");

    for (uint64_t second = 1; second <= 4; second++)
        happen(&bench, second, second == 2 ? 8 : 9, OPEN("/x"));

    struct sample sample = {.time_usec = 5 * USEC_PER_SEC};

    assert_gauge(&bench, 0, &sample, (struct gauge){3});
    assert_gauge(&bench, 2, &sample, (struct gauge){UNMEASURED});
    sample.time_usec = 11 * USEC_PER_SEC;
    assert_gauge(&bench, 1, &sample, (struct gauge){2, 9});
    sample.time_usec = 14 * USEC_PER_SEC;
    assert_gauge(&bench, 0, &sample, (struct gauge){0});
}

RUN_TESTS(TEST(a_dip_restarts_the_wait_and_rearms_the_rule), TEST(rules_escalate_mildest_first),
          TEST(a_throttle_lifts_on_demand_and_not_on_use), TEST(each_metric_reads_its_own_figure),
          TEST(a_process_rule_follows_each_process_and_not_its_pid),
          TEST(a_window_slides_and_fires_from_the_match_after_its_count),
          TEST(with_process_each_has_a_window_of_its_own),
          TEST(an_events_throttle_lifts_after_a_quiet_window),
          TEST(a_thaw_empties_the_window_that_froze), TEST(a_denied_attempt_uses_up_no_window),
          TEST(an_allowed_script_may_reach_one_interpreter_through_env),
          TEST(a_rule_that_is_added_leaves_the_others_as_they_stand),
          TEST(a_gauge_names_the_process_that_will_fire_first),
          TEST(a_gauge_counts_the_matches_that_are_still_in_the_window))
