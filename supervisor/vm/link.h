/*
 * One end of the serial port, for the carrier and for the guest's init alike. Each standard stream
 * has a thread and one chunk under way at most, so a stream that is not read holds up its writer,
 * as a pipe would, and nothing else.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include "vm/frame.h"

/* What a command inherits from its caller, besides the data of its streams. */
struct caller_state {
    bool terminal; /* input and output are one terminal, which the guest is to copy */
    bool merged;   /* errors go where the output does */
    struct termios modes;
    struct winsize size;
    mode_t umask;
    sigset_t ignored;
    struct rlimit open_files;
};

struct signal_order {
    int signal;
    int to_group;
};

struct link_stream {
    struct link *link;
    unsigned number;
    int fd;
    bool sends;
    bool running;
    int mail_fds[2]; /* the frames that concern it */
    pthread_t thread;
};

struct link {
    int port_fd;
    int peer_fd; /* this side's supervisor */
    pthread_mutex_t lock;
    struct link_stream streams[3];
    pthread_t relay;
    struct buffer room;
    atomic_int write_error; /* of a stream whose reader had not simply gone */
};

/* The threads last as long as the process, and so must the link. */
void link_init(struct link *link, int port_fd, int peer_fd);
/* Starts sending what the supervisor writes. */
int link_start_relay(struct link *link);
/* The descriptor is closed when the stream ends, from either side. */
int link_start_stream(struct link *link, unsigned number, int fd, bool sends);
int link_send(struct link *link, const struct frame *frame);
/* Passes on the frames of streams and supervisors, and returns with the first of any other kind. */
int link_receive(struct link *link, struct frame *frame);
/* Waits for the end of all that this side sends. */
void link_finish(struct link *link);
