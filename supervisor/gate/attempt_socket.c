/* Connects, and sends that name a destination of their own. */
#include <arpa/inet.h>
#include <linux/net.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "gate/attempt.h"
#include "util/file.h"
#include "util/text.h"

/* A message header starts with the address and its length; those of sendmmsg are so far apart. */
#define MESSAGE_WORDS 8

union address {
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
};

struct channel {
    struct caller *caller;
    int fd;
    bool sends;
    uint64_t flags;
    /* These are read when an address first calls for them. */
    char kind[32]; /* as the kernel names it: "TCPv6", "UNIX-STREAM" */
    uint64_t inode;
};

/* A container seldom lets us take a copy of the socket, but its name can be had through /proc. */
static int identify(struct channel *channel)
{
    char link[PROC_NAME_SIZE], path[PROC_NAME_SIZE + sizeof("/proc/")];
    struct stat status;

    if (channel->inode)
        return 0;
    caller_name_fd(channel->caller, channel->fd, link);
    text_format(path, sizeof(path), "/proc/%s", link);
    if (stat(path, &status) < 0)
        return errno == ENOENT ? 0 : -EPERM;
    channel->inode = status.st_ino;
    if (S_ISSOCK(status.st_mode) &&
        getxattr(path, "system.sockprotoname", channel->kind, sizeof(channel->kind) - 1) < 0)
        return -EPERM;
    return 0;
}

/* NULL for what is not recorded. */
static const char *protocol_of(const struct channel *channel)
{
    static const char *const protocols[][2] = {{"TCP", "tcp"},   {"MPTCP", "tcp"}, {"UDP", "udp"},
                                               {"UNIX", "unix"}, {"PING", "icmp"}, {"SCTP", "sctp"},
                                               {"RAW", "raw"}};

    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        bool stream =
            text_equal(protocols[i][1], "tcp") || text_equal(channel->kind, "UNIX-STREAM");

        /* A stream takes no notice of the address of a send, unless that is to open it. */
        if (text_after(channel->kind, protocols[i][0]))
            return channel->sends && stream && !(channel->flags & MSG_FASTOPEN) ? NULL
                                                                                : protocols[i][1];
    }
    return NULL;
}

static int describe_local(struct attempt *attempt, const struct caller *caller, const char *name,
                          size_t length)
{
    cleanup_lookup struct lookup file = LOOKUP_INIT;
    cleanup_buffer struct buffer text = {0};
    int r = 0;

    /* An abstract name may hold NULs anywhere; `ss` shows each as '@' too. */
    for (size_t i = 0; i < length && (!*name || name[i]); i++)
        buffer_add(&text, name[i] ? name + i : "@", 1);
    if (*name) {
        r = lookup_find(&file, caller, AT_FDCWD, buffer_text(&text), LOOKUP_FOLLOW);
        r = attempt_note_lookup(attempt, &file, r);
    }
    attempt->event.connect.address = attempt_keep(attempt, 0, *name ? &file.named : &text);
    attempt->event.connect.port = -1;
    return r;
}

static int describe_remote(struct attempt *attempt, const union address *address)
{
    char text[INET6_ADDRSTRLEN];

    if (address->ipv4.sin_family == AF_INET)
        inet_ntop(AF_INET, &address->ipv4.sin_addr, text, sizeof(text));
    else
        inet_ntop(AF_INET6, &address->ipv6.sin6_addr, text, sizeof(text));
    buffer_add_text(&attempt->texts[0], text);
    attempt->event.connect.address = attempt->texts[0].data;
    attempt->event.connect.port = ntohs(address->ipv4.sin_port);
    return attempt->texts[0].failed ? -ENOMEM : 0;
}

static int add_unread(struct attempt **list, int trouble)
{
    struct attempt *attempt = attempt_add(list, EVENT_CONNECT);

    if (attempt)
        attempt->trouble = trouble;
    return attempt ? 0 : -ENOMEM;
}

