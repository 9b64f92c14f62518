/*
 * netcall CALL stream|datagram ADDRESS PORT [CALL ...]...
 *
 * Reaches ADDRESS (IPv4, IPv6, a path, @abstract, or "netlink") from a new socket by exactly the
 * system call named, and says "ok" or the error. Datagrams are sent three times.
 */
#include "program.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/net.h>
#include <linux/netlink.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t size;
};

static void parse_address(struct address *to, const char *text, uint16_t port)
{
    if (same(text, "netlink")) {
        to->any.sa_family = AF_NETLINK;
        to->size = sizeof(struct sockaddr_nl);
    } else if (inet_pton(AF_INET, text, &to->v4.sin_addr) == 1) {
        to->v4.sin_family = AF_INET;
        to->v4.sin_port = htons(port);
        to->size = sizeof(to->v4);
    } else if (inet_pton(AF_INET6, text, &to->v6.sin6_addr) == 1) {
        to->v6.sin6_family = AF_INET6;
        to->v6.sin6_port = htons(port);
        to->size = sizeof(to->v6);
    } else {
        to->local.sun_family = AF_UNIX;
        (void)snprintf(to->local.sun_path, sizeof(to->local.sun_path), "%s", text);
        to->size = offsetof(struct sockaddr_un, sun_path) + strlen(to->local.sun_path);
        if (text[0] == '@')
            to->local.sun_path[0] = '\0';
    }
}

static long reach(const char *call, int fd, struct address *to)
{
    struct iovec byte = {.iov_base = "x", .iov_len = 1};
    struct mmsghdr message = {
        .msg_hdr = {.msg_name = to, .msg_namelen = to->size, .msg_iov = &byte, .msg_iovlen = 1},
    };

    if (same(call, "connect") || same(call, "nonblocking"))
        return syscall(SYS_connect, fd, to, to->size);
    if (same(call, "sendto") || same(call, "fastopen"))
        return syscall(SYS_sendto, fd, "x", 1, same(call, "fastopen") ? MSG_FASTOPEN : 0, to,
                       to->size);
    if (same(call, "sendmsg"))
        return syscall(SYS_sendmsg, fd, &message.msg_hdr, 0);
    if (same(call, "sendmmsg"))
        return syscall(SYS_sendmmsg, fd, &message, 1, 0);
#ifdef SYS_socketcall
    if (same(call, "socketcall-connect"))
        return syscall(SYS_socketcall, SYS_CONNECT, (long[]){fd, (long)to, (long)to->size});
    if (same(call, "socketcall-sendto"))
        return syscall(SYS_socketcall, SYS_SENDTO,
                       (long[]){fd, (long)"x", 1, 0, (long)to, (long)to->size});
    if (same(call, "socketcall-sendmsg"))
        return syscall(SYS_socketcall, SYS_SENDMSG, (long[]){fd, (long)&message.msg_hdr, 0});
    if (same(call, "socketcall-sendmmsg"))
        return syscall(SYS_socketcall, SYS_SENDMMSG, (long[]){fd, (long)&message, 1, 0});
#endif
    errx(EXIT_FAILURE, "unknown call %s", call);
}

int main(int argc, char **argv)
{
    for (char **args = argv + 1; args + 4 <= argv + argc; args += 4) {
        struct address to;
        memset(&to, 0, sizeof(to));
        parse_address(&to, args[2], (uint16_t)number(args[3]));

        int type = same(args[1], "stream") ? SOCK_STREAM : SOCK_DGRAM;
        if (same(args[0], "nonblocking"))
            type |= SOCK_NONBLOCK;
        int fd = (int)must(socket(to.any.sa_family, type, 0), "socket");

        long result = 0;
        for (int left = strstr(args[0], "send") ? 3 : 1; left > 0; left--)
            result = reach(args[0], fd, &to);
        say(result < 0 ? strerrorname_np(errno) : "ok");
        close(fd);
    }
    return EXIT_SUCCESS;
}
