/* What the parts of the client share. */
#pragma once

#include "trace/client.h"
#include "trace/feed.h"

struct resumption;

struct trace_client {
    struct sink sink;
    struct loop *loop;
    const char *outer_job;
    int tracer_fd;
    struct loop_source *tracer_source;
    struct feed *feed;
    struct feed *old_feed; /* from the programs of a dead tracer, while they still count */
    struct loop_source *old_feed_timer;
    size_t answers_due; /* to trace_client_add_soon */
    bool finishing;

    /* What the next tracer has to be asked for. */
    struct trace_root root;
    struct gate_table *table;
    bool denies_connects;
    int cgroup_fd;
    uint32_t hierarchy;

    int anchor_fd;
    bool tracer_is_on_demand;
    struct resumption *resumption; /* from the tracer's death until another has taken over */
};

/* A sender that gets this finds out more by reading. */
static inline bool is_hang_up(int code)
{
    return code == -EPIPE || code == -ECONNRESET;
}

/* client.c */
int client_listen(struct trace_client *client);
void client_disconnect(struct trace_client *client);
int client_send(const struct trace_client *client, enum trace_request_type type, int passed_fd);
int client_ask_for_gate(const struct trace_client *client, bool for_connects);
int client_map_table(int fd, struct gate_table **table, struct error *error);
/* Answers every trace_client_add_soon that is waiting. */
void client_answer_all(struct trace_client *client, const char *refusal);

/* resume.c. The first is for a connection that has just been lost, and is still open. */
void resume_begin(struct trace_client *client);
/* These two take the place of all other handling while there is a resumption. */
void resume_take_reply(struct trace_client *client, const struct trace_reply *reply, int *fd);
void resume_take_failure(struct trace_client *client, int code, const char *cause);
/* The job has a process that may be in no list so far. */
void resume_note_newcomer(struct trace_client *client);
void resume_free(struct trace_client *client);

/* handover.c. The first takes over the new tracer's table and anchor. */
void handover_make(struct trace_client *client, struct gate_table *table, int anchor_fd);
void handover_drop_old_feed(struct trace_client *client);
