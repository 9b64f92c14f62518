/* Where the sockets of a running process lead, from the tables of its network namespace. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "util/process.h"

struct socket_end {
    ino_t inode;
    const char *protocol;
    char address[sizeof(struct sockaddr_un)];
    int port;     /* -1 for a Unix socket */
    bool listens; /* the address is its own: it listens there, or was accepted there */
};

struct sockets {
    ino_t network;            /* the namespace that they were read from */
    struct socket_end *items; /* by inode */
    size_t count;
    size_t capacity;
};

/* Adds the lines of one table of /proc/PID/net. `protocol` is "tcp", "udp" or "unix". */
int sockets_parse(struct sockets *sockets, const char *protocol, char *table);
/* Gives false for a socket with no address, such as one of a pair. */
bool sockets_describe(struct sockets *sockets, pid_t pid, int fd, ino_t inode,
                      struct socket_end *end);
void sockets_free(struct sockets *sockets);
