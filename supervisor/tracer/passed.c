#include "tracer/passed.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>

#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

#define INTERRUPT_NSEC 2000000
/* The type of a cgroup's file handle. */
#define FILEID_KERNFS 0xfe

static void do_nothing(int signal)
{
}

int passed_init(void)
{
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    return sigaction(SIGALRM, &action, NULL) < 0 || sigprocmask(SIG_UNBLOCK, &set, NULL) < 0
               ? negative_errno()
               : 0;
}

/*
 * The kernel releases the files that a call has dropped unseen as that call returns, and a signal
 * is what ends a socket's lingering there.
 */
static bool start_interrupting(timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    struct timespec period = {0, INTERRUPT_NSEC};

    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, timer) < 0)
        return false;
    timer_settime(*timer, 0, &(struct itimerspec){period, period}, NULL);
    return true;
}

ssize_t passed_receive(int fd, void *data, size_t size, int *passed_fd)
{
    ssize_t length = recv(fd, data, size, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);

    *passed_fd = -1;
    if (length != (ssize_t)size)
        return length < 0 ? negative_errno() : length;

    timer_t timer;
    bool timed = start_interrupting(&timer);

    length = message_receive(fd, data, size, passed_fd);
    if (timed)
        timer_delete(timer);
    return length;
}

void passed_hang_up(int fd)
{
    timer_t timer;
    bool timed = start_interrupting(&timer);

    close(fd);
    if (timed)
        timer_delete(timer);
}

bool passed_is_pidfd(int fd)
{
    char path[32], name[PATH_MAX];

    text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
    link_read(AT_FDCWD, path, name);
    return text_equal(name, "anon_inode:[pidfd]") || text_after(name, "pidfd:[");
}

bool passed_is_cgroup(int fd)
{
    union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } name = {.handle.handle_bytes = MAX_HANDLE_SZ};
    int mount_id;

    /* A handle is made without asking any server, and statfs is safe once that shows kernfs. */
    return name_to_handle_at(fd, "", &name.handle, &mount_id, AT_EMPTY_PATH) == 0 &&
           name.handle.handle_type == FILEID_KERNFS && fd_is_cgroup(fd);
}

struct discard {
    int fd;
    atomic_uint *pending;
};

static void *close_and_count(void *argument)
{
    cleanup_free struct discard *discard = argument;

    close(discard->fd);
    --*discard->pending;
    return NULL;
}

/* With no thread to be had it stays open, and counted. */
void passed_discard(int fd, atomic_uint *pending)
{
    struct discard *discard = malloc(sizeof(*discard));
    pthread_t thread;

    ++*pending;
    if (!discard)
        return;
    *discard = (struct discard){fd, pending};
    if (pthread_create(&thread, NULL, close_and_count, discard) == 0)
        pthread_detach(thread);
    else
        free(discard);
}