static int add_destination(struct attempt **list, struct channel *channel, uint64_t name,
                           uint64_t name_length)
{
    union address address = {.local = {0}};
    size_t length = MIN((uint32_t)name_length, sizeof(address));
    sa_family_t *family = &address.local.sun_family;

    if (!name || length <= sizeof(*family))
        return 0;

    int r = caller_read(channel->caller, name, &address, length);

    if (r == 0)
        r = identify(channel);
    if (r < 0)
        return add_unread(list, r);
    /* IPv4 sends such a datagram all the same. */
    if (*family == AF_UNSPEC && channel->sends && text_after(channel->kind, "UDP") &&
        !strstr(channel->kind, "v6"))
        *family = AF_INET;

    const char *protocol = protocol_of(channel);

    if (!protocol || (*family != AF_INET && *family != AF_INET6 && *family != AF_UNIX) ||
        (*family == AF_UNIX) != text_equal(protocol, "unix"))
        return 0;

    struct attempt *attempt = attempt_add(list, EVENT_CONNECT);

    if (!attempt)
        return -ENOMEM;
    attempt->socket = channel->inode;
    attempt->event.connect.protocol = protocol;
    attempt->event.connect.by_send = channel->sends;
    attempt->trouble = *family == AF_UNIX
                           ? describe_local(attempt, channel->caller, address.local.sun_path,
                                            MIN(length, sizeof(address.local)) - sizeof(*family))
                           : describe_remote(attempt, &address);
    return 0;
}

/* From the last to the first, since each is added to the front. */
static int add_messages(struct attempt **list, struct channel *channel, uint64_t headers,
                        uint32_t count)
{
    struct caller *caller = channel->caller;
    int r = 0;

    for (size_t i = MIN(count, UIO_MAXIOV); r == 0 && i > 0; i--) {
        uint64_t words[2];

        r = caller_read_words(caller, headers + (i - 1) * MESSAGE_WORDS * caller->pointer_size,
                              words, ARRAY_SIZE(words));
        r = r < 0 ? add_unread(list, r) : add_destination(list, channel, words[0], words[1]);
    }
    return r;
}

/* Turns a socketcall into the call that it stands for. */
static int unpack(struct caller *caller, struct call *call)
{
    static const struct {
        uint64_t number;
        enum call_kind kind;
        size_t count;
    } forms[] = {{SYS_CONNECT, CALL_CONNECT, 3},
                 {SYS_SENDTO, CALL_SENDTO, 6},
                 {SYS_SENDMSG, CALL_SENDMSG, 3},
                 {SYS_SENDMMSG, CALL_SENDMMSG, 4}};

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if (forms[i].number == call->arguments[0]) {
            call->kind = forms[i].kind;
            return caller_read_words(caller, call->arguments[1], call->arguments, forms[i].count);
        }
    }
    return 0;
}

int attempt_read_socket(struct attempt **list, struct caller *caller, const struct call *packed)
{
    struct call call = *packed;
    const uint64_t *arguments = call.arguments;
    int r = call.kind == CALL_SOCKETCALL ? unpack(caller, &call) : 0;
    struct channel channel = {caller, (int)arguments[0], .sends = call.kind != CALL_CONNECT,
                              .flags = arguments[call.kind == CALL_SENDMSG ? 2 : 3]};

    if (r < 0)
        return add_unread(list, r);
    switch (call.kind) {
    case CALL_CONNECT:
        return add_destination(list, &channel, arguments[1], arguments[2]);
    case CALL_SENDTO:
        return add_destination(list, &channel, arguments[4], arguments[5]);
    case CALL_SENDMSG:
        return add_messages(list, &channel, arguments[1], 1);
    case CALL_SENDMMSG:
        return add_messages(list, &channel, arguments[1], (uint32_t)arguments[2]);
    default:
        return 0;
    }
}
