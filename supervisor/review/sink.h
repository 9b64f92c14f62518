/* Where a long output goes, with its progress shown to someone who is waiting at a terminal. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

struct sink {
    int fd;
    bool is_terminal;
    struct buffer text; /* what is added here is written by sink_step and sink_finish */
    bool shows_progress, has_shown;
    uint64_t due_usec;
};

#define cleanup_sink CLEANUP(sink_free)

/* The descriptor stays the caller's. */
void sink_init(struct sink *sink, int fd, bool with_progress);
/* Writes the text, if there is enough of it by now. */
int sink_step(struct sink *sink, uint64_t done, uint64_t total, struct error *error);
int sink_finish(struct sink *sink, struct error *error);
void sink_free(struct sink *sink);
