/*
 * All that passes between a machine and its host is frames, on one serial port:
 *
 *   supervisor -- carrier -- QEMU | guest's init -- guest's supervisor
 *
 * Both ends are the same build of halter, so the format has no version.
 */
#pragma once

#include "util/buffer.h"
#include "util/units.h"

/* Room for the longest command line, and for a sample of as many processes as a guest has pids. */
#define FRAME_MAX_BYTES (8 * MIB)

enum frame_type {
    /* Between the carrier and init. The first four name a stream. */
    FRAME_DATA,
    FRAME_END,     /* of the data */
    FRAME_TAKEN,   /* the last data is written, and more may come */
    FRAME_REFUSED, /* the stream's reader has gone */
    FRAME_CALLER,  /* struct caller_state; it comes first */
    FRAME_SIGNAL,  /* struct signal_order */
    FRAME_RESIZE,  /* struct winsize */
    FRAME_EXIT,    /* all output is delivered, and all files are written */

    /* From the host's supervisor. The carrier passes these and the rest through. */
    FRAME_ORDER,   /* the job, as JSON */
    FRAME_GO,      /* the wall clock, as a uint64_t of microseconds */
    FRAME_REQUEST, /* as on the control socket */

    /* To it. */
    FRAME_READY, /* limits and tracing hold, and the command waits for FRAME_GO */
    FRAME_EVENT,
    FRAME_SAMPLE,
    FRAME_STATE,
    FRAME_REPLY,
    FRAME_LINE,    /* one of halter's own */
    FRAME_FAILURE, /* from the carrier: why the machine stopped */
    FRAME_TYPE_COUNT,
};

struct frame_header {
    uint16_t type;
    uint16_t stream;
    uint32_t length;
};

struct frame {
    enum frame_type type;
    unsigned stream;
    const char *data;
    size_t length;
};

/* Returns the bytes that the first frame takes up, 0 if it is not whole yet, or -EBADMSG. */
ssize_t frame_parse(const char *bytes, size_t length, struct frame *frame);
void frame_add(struct buffer *out, const struct frame *frame);

/* These wait. The first reads no further than the frame, and gives -ENODATA at the end. */
int frame_read(int fd, struct buffer *room, struct frame *frame);
int frame_write(int fd, const struct frame *frame);
