#include "watch/execs.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/file.h"

#define ANSWER_TIMEOUT_USEC (100 * USEC_PER_MSEC)
#define BUFFER_BYTES (4 * 1024 * 1024)
/* A flood of forks must leave the caller time to act. */
#define BATCH_MESSAGES 1024
#define PAYLOAD_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))

static int subscribe(int fd)
{
    enum proc_cn_mcast_op operation = PROC_CN_MCAST_LISTEN;
    char message[PAYLOAD_OFFSET + sizeof(operation)];
    struct nlmsghdr header = {.nlmsg_len = sizeof(message), .nlmsg_type = NLMSG_DONE};
    struct cn_msg request = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof(operation)};

    memcpy(message, &header, sizeof(header));
    memcpy(message + NLMSG_HDRLEN, &request, sizeof(request));
    memcpy(message + PAYLOAD_OFFSET, &operation, sizeof(operation));
    return send(fd, message, sizeof(message), 0) < 0 ? negative_errno() : 0;
}

/* Returns whether the message is an event from the kernel. */
static int receive(int fd, struct proc_event *event)
{
    char message[PAYLOAD_OFFSET + sizeof(*event)] = {0};
    struct sockaddr_nl sender = {0};
    socklen_t size = sizeof(sender);
    ssize_t length = recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&sender, &size);

    if (length < 0)
        return negative_errno();
    memcpy(event, message + PAYLOAD_OFFSET, sizeof(*event));
    return sender.nl_pid == 0 && (size_t)length > PAYLOAD_OFFSET;
}

/* The kernel ignores a listener in another PID or user namespace, and does not say so. */
static int await_answer(int fd)
{
    uint64_t deadline = clock_now_usec() + ANSWER_TIMEOUT_USEC;
    struct proc_event event;

    while (clock_now_usec() < deadline && fd_wait_readable(fd, deadline) > 0)
        if (receive(fd, &event) > 0 && event.what == PROC_EVENT_NONE)
            return event.event_data.ack.err ? -EPERM : 0;
    return -ETIMEDOUT;
}

int execs_open(void)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    cleanup_close int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    int size = BUFFER_BYTES;

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return negative_errno();
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));

    int r = subscribe(fd);
    if (r == 0)
        r = await_answer(fd);
    return r < 0 ? r : fd_take(&fd);
}

int execs_read(int fd, struct pids *pids)
{
    struct proc_event event;
    int r = 0;

    for (int count = 0; r >= 0 && count < BATCH_MESSAGES; count++) {
        r = receive(fd, &event);
        /* These three begin alike. */
        if (r > 0 && (event.what == PROC_EVENT_EXEC || event.what == PROC_EVENT_UID ||
                      event.what == PROC_EVENT_COMM))
            r = pids_add(pids, event.event_data.exec.process_tgid);
    }
    return r == -EAGAIN ? 0 : MIN(r, 0);
}
