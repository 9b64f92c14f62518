#include "unit.h"

#include <signal.h>
#include <sys/resource.h>

#include "halter/record.h"
#include "record/samples.h"
#include "record/verify.h"
#include "record/writer.h"
#include "util/clock.h"

static char folder[32], path[64];
static struct error error;

static struct record_writer *start_record(void)
{
    cleanup_json json_t *summary =
        json_pack("{ss s{si si}}", "state", "running", "events", "open", 0, "lost", 0);
    struct record_writer *writer = NULL;

    text_format(folder, sizeof(folder), "/tmp/halter-unit-XXXXXX");
    assert_non_null(mkdtemp(folder));
    text_format(path, sizeof(path), "%s/job.db", folder);
    assert_int_equal(
        record_writer_open(&writer, record_draft_start(path), summary, UINT64_MAX, &error), 0);
    return writer;
}

/* The folder is removed too, which shows that a finished record is one file. It must verify. */
static struct record *finish_record(struct record_writer *writer)
{
    cleanup_verification struct verification verification = {0};
    struct record *record = NULL;

    record_writer_close(writer, NULL);
    assert_int_equal(record_open(&record, path, &error), 0);
    assert_int_equal(record_verify(record, &verification, &error), 0);
    assert_null(verification.problems);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    return record;
}

static void name_file(uint64_t number, char name[32])
{
    text_format(name, 32, "/\xff/%u", (unsigned)(number % 70001));
}

static void add_opens(struct record_writer *writer, uint64_t first, uint64_t last)
{
    char name[32];
    struct event event = {.kind = EVENT_OPEN, .path = name, .actor.comm = "cc"};

    for (uint64_t seq = first; seq <= last; seq++) {
        name_file(seq, name);
        event.actor.pid = (pid_t)(seq % 3000 + 1);
        assert_true(record_add_event(writer, &event));
    }
}

static int check_open(void *count, const struct stored_event *event)
{
    char name[32];

    name_file(event->seq, name);
    assert_int_equal(event->seq, ++*(uint64_t *)count);
    assert_string_equal(event->path, name);
    assert_int_equal(event->actor.pid, event->seq % 3000 + 1);
    return 0;
}

static void assert_opens(struct record *record, uint64_t expected)
{
    struct event_filter filter = {.until_usec = USEC_NEVER};
    uint64_t count = 0;

    assert_int_equal(record_events(record, &filter, check_open, &count, &error), 0);
    assert_int_equal(count, expected);
}

static void events_come_back_whole_when_paths_and_pids_recur(void **state)
{
    struct record_writer *writer = start_record();

    add_opens(writer, 1, 150000);

    cleanup_record struct record *record = finish_record(writer);

    assert_opens(record, 150000);
}

static void a_failed_write_is_reported_and_loses_nothing_once_it_works_again(void **state)
{
    struct record_writer *writer = start_record();
    struct rlimit before;

    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, before.rlim_max}), 0);
    add_opens(writer, 1, 20000);

    int failure = record_sync(writer, &error);

    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_true(failure < 0);
    assert_true(record_unwritten_events(writer) > 10000);
    add_opens(writer, 20001, 21000);

    cleanup_record struct record *record = finish_record(writer);

    assert_opens(record, 21000);
}

static void a_running_job_without_a_supervisor_reads_as_lost(void **state)
{
    struct record_writer *writer = start_record();
    cleanup_json json_t *summary = NULL;

    add_opens(writer, 1, 3);
    record_add_event(writer, &(struct event){.kind = EVENT_GAP, .gap = {7, "overflow"}});

    cleanup_record struct record *record = finish_record(writer);

    assert_int_equal(record_summary(record, &summary, &error), 0);
    assert_string_equal(summary_status(summary), "lost");
    assert_int_equal(json_get_quantity(json_object_get(summary, "events"), "open"), 3);
    assert_int_equal(json_get_quantity(json_object_get(summary, "events"), "lost"), 7);
}

static void the_latest_processes_are_rebuilt_from_the_changes(void **state)
{
    struct record_writer *writer = start_record();
    struct process_sample processes[] = {{.pid = 10, .threads = 1, .comm = "sh"},
                                         {.threads = 1, .comm = "cc"},
                                         {.pid = 9000, .threads = 4, .comm = "node"}};
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample = NULL;

    for (pid_t round = 1; round <= 500; round++) {
        processes[1].pid = 100 + round;
        processes[2].rss_bytes = (uint64_t)round / 7;
        record_add_sample(writer, &(struct sample){.processes = processes, .process_count = 3});
    }

    struct record *record = finish_record(writer);

    assert_int_equal(sample_reader_open(&reader, record, true, &error), 0);
    for (int round = 1; round <= 500; round++)
        assert_int_equal(sample_reader_next(reader, &sample, &error), 1);
    assert_int_equal(sample->process_count, 3);
    assert_string_equal(sample->processes[0].comm, "sh");
    assert_int_equal(sample->processes[1].pid, 600);
    assert_int_equal(sample->processes[2].rss_bytes, 71);
    sample_reader_free(&reader);
    record_closep(&record);
}

static void every_sample_comes_back_with_all_its_processes(void **state)
{
    struct record_writer *writer = start_record();
    struct process_sample processes[] = {{.pid = 10, .threads = 1, .files = 7}, {.threads = 1}};
    struct sample given = {.processes = processes, .process_count = 2, .knows_process_idle = true};
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample;

    for (pid_t round = 1; round <= 500; round++) {
        given.time_usec = processes[0].idle_usec = (uint64_t)round;
        processes[1].pid = 100 + round / 3;
        record_add_sample(writer, &given);
    }

    struct record *record = finish_record(writer);

    assert_int_equal(sample_reader_open(&reader, record, true, &error), 0);
    for (pid_t round = 1; round <= 500; round++) {
        assert_int_equal(sample_reader_next(reader, &sample, &error), 1);
        assert_int_equal(sample->process_count, 2);
        assert_int_equal(sample->processes[0].idle_usec, round);
        assert_int_equal(sample->processes[0].files, 7);
        assert_int_equal(sample->processes[1].pid, 100 + round / 3);
        assert_int_equal(sample->processes[1].idle_usec, 0);
    }
    assert_int_equal(sample_reader_next(reader, &sample, &error), 0);
    record_closep(&record);
}

RUN_TESTS(TEST(every_sample_comes_back_with_all_its_processes),
          TEST(events_come_back_whole_when_paths_and_pids_recur),
          TEST(a_failed_write_is_reported_and_loses_nothing_once_it_works_again),
          TEST(a_running_job_without_a_supervisor_reads_as_lost),
          TEST(the_latest_processes_are_rebuilt_from_the_changes))
