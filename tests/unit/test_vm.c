#include "unit.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "vm/qemu.h"
#include "vm/report.h"

#define MUTATIONS 20000

static const struct event exec = {
    .kind = EVENT_EXEC,
    .time_usec = 12,
    .actor = {7, 1, 3, "fifteen-letters"},
    .path = "/bin/\xff",
    .exec = {"ls\0-l", sizeof("ls\0-l"), "/work", "/usr/bin/ls"},
};

static struct frame as_frame(const struct buffer *contents)
{
    return (struct frame){.data = contents->data, .length = contents->length};
}

static int round_trip(const struct event *event)
{
    cleanup_buffer struct buffer contents = {0};

    report_encode_event(&contents, event);

    struct frame frame = as_frame(&contents);

    return report_decode_event(&frame, &(struct event){0});
}

static void a_frame_waits_for_its_end(void **state)
{
    cleanup_buffer struct buffer bytes = {0};
    struct frame frame;

    frame_add(&bytes, &(struct frame){FRAME_DATA, 2, "abc", 3});
    for (size_t length = 0; length < bytes.length; length++)
        assert_int_equal(frame_parse(bytes.data, length, &frame), 0);
    assert_int_equal(frame_parse(bytes.data, bytes.length, &frame), bytes.length);
    assert_int_equal(frame.stream, 2);
    assert_memory_equal(frame.data, "abc", frame.length);
}

static void a_header_out_of_bounds_is_refused_at_once(void **state)
{
    static const struct frame_header headers[] = {
        {FRAME_TYPE_COUNT}, {FRAME_DATA, 3}, {FRAME_EVENT, 0, FRAME_MAX_BYTES + 1}};

    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        assert_int_equal(
            frame_parse((const char *)&headers[i], sizeof(*headers), &(struct frame){0}), -EBADMSG);
}

static void an_event_comes_back_as_it_was(void **state)
{
    cleanup_buffer struct buffer contents = {0};
    struct event event;

    assert_int_equal(report_encode_event(&contents, &exec), 0);

    struct frame frame = as_frame(&contents);

    assert_int_equal(report_decode_event(&frame, &event), 0);
    assert_memory_equal(&event.actor, &exec.actor, sizeof(event.actor));
    assert_string_equal(event.path, exec.path);
    assert_int_equal(event.exec.arguments_length, exec.exec.arguments_length);
    assert_memory_equal(event.exec.arguments, exec.exec.arguments, exec.exec.arguments_length);
    assert_null(event.exec.script);
    while (frame.length-- > 0)
        assert_int_equal(report_decode_event(&frame, &event), -EBADMSG);
}

static void an_impossible_event_is_refused(void **state)
{
    const struct event *events[] = {
        &(struct event){EVENT_KIND_COUNT},
        &(struct event){EVENT_OPEN, .time_usec = UNMEASURED},
        &(struct event){EVENT_OPEN, .actor.pid = -1},
        &(struct event){EVENT_OPEN, .actor.ppid = 1 << 22},
        &(struct event){EVENT_OPEN, .error = 4096},
        &(struct event){EVENT_EXIT, .exit.cpu_usec = UINT64_C(1) << 63},
        &(struct event){EVENT_CONNECT},
        &(struct event){EVENT_CONNECT, .connect = {"\xff"}},
        &(struct event){EVENT_CONNECT, .connect = {"tcp", .port = 65536}},
        &(struct event){EVENT_ACTION, .action = {"detach", "rule", "reason"}},
        &(struct event){EVENT_ACTION, .action = {"", "rule", "reason"}},
        &(struct event){EVENT_ACTION, .action = {"kill", "rule"}},
        &(struct event){EVENT_GAP},
    };

    assert_int_equal(
        round_trip(&(struct event){EVENT_ACTION, .action = {"kill", "rule", "reason"}}), 0);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        assert_int_equal(round_trip(events[i]), -EBADMSG);
}

