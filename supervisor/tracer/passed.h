/*
 * Descriptors that clients pass. One can be of anything: to ask about a file on FUSE, or to close
 * it or a socket with SO_LINGER, takes as long as its owner likes. Nothing here waits for that.
 */
#pragma once

#include <stdatomic.h>

#include "util/base.h"

/* Takes over SIGALRM. Before any thread is started. */
int passed_init(void);

/*
 * As message_receive. A message of any other size than `size` stays in the socket, with all that it
 * carries, and its true size is returned.
 */
ssize_t passed_receive(int fd, void *data, size_t size, int *passed_fd);
/* For a connection, which may have descriptors waiting in it. */
void passed_hang_up(int fd);

bool passed_is_pidfd(int fd);
bool passed_is_cgroup(int fd);
/* Closes one that is neither, in a thread. It is counted in *pending until that is done. */
void passed_discard(int fd, atomic_uint *pending);
