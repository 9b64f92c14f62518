/*
 * The job's standard output and error, when they do not simply pass through: captured for --json,
 * kept in the record for -d, or cut at --max-output. A thread reads each, so a slow destination
 * holds up the job, as it would without halter, and never the supervisor.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "job/plan.h"
#include "record/writer.h"

struct stream {
    struct output *output;
    int number; /* 1 or 2 */
    int read_fd;
    pthread_t thread;
    bool running;
    uint64_t room_bytes;
    atomic_bool truncated;
    int failure; /* of the write that ended a relay */
    struct buffer captured;
};

struct output {
    enum {
        OUTPUT_DIRECT,
        OUTPUT_RELAYED,
        OUTPUT_CAPTURED,
        OUTPUT_RECORDED
    } mode;
    struct stream streams[2];
    int child_fds[2]; /* -1 in direct mode */
    int stop_fd;
    struct record_writer *writer;
};

void output_init(struct output *output);
/* How much of each stream is kept, where it is counted. */
uint64_t output_room_bytes(const struct options *options);
int output_open(struct output *output, const struct plan *plan, struct error *error);
/* After the fork. */
int output_start(struct output *output, struct record_writer *writer, struct error *error);
/* For a detached job: points our own standard error at the pipe for the job's. */
void output_join_stderr(struct output *output);
/* Takes in what has been written so far, and stops. */
void output_finish(struct output *output);
/* After output_finish: goes on reading, so that leftovers do not die of SIGPIPE. */
void output_discard(struct output *output);

/* Says so if a relay could not write. The command cannot know that a disk was full. */
bool output_report_loss(const struct output *output);
bool output_is_truncated(const struct output *output);
/* The keys `stdout`, `stderr` and `truncated`. */
json_t *output_json(const struct output *output);
