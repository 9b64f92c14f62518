/* Lines from and to one peer of the proxy. Nothing here waits for that peer, but conduit_drain. */
#pragma once

#include "util/json_strict.h"
#include "util/loop.h"

struct conduit {
    int in_fd, out_fd; /* each is -1 once it has ended */
    void (*wake)(void *userdata);
    void *userdata;

    struct loop_source *in_source, *out_source;
    struct buffer input;
    size_t taken, searched; /* of the input */
    bool skipping;          /* a line that is too long */
    struct json_shape shape;
    struct buffer outline;

    struct buffer backlog;
    size_t sent;
    bool to_socket;
};

/* With its newline, if it has one. It lasts until the conduit is read again. */
struct line {
    const char *text;
    size_t length;
    bool oversize; /* then the text is only its outline */
};

/* The first four members are set. The descriptors may be shared with others, and of any kind. */
int conduit_open(struct conduit *conduit, struct loop *loop);
/* Has `wake` called when the backlog has shrunk and, if it is to be read, when input has come. */
void conduit_watch(struct conduit *conduit, bool reading);
/* Reads what is there, if anything is. Returns whether there was. */
bool conduit_read(struct conduit *conduit);
bool conduit_next_line(struct conduit *conduit, struct line *line);

/* What the peer does not take now is kept. Once it is gone, all is dropped. */
void conduit_write(struct conduit *conduit, const char *data, size_t length);
size_t conduit_backlog(const struct conduit *conduit);
/* Returns false if the peer took nothing of the backlog for so long. */
bool conduit_drain(struct conduit *conduit, uint64_t patience_usec);

void conduit_close_input(struct conduit *conduit);
void conduit_close_output(struct conduit *conduit);
void conduit_free(struct conduit *conduit);
