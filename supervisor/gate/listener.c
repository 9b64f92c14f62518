#include "gate/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "util/file.h"

/* Since Linux 6.6: hands the CPU straight to us, and back. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1UL

struct exec_listener {
    int fd;
    int queue[2];
    exec_judge judge;
    void *userdata;
};

/*
 * Until a call has been received, a signal fails it with EINTR. So a thread does nothing else,
 * and the loop, which may be busy, gets the calls through a pipe.
 */
static void *receive_calls(void *argument)
{
    struct exec_listener *listener = argument;
    struct pollfd state = {.fd = listener->fd};

    while (!(state.revents & (POLLHUP | POLLNVAL))) {
        struct seccomp_notif call = {0};

        if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            fd_write_all(listener->queue[1], &call, sizeof(call));
        else
            poll(&state, 1, 0);
    }
    return NULL;
}

static void answer(const struct exec_listener *listener, uint64_t id, int code)
{
    struct seccomp_notif_resp response = {
        .id = id, .error = code, .flags = code == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};

    ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static int on_call(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct exec_listener *listener = userdata;
    CLEANUP(attempt_free) struct attempt attempt = {0};
    struct seccomp_notif call;

    if (read(fd, &call, sizeof(call)) != sizeof(call))
        return 0;

    int r = attempt_read(&attempt, &call);

    /* If the caller is still waiting, all that was read under its pid was its own. */
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) < 0)
        return 0;
    /* What we cannot find is failed here, lest the kernel find it and run it unjudged. */
    if (r == 0 || r == -EPERM)
        r = listener->judge(listener->userdata, &attempt, r) ? 0 : -EPERM;
    answer(listener, call.id, r);
    return 0;
}

static void *let_calls_through(void *argument)
{
    struct exec_listener *listener = argument;
    struct seccomp_notif call;

    while (read(listener->queue[0], &call, sizeof(call)) == sizeof(call))
        answer(listener, call.id, 0);
    return NULL;
}

static int start_thread(void *(*body)(void *), struct exec_listener *listener)
{
    pthread_t thread;
    int r = pthread_create(&thread, NULL, body, listener);

    return r == 0 ? -pthread_detach(thread) : -r;
}

int exec_listener_start(struct exec_listener **result, sd_event *loop, int fd, exec_judge judge,
                        void *userdata)
{
    struct exec_listener *listener = *result = malloc(sizeof(*listener));

    if (!listener) {
        close(fd);
        return -ENOMEM;
    }
    *listener = (struct exec_listener){fd, {-1, -1}, judge, userdata};
    ioctl(fd, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
    if (pipe2(listener->queue, O_CLOEXEC) < 0)
        return negative_errno();

    int r = sd_event_add_io(loop, NULL, listener->queue[0], EPOLLIN, on_call, listener);
    return r < 0 ? r : start_thread(receive_calls, listener);
}

void exec_listener_stand_down(struct exec_listener *listener)
{
    if (listener)
        start_thread(let_calls_through, listener);
}
