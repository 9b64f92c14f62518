/* From a record in the ring to an event. Pure: it reads nothing but its arguments. */
#pragma once

#include "halter/event.h"
#include "halter/trace_abi.h"
#include "util/buffer.h"

/* Holds the strings of the latest event. */
struct decoder {
    uint64_t origin_usec; /* the job's start on the monotonic clock */
    bool keeps_written_paths;
    struct buffer texts[5];
};

/*
 * Records that tell of something unseen (io_uring, a privileged program) become gaps. So does
 * TRACE_MOVED, with the cgroup in `path` and no reason: only the job knows whether it matters.
 * A denial is the exec or connect that was denied, and TRACE_WAITING has just an actor.
 */
int decode_record(struct decoder *decoder, const struct trace_header *header, size_t size,
                  struct event *event);

void decoder_free(struct decoder *decoder);
