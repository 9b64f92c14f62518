#include "trace/decode.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "util/json.h"
#include "util/path.h"
#include "util/text.h"

/* The kernel's own codes for "interrupted, to be restarted", which no program ever sees. */
#define ERESTART_FIRST 512
#define ERESTART_LAST 516

struct part {
    const char *data;
    size_t length;
};

static int split_parts(const struct trace_header *header, size_t size, struct part *parts)
{
    const char *next = (const char *)(header + 1);
    size_t left = size - sizeof(*header);

    for (size_t i = 0; i < TRACE_PARTS_MAX; i++) {
        parts[i] = (struct part){next, header->part_lengths[i]};
        if (parts[i].length > left)
            return -EBADMSG;
        next += parts[i].length;
        left -= parts[i].length;
    }
    return 0;
}

/* The kernel lists the components from the file upwards. */
static const char *walked_path(struct buffer *out, struct part walk)
{
    buffer_clear(out);
    for (size_t end = walk.length; end > 0;) {
        const char *previous = memrchr(walk.data, '\0', --end);
        size_t start = previous ? (size_t)(previous - walk.data) + 1 : 0;

        path_extend(out, walk.data + start, end - start);
        end = start;
    }
    if (out->length == 0)
        buffer_add(out, "/", 1);
    return buffer_text(out);
}

static const char *named_path(struct buffer *out, struct part base, struct part name)
{
    if (name.length == 0)
        return NULL;
    walked_path(out, base);
    path_extend(out, name.data, strnlen(name.data, name.length));
    return buffer_text(out);
}

/* Only a name with a folder part can have gone through a symlink that the kernel has not undone. */
static void decode_path(struct decoder *decoder, const struct part *parts, struct event *event)
{
    struct buffer *written = &decoder->texts[2];
    size_t length = strnlen(parts[1].data, parts[1].length);

    event->path = named_path(&decoder->texts[0], parts[0], parts[1]);
    while (length > 0 && parts[1].data[length - 1] == '/')
        length--;
    if (!decoder->keeps_written_paths || !memchr(parts[1].data, '/', length))
        return;
    walked_path(written, parts[0]);
    buffer_printf(written, "/%.*s", (int)length, parts[1].data);
    event->written_path = buffer_text(written);
}

static void decode_exec(struct decoder *decoder, const struct part *parts, struct event *event)
{
    struct buffer *arguments = &decoder->texts[3];

    event->kind = EVENT_EXEC;
    event->path = named_path(&decoder->texts[0], parts[1], parts[2]);
    event->exec.cwd = walked_path(&decoder->texts[1], parts[0]);
    event->exec.exe = parts[3].length > 0 ? walked_path(&decoder->texts[2], parts[3]) : NULL;
    event->exec.script = parts[4].length > 0 ? walked_path(&decoder->texts[4], parts[4]) : NULL;

    buffer_clear(arguments);
    buffer_add(arguments, parts[5].data, parts[5].length);
    if (parts[5].length > 0 && parts[5].data[parts[5].length - 1] != '\0')
        buffer_add(arguments, "", 1);
    event->exec.arguments = buffer_text(arguments);
    event->exec.arguments_length = arguments->length;
}

static int decode_exit(struct part part, struct event *event)
{
    struct trace_exit details;

    if (part.length != sizeof(details))
        return -EBADMSG;
    memcpy(&details, part.data, sizeof(details));
    event->kind = EVENT_EXIT;
    event->exit.status = (int)details.status;
    event->exit.cpu_usec = details.cpu_nsec / 1000;
    event->exit.peak_rss_bytes = details.peak_rss_pages * (unsigned)getpagesize();
    return 0;
}

static const char *protocol_name(unsigned protocol)
{
    switch (protocol) {
    case IPPROTO_TCP:
    case IPPROTO_MPTCP:
        return "tcp";
    case IPPROTO_UDP:
    case IPPROTO_UDPLITE:
        return "udp";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        return "icmp";
    case IPPROTO_SCTP:
        return "sctp";
    default:
        return "raw";
    }
}

static const char *unix_address(struct buffer *out, struct part name, struct part base)
{
    if (name.length > 0 && name.data[0] != '\0')
        return named_path(out, base, name);

    /* An abstract name may hold NULs anywhere; `ss` shows each as '@' too. */
    buffer_clear(out);
    for (size_t i = 0; i < name.length; i++)
        buffer_add(out, name.data[i] ? name.data + i : "@", 1);
    return buffer_text(out);
}

