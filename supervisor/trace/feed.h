/* One ring of a job's, read on the loop: its records become events, and its losses gaps. */
#pragma once

#include "halter/trace_protocol.h"
#include "trace/decode.h"
#include "trace/handlers.h"
#include "trace/ring.h"
#include "util/loop.h"

/* Where events go. While one tracer takes over from another, two feeds share it. */
struct sink {
    struct trace_handlers handlers;
    struct decoder decoder;
    bool hurried;
    bool reading;
};

struct feed {
    struct sink *sink;
    int ring_fd;
    struct ring_reader ring;
    struct loop_source *ring_source;
    struct loop_source *rest_timer;
    size_t budget;
    bool stalled;
    struct trace_losses reported;
    /* The stretch of the job's time that it speaks for. Denials are passed on from any. */
    uint64_t from_usec, until_usec;
    struct pids *forks; /* if set, takes the pid of each new process */
};

uint64_t sink_time_usec(const struct sink *sink);
/* A gap, now, of a size that cannot be known. */
void sink_report_gap(struct sink *sink, const char *format, ...) PRINTF_LIKE(2);

/* Takes over `ring_fd`, even if it fails. */
int feed_open(struct feed **feed, struct sink *sink, struct loop *loop, int ring_fd,
              struct error *error);
/* These two take NULL for a feed. */
void feed_drain(struct feed *feed);
void feed_free(struct feed *feed);
void feed_report_losses(struct feed *feed, const struct trace_losses *losses);
