#include "util/message.h"

#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int message_pair(int fds[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0 ? negative_errno() : 0;
}

int message_send_marked(int fd, const void *data, size_t size, int passed_fd, uint64_t mark)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec vector = {.iov_base = (void *)data, .iov_len = size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};

    if (passed_fd >= 0) {
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        space.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(space.bytes + CMSG_LEN(0), &passed_fd, sizeof(int));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    return syscall(SYS_sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL, 0, 0, mark) < 0
               ? negative_errno()
               : 0;
}

int message_send(int fd, const void *data, size_t size, int passed_fd)
{
    return message_send_marked(fd, data, size, passed_fd, 0);
}

ssize_t message_receive(int fd, void *data, size_t size, int *passed_fd)
{
    union descriptor_space space = {.bytes = {0}};
    struct iovec vector = {.iov_base = data, .iov_len = size};
    /* Room for exactly one descriptor: the kernel drops any more that a peer sends. */
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    cleanup_close int received = -1;

    if (passed_fd)
        *passed_fd = -1;

    ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A peer that left with messages unread causes one ECONNRESET, ahead of what it had sent. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return negative_errno();
    if (space.header.cmsg_type == SCM_RIGHTS && space.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&received, space.bytes + CMSG_LEN(0), sizeof(int));
    if (message.msg_flags & MSG_TRUNC)
        return -EMSGSIZE;
    if (passed_fd)
        *passed_fd = fd_take(&received);
    return length;
}

static int open_socket(const char *address, int type, struct sockaddr_un *name,
                       socklen_t *name_length)
{
    size_t length = strlen(address);

    if (length >= sizeof(name->sun_path))
        return -ENAMETOOLONG;
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(name->sun_path, address, length);
    if (address[0] == '@')
        name->sun_path[0] = '\0';
    *name_length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd < 0 ? negative_errno() : fd;
}

static int connect_as(const char *address, int type)
{
    struct sockaddr_un name;
    socklen_t length = 0;
    cleanup_close int fd = open_socket(address, type, &name, &length);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&name, length) < 0)
        return negative_errno();
    return fd_take(&fd);
}

static int listen_as(const char *address, int type)
{
    struct sockaddr_un name;
    socklen_t length = 0;
    cleanup_close int fd = open_socket(address, type, &name, &length);

    if (fd >= 0 && (bind(fd, (struct sockaddr *)&name, length) < 0 || listen(fd, SOMAXCONN) < 0))
        return negative_errno();
    return fd_take(&fd);
}

int message_connect(const char *address)
{
    return connect_as(address, SOCK_SEQPACKET);
}

int message_listen(const char *address)
{
    return listen_as(address, SOCK_SEQPACKET);
}

int stream_connect(const char *address)
{
    return connect_as(address, SOCK_STREAM);
}

int stream_listen(const char *address)
{
    return listen_as(address, SOCK_STREAM);
}

int message_peer(int fd, struct ucred *peer)
{
    socklen_t length = sizeof(*peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &length) < 0 ? negative_errno() : 0;
}