static int decode_connect(struct decoder *decoder, const struct trace_header *header,
                          const struct part *parts, struct event *event)
{
    union {
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    } address = {.local = {0}};
    size_t length = MIN(parts[0].length, sizeof(address.local));
    size_t family_size = sizeof(address.local.sun_family);
    char text[INET6_ADDRSTRLEN];

    if (length < family_size)
        return -EBADMSG;
    memcpy(&address, parts[0].data, length);
    event->kind = EVENT_CONNECT;
    event->connect.by_send = header->flags & TRACE_BY_SEND;
    if (address.local.sun_family == AF_UNIX) {
        struct part name = {address.local.sun_path, length - family_size};

        event->connect.protocol = "unix";
        event->connect.address = unix_address(&decoder->texts[0], name, parts[1]);
        event->connect.port = -1;
        return 0;
    }

    if (address.ipv4.sin_family == AF_INET)
        inet_ntop(AF_INET, &address.ipv4.sin_addr, text, sizeof(text));
    else
        inet_ntop(AF_INET6, &address.ipv6.sin6_addr, text, sizeof(text));
    buffer_clear(&decoder->texts[0]);
    buffer_add_text(&decoder->texts[0], text);
    event->connect.protocol = protocol_name(header->protocol);
    event->connect.address = buffer_text(&decoder->texts[0]);
    event->connect.port = ntohs(address.ipv4.sin_port);
    return 0;
}

static void make_gap(struct event *event, const char *reason)
{
    event->kind = EVENT_GAP;
    event->gap.lost = UNMEASURED;
    event->gap.reason = reason;
}

static int decode_body(struct decoder *decoder, const struct trace_header *header,
                       const struct part *parts, struct event *event)
{
    switch (header->type) {
    case TRACE_FORK:
    case TRACE_WAITING:
    case TRACE_ENTERED:
    case TRACE_LEFT:
        event->kind = EVENT_FORK;
        return 0;
    case TRACE_EXEC:
    case TRACE_DENIED_EXEC:
        decode_exec(decoder, parts, event);
        return 0;
    case TRACE_EXIT:
        return decode_exit(parts[0], event);
    case TRACE_OPEN:
        event->kind = EVENT_OPEN;
        decode_path(decoder, parts, event);
        event->open.write = header->flags & TRACE_WRITE;
        return 0;
    case TRACE_DELETE:
        event->kind = EVENT_DELETE;
        decode_path(decoder, parts, event);
        return 0;
    case TRACE_RENAME:
        event->kind = EVENT_RENAME;
        event->path = named_path(&decoder->texts[0], parts[0], parts[1]);
        event->rename.to = named_path(&decoder->texts[1], parts[2], parts[3]);
        event->rename.exchange = header->flags & TRACE_EXCHANGE;
        return 0;
    case TRACE_CONNECT:
    case TRACE_DENIED_CONNECT:
        return decode_connect(decoder, header, parts, event);
    case TRACE_IO_URING:
        make_gap(event, GAP_IO_URING);
        return 0;
    case TRACE_WITHHELD:
        make_gap(event, "the process runs with privileges that the job's owner lacks, so the "
                        "details of what it does are withheld");
        return 0;
    case TRACE_MOVED:
        make_gap(event, NULL);
        event->path = named_path(&decoder->texts[0], parts[1], parts[0]);
        return event->path ? 0 : -EBADMSG;
    default:
        return -EBADMSG;
    }
}

static uint64_t since_origin(const struct decoder *decoder, uint64_t nsec)
{
    return nsec / 1000 > decoder->origin_usec ? nsec / 1000 - decoder->origin_usec : 0;
}

int decode_record(struct decoder *decoder, const struct trace_header *header, size_t size,
                  struct event *event)
{
    struct part parts[TRACE_PARTS_MAX];

    if (size < sizeof(*header) || split_parts(header, size, parts) < 0)
        return -EBADMSG;

    bool restarted = header->error >= ERESTART_FIRST && header->error <= ERESTART_LAST;

    *event = (struct event){
        .time_usec = since_origin(decoder, header->time_nsec),
        .actor = {.pid = (pid_t)header->pid,
                  .ppid = (pid_t)header->ppid,
                  .born_usec = since_origin(decoder, header->start_nsec)},
        .error = restarted ? EINTR : header->error,
        .truncated = header->flags & TRACE_TRUNCATED,
    };
    memcpy(event->actor.comm, header->comm, strnlen(header->comm, sizeof(header->comm) - 1));

    int r = decode_body(decoder, header, parts, event);
    for (size_t i = 0; i < ARRAY_SIZE(decoder->texts); i++) {
        if (decoder->texts[i].failed) {
            buffer_clear(&decoder->texts[i]);
            r = -ENOMEM;
        }
    }
    return r;
}

void decoder_free(struct decoder *decoder)
{
    for (size_t i = 0; i < ARRAY_SIZE(decoder->texts); i++)
        buffer_free(&decoder->texts[i]);
}
