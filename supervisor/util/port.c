#include "util/port.h"

bool port_is_taken(const struct address *address, uint16_t port, int type)
{
    union socket_address name;
    socklen_t length = address_to_socket(address, port, &name);
    cleanup_close int fd = socket(name.any.sa_family, type | SOCK_CLOEXEC, 0);

    /* So that a closed connection that lingers does not count. */
    if (fd >= 0 && type == SOCK_STREAM)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return fd >= 0 && bind(fd, &name.any, length) < 0 &&
           (errno == EADDRINUSE || (errno == EACCES && type == SOCK_STREAM));
}
