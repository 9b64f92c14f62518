/* Whole messages over Unix sequenced-packet sockets, each with at most one descriptor. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "util/base.h"

int message_pair(int fds[2]);

/* Never waits and never raises SIGPIPE. `passed_fd` may be -1. */
int message_send(int fd, const void *data, size_t size, int passed_fd);
/* The same with a sixth argument to the system call, which only a seccomp filter looks at. */
int message_send_marked(int fd, const void *data, size_t size, int passed_fd, uint64_t mark);

/*
 * Never waits. Returns the message's length, 0 once the peer is gone, or a negative errno.
 * *passed_fd is set to the descriptor that came along, or -1; with NULL it is closed.
 */
ssize_t message_receive(int fd, void *data, size_t size, int *passed_fd);

/* `address` is a path, or @NAME for the abstract namespace. */
int message_connect(const char *address);
int message_listen(const char *address);
/* The same for a stream, which can carry more than one message can. */
int stream_connect(const char *address);
int stream_listen(const char *address);

int message_peer(int fd, struct ucred *peer);