static void processes_must_be_in_order(void **state)
{
    for (pid_t second = 4; second <= 6; second++) {
        struct process_sample processes[] = {{5}, {second, .rss_bytes = 9}};
        cleanup_buffer struct buffer contents = {0};
        struct sample sample = {.processes = processes, .process_count = 2};

        report_encode_sample(&contents, &sample);

        struct frame frame = as_frame(&contents);

        assert_int_equal(report_decode_sample(&frame, &sample), second > 5 ? 0 : -EBADMSG);
        assert_int_equal(sample.processes[1].rss_bytes, 9);
        free(sample.processes);
    }
}

static void assert_within(const struct frame *frame, const char *text)
{
    assert_true(!text ||
                (text >= frame->data && text + strlen(text) < frame->data + frame->length));
}

/* Returns how many of the decoders took it. */
static int decode_as_anything(const struct frame *frame)
{
    struct guest_state guest;
    struct sample sample;
    struct event event;
    bool taken[] = {report_decode_event(frame, &event) == 0,
                    report_decode_sample(frame, &sample) == 0,
                    report_decode_state(frame, &guest) == 0};

    free(sample.processes);
    if (taken[0]) {
        assert_within(frame, event.path);
        assert_within(frame, event.kind == EVENT_EXEC ? event.exec.arguments : NULL);
        assert_in_range(strlen(event.actor.comm), 0, 15);
    }
    assert_within(frame, taken[1] ? sample.detail : NULL);
    assert_within(frame, taken[2] ? guest.reason : NULL);
    return taken[0] + taken[1] + taken[2];
}

/* Each is in memory of its exact size, so that the sanitiser sees any read past it. */
static void garbage_never_leads_outside_the_frame(void **state)
{
    struct buffer seeds[3] = {{0}};
    unsigned short seed[3] = {1};
    int taken = 0;

    report_encode_event(&seeds[0], &exec);
    report_encode_sample(&seeds[1], &(struct sample){.processes = &(struct process_sample){1},
                                                     .process_count = 1,
                                                     .detail = "{}"});
    report_encode_state(
        &seeds[2],
        &(struct guest_state){.weakness_count = 1, .weaknesses = {"weak"}, .reason = "why"});
    for (size_t i = 0; i < MUTATIONS; i++) {
        const struct buffer *valid = &seeds[i % ARRAY_SIZE(seeds)];
        size_t length = valid->length - (i % 7 ? 0 : (size_t)nrand48(seed) % valid->length);
        cleanup_free char *bytes = malloc(length);

        assert_non_null(bytes);
        memcpy(bytes, valid->data, length);
        for (size_t changes = i % 50 ? 1 + i % 4 : length; changes > 0; changes--)
            bytes[(size_t)nrand48(seed) % length] = (char)nrand48(seed);
        taken += decode_as_anything(&(struct frame){.data = bytes, .length = length});
    }
    assert_in_range(taken, 1, MUTATIONS - 1);
    for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
        buffer_free(&seeds[i]);
}

static int read_in_qemus_stead(char *path)
{
    cleanup_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    pid_t pid = qemu_start("/", (char *[]){"/bin/cat", path, NULL}, null_fd, null_fd);
    int status = -1;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

static void qemu_can_open_nothing_in_proc(void **state)
{
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(read_in_qemus_stead("/etc/passwd"), 0);
    assert_int_equal(read_in_qemus_stead("/proc/self/maps") != 0, qemu_can_be_fenced());
}

RUN_TESTS(TEST(qemu_can_open_nothing_in_proc), TEST(a_frame_waits_for_its_end),
          TEST(a_header_out_of_bounds_is_refused_at_once), TEST(an_event_comes_back_as_it_was),
          TEST(an_impossible_event_is_refused), TEST(processes_must_be_in_order),
          TEST(garbage_never_leads_outside_the_frame))
