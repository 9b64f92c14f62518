/* Connects, and sends that name a destination of their own. */
#pragma once

#include "path_walk.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_SEQPACKET 5
#define MSG_FASTOPEN 0x20000000
#define EINPROGRESS 115
#define MESSAGES_MAX 1024

/* The calls that socketcall multiplexes. */
#define SYS_CONNECT 3
#define SYS_SENDTO 11
#define SYS_SENDMSG 16
#define SYS_SENDMMSG 20

/* The three kinds of struct sockaddr, laid over each other. */
struct address {
    __u16 family;
    union {
        char path[110];
        struct {
            __be16 port;
            __u8 ipv4[4]; /* IPv6 has its flow label here */
            __u8 ipv6[16];
        };
    };
};

/* A stream of datagrams to one place is one event. Forgetting one only repeats the event. */
struct destination {
    __u64 process_start_nsec;
    __u32 socket_inode;
    __u32 error;
    struct address address;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, struct destination);
    __type(value, __u8);
} destinations SEC(".maps");

/* The socket's own idea of its peer cannot be changed by another thread, as the argument can. */
static __always_inline void address_from_socket(struct address *address, struct sock *sock)
{
    __be16 port = BPF_CORE_READ(sock, __sk_common.skc_dport);

    if (!port || BPF_CORE_READ(sock, __sk_common.skc_family) != address->family)
        return;
    address->port = port;
    if (address->family == AF_INET)
        bpf_core_read(address->ipv4, sizeof(address->ipv4), &sock->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
        bpf_core_read(address->ipv6, sizeof(address->ipv6), &sock->__sk_common.skc_v6_daddr);
}

static __always_inline bool send_is_news(const struct destination *destination, struct sock *sock,
                                         __u64 flags)
{
    __u16 type = BPF_CORE_READ(sock, sk_type);
    __u8 seen = 1;

    if (type == SOCK_STREAM)
        return flags & MSG_FASTOPEN;
    if (type == SOCK_SEQPACKET && destination->address.family == AF_UNIX)
        return false;
    if (bpf_map_lookup_elem(&destinations, destination))
        return false;
    bpf_map_update_elem(&destinations, destination, &seen, BPF_ANY);
    return true;
}

__noinline int trace_connect(struct scratch *scratch, __u64 name, __u64 length, __u64 send_flags)
{
    struct destination destination = {0};
    struct address *address = &destination.address;

    if (!scratch)
        return 0;

    struct file *file = file_of((int)scratch->call.arguments[0]);
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sock = BPF_CORE_READ(socket, sk);

    length = AT_MOST((__u32)length, sizeof(*address));
    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK ||
        bpf_probe_read_user(address, length, (void *)name) < 0 ||
        (address->family != AF_UNIX && address->family != AF_INET && address->family != AF_INET6))
        return 0;

    record_begin(scratch, TRACE_CONNECT);
    scratch->header.protocol = BPF_CORE_READ(sock, sk_protocol);
    if (scratch->header.error == EINPROGRESS)
        scratch->header.error = 0;
    if (scratch->call.call != CALL_CONNECT) {
        destination.process_start_nsec = scratch->member.start_nsec;
        destination.socket_inode = (__u32)BPF_CORE_READ(file, f_inode, i_ino);
        destination.error = scratch->header.error;
        if (!send_is_news(&destination, sock, send_flags))
            return 0;
        scratch->header.flags |= TRACE_BY_SEND;
    } else if (!scratch->header.error && address->family != AF_UNIX) {
        address_from_socket(address, sock);
    }

    __builtin_memcpy(scratch->parts, address, sizeof(*address));
    scratch->length = (__u32)length;
    part_end(scratch);
    if (address->family == AF_UNIX && address->path[0])
        part_add_base(scratch, AT_FDCWD, address->path[0]);
    return record_emit(scratch);
}

/* A message header starts with the address and its length; sendmmsg's are eight words apart. */
static long trace_message(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    const struct syscall *call = &scratch->call;
    __u64 name, length;

    syscall_read_word(call, call->arguments[1], (__u64)index * 8, &name);
    syscall_read_word(call, call->arguments[1], (__u64)index * 8 + 1, &length);
    if (name)
        trace_connect(scratch, name, length,
                      call->call == CALL_SENDMSG ? call->arguments[2] : call->arguments[3]);
    return 0;
}

__noinline int trace_messages(struct scratch *scratch)
{
    __u32 count = 1;

    if (!scratch)
        return 0;
    if (scratch->call.call == CALL_SENDMMSG && scratch->call.result > 0)
        count = scratch->call.result < MESSAGES_MAX ? (__u32)scratch->call.result : MESSAGES_MAX;
    bpf_loop(count, trace_message, &scratch, 0);
    return 0;
}

/* Turns a socketcall into the call that it stands for. */
__noinline int socketcall_unpack(struct scratch *scratch)
{
    if (!scratch)
        return 0;

    struct syscall *call = &scratch->call;
    __u64 vector = call->arguments[1];

    if (call->arguments[0] == SYS_CONNECT)
        call->call = CALL_CONNECT;
    else if (call->arguments[0] == SYS_SENDTO)
        call->call = CALL_SENDTO;
    else if (call->arguments[0] == SYS_SENDMSG)
        call->call = CALL_SENDMSG;
    else if (call->arguments[0] == SYS_SENDMMSG)
        call->call = CALL_SENDMMSG;
    else
        return 0;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        syscall_read_word(call, vector, (__u64)i, &call->arguments[i]);
    return 0;
}
