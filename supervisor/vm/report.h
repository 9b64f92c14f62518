/*
 * What a guest reports, as the contents of frames. A guest may be in hostile hands, so decoding
 * gives either -EBADMSG or a value that any part of halter can take:
 *
 * - a quantity is below 2^56 or UNMEASURED, a pid below 2^22, and an errno below 4096;
 * - a text is at most REPORT_TEXT_MAX long, and a name is one of those that halter uses;
 * - a sample has at most REPORT_PROCESSES_MAX processes, in the order of their pids.
 *
 * Decoded texts point into the frame.
 */
#pragma once

#include "halter/event.h"
#include "halter/sample.h"
#include "vm/frame.h"

#define REPORT_TEXT_MAX (64 * KIB)
#define REPORT_PROCESSES_MAX 32768
#define REPORT_WEAKNESSES_MAX 32

/* The guest's result, as it stands. */
struct guest_state {
    bool executed, frozen, finished;
    bool traced, traced_by_seccomp;
    uint64_t cpu_usec, peak_memory_bytes, peak_rss_bytes, peak_threads, oom_kills;
    int weakness_count;
    const char *weaknesses[REPORT_WEAKNESSES_MAX];
    /* Once it is finished. */
    int verdict, error_status, wait_status;
    uint64_t wall_usec;
    const char *reason;
};

/* These add the contents. The first fails for a kind of event that has no encoding. */
int report_encode_event(struct buffer *out, const struct event *event);
void report_encode_sample(struct buffer *out, const struct sample *sample);
void report_encode_state(struct buffer *out, const struct guest_state *state);

int report_decode_event(const struct frame *frame, struct event *event);
/* `processes` is the caller's to free, even if this fails. */
int report_decode_sample(const struct frame *frame, struct sample *sample);
int report_decode_state(const struct frame *frame, struct guest_state *state);
