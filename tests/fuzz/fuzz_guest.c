/* The frames that a virtual machine sends, which may be in hostile hands. */
#include "fuzz.h"

#include "record/batch.h"
#include "util/file.h"
#include "vm/report.h"

static void take_event(const struct frame *frame)
{
    cleanup_buffer struct buffer encoded = {0};
    struct event event, again;

    if (report_decode_event(frame, &event) < 0)
        return;
    consume_event(&event);
    require(report_encode_event(&encoded, &event) == 0);
    require(report_decode_event(&(struct frame){.data = encoded.data, encoded.length}, &again) ==
            0);
    require(again.kind == event.kind && again.time_usec == event.time_usec);
}

static void take_sample(const struct frame *frame, struct sample_history *history)
{
    cleanup_buffer struct buffer batch = {0};
    struct sample sample;

    if (report_decode_sample(frame, &sample) == 0) {
        for (size_t i = 1; i < sample.process_count; i++)
            require(sample.processes[i - 1].pid < sample.processes[i].pid);
        require(batch_add_sample(&batch, history, &sample) == 0);
    }
    free(sample.processes);
}

static void take_state(const struct frame *frame)
{
    struct guest_state state;

    if (report_decode_state(frame, &state) < 0)
        return;
    require(strlen(state.reason) <= REPORT_TEXT_MAX);
    for (int i = 0; i < state.weakness_count; i++)
        require(strlen(state.weaknesses[i]) <= REPORT_TEXT_MAX);
}

void fuzz(char *input, size_t size)
{
    cleanup_close int fd = fd_from_buffer(&(struct buffer){input, size});
    cleanup_buffer struct buffer room = {0};
    struct sample_history history = {0};
    struct frame frame, read;
    ssize_t length;

    for (; (length = frame_parse(input, size, &frame)) > 0; size -= (size_t)length) {
        cleanup_free char *contents = copy_exactly(frame.data, frame.length);

        /* The carrier and the supervisor must cut the stream in the same places. */
        require(frame_read(fd, &room, &read) == 0);
        require(read.type == frame.type && read.length == frame.length);
        frame.data = contents;
        if (frame.type == FRAME_EVENT)
            take_event(&frame);
        else if (frame.type == FRAME_SAMPLE)
            take_sample(&frame, &history);
        else if (frame.type == FRAME_STATE)
            take_state(&frame);
        input += length;
    }
    require(frame_read(fd, &room, &read) == (length < 0 ? -EBADMSG : -ENODATA));
    free(history.processes.items);
}
