/*
 * Reading a call follows the job's own paths, which can block, so the loop never does it. And until
 * a call has been received, a signal can fail it with EINTR, so one thread should always be free.
 */
#include "gate/listener.h"

#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "util/clock.h"
#include "util/process.h"
#include "util/text.h"

/* Since Linux 6.6: hands the CPU straight to us, and back. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1UL

#define READERS 8
/* Each call wakes all that wait for one, at 3 microseconds each, so the others are parked. */
#define READERS_WAITING 2
/* The shortest that the scheduler gives. From Linux 6.12 on, it puts a woken thread first. */
#define SLICE_NSEC 100000
#define LEASES 128
/* Asking /proc who a thread is costs more than all the rest. No pid comes round again so soon. */
#define LEASE_USEC (10 * USEC_PER_MSEC)
/* Older kernels leave a thread waiting for calls when no process is left to make any. */
#define WAKE_SIGNAL SIGURG

struct lease {
    pid_t thread;
    unsigned execs;
    uint64_t until_usec;
    uint64_t start_ticks;
    struct actor actor;
};

struct reader {
    struct listener *listener;
    pthread_t thread;
    _Atomic uint64_t received, first_id, last_id;
    struct lease leases[LEASES];
};

struct listener {
    struct reception *reception;
    int fd;
    size_t running;
    _Atomic unsigned waiting;
    sem_t unpark;
    struct reader readers[READERS];
};

void listener_answer(const struct listener *listener, uint64_t id, int error)
{
    struct seccomp_notif_resp response = {
        .id = id, .error = -error, .flags = error == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};

    TEMP_FAILURE_RETRY(ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

/* Returns 1 if the process is not the one that the lease was last for. */
static int renew(struct lease *lease, pid_t thread, unsigned execs, uint64_t now)
{
    cleanup_buffer struct buffer status = {0};
    struct process_identity identity;
    uint64_t pid = (uint64_t)thread;

    if (lease->thread == thread && lease->execs == execs && now < lease->until_usec)
        return 0;
    if (process_identify(thread, &identity) < 0)
        return -ESRCH;
    if (identity.threads > 1 && (process_read(thread, "status", &status) < 0 ||
                                 field_find(buffer_text(&status), "Tgid", &pid) < 0 ||
                                 process_identify((pid_t)pid, &identity) < 0))
        return -ESRCH;

    bool other = lease->actor.pid != (pid_t)pid || lease->start_ticks != identity.start_ticks;

    *lease = (struct lease){thread, execs, now + LEASE_USEC, identity.start_ticks,
                            actor_make((pid_t)pid, identity.ppid, identity.comm)};
    return other;
}

/* Returns whether the answer is left to the loop. */
static bool pass_on(struct listener *listener, const struct seccomp_notif *notice,
                    const struct lease *lease, struct attempt *list, bool held)
{
    uint64_t now = clock_now_usec();

    for (struct attempt *attempt = list; attempt; attempt = attempt->next) {
        attempt->event.time_usec = now;
        attempt->event.actor = lease->actor;
        attempt->start_ticks = lease->start_ticks;
        attempt->listener = held ? listener : NULL;
        attempt->id = notice->id;
        attempt->more = attempt->next != NULL;
    }
    /* If the caller is still waiting, all that was read under its pid was its own. */
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice->id) == 0 &&
        queue_add(&listener->reception->queue, list, held))
        return held;
    attempts_free(list);
    return false;
}

static void take_call(struct reader *reader, const struct seccomp_notif *notice)
{
    struct reception *reception = reader->listener->reception;
    struct lease *lease = &reader->leases[notice->pid % LEASES];
    struct caller caller = {reception->proc_fd, (pid_t)notice->pid};
    struct attempt *list = NULL;
    struct call call;

    call_decode(&notice->data, &call);

    bool judged =
        call.kind == CALL_EXEC || (call.kind >= CALL_CONNECT && reception->holds_connects);
    /* A process's first call waits too, so that it is still there to be watched for its exit. */
    int first = renew(lease, caller.thread, reception->execs, clock_now_usec());

    caller.pid = lease->actor.pid;
    caller.pointer_size = call.pointer_size;
    reception->execs += call.kind == CALL_EXEC;
    if (first < 0 || attempt_read(&list, &caller, &call) < 0) {
        attempts_free(list);
        reception->unread +=
            ioctl(reader->listener->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice->id) == 0;
        listener_answer(reader->listener, notice->id, judged ? ENOMEM : 0);
        return;
    }
    if (first && !list)
        *lease = (struct lease){0};
    if (!list || !pass_on(reader->listener, notice, lease, list, judged || first))
        listener_answer(reader->listener, notice->id, 0);
}

static bool is_deserted(const struct listener *listener)
{
    struct pollfd state = {.fd = listener->fd};

    return poll(&state, 1, 0) > 0 && state.revents & (POLLHUP | POLLNVAL);
}

static void prepare_thread(void)
{
    /* The first version of the kernel's struct sched_attr, whose header clashes with libc's. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_nsec, deadline_nsec, period_nsec;
    } schedule = {sizeof(schedule), SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                  .runtime_nsec = SLICE_NSEC};
    sigset_t wake;

    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &schedule, 0);
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &wake, NULL);
}

static int receive(struct listener *listener, struct seccomp_notif *notice)
{
    if (listener->waiting >= READERS_WAITING && sem_wait(&listener->unpark) < 0)
        return -1;
    listener->waiting++;

    int r = ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, notice), woken = 0;

    if (--listener->waiting == 0 && sem_getvalue(&listener->unpark, &woken) == 0 &&
        woken < READERS_WAITING)
        sem_post(&listener->unpark);
    return r;
}

static void *read_calls(void *argument)
{
    struct reader *reader = argument;
    struct listener *listener = reader->listener;

    prepare_thread();
    for (;;) {
        struct seccomp_notif notice = {0};

        if (receive(listener, &notice) < 0) {
            if (is_deserted(listener))
                return NULL;
            continue;
        }
        reader->last_id = notice.id;
        if (reader->received == 0)
            reader->first_id = notice.id;
        reader->received++;
        if (listener->reception->queue.closed)
            listener_answer(listener, notice.id, 0);
        else
            take_call(reader, &notice);
    }
}

int listener_start(struct listener **result, struct reception *reception, int fd)
{
    struct listener *listener = *result = calloc(1, sizeof(*listener));
    int r = 0;

    if (!listener) {
        close(fd);
        return -ENOMEM;
    }
    listener->reception = reception;
    listener->fd = fd;
    sem_init(&listener->unpark, 0, 0);
    ioctl(fd, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
    while (r == 0 && listener->running < READERS) {
        struct reader *reader = &listener->readers[listener->running];

        reader->listener = listener;
        r = -pthread_create(&reader->thread, NULL, read_calls, reader);
        listener->running += r == 0;
    }
    if (listener->running > 0)
        return 0;
    listener_free(pointer_take(result));
    return r;
}

/* The kernel numbers the calls in a row, from a random start. */
uint64_t listener_count_interrupted(const struct listener *listener)
{
    uint64_t first = UINT64_MAX, last = 0, received = 0;

    for (const struct reader *reader = listener->readers; reader < listener->readers + READERS;
         reader++) {
        if (reader->received == 0)
            continue;
        received += reader->received;
        first = MIN(first, reader->first_id);
        last = MAX(last, reader->last_id);
    }
    return received > 0 ? less(last - first + 1, received) : 0;
}

static void wake_up(int signal)
{
}

bool listener_retire(struct listener *listener)
{
    if (!is_deserted(listener))
        return false;
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = wake_up}, NULL);
    while (listener->running > 0 &&
           pthread_tryjoin_np(listener->readers[listener->running - 1].thread, NULL) == 0)
        listener->running--;
    for (size_t i = 0; i < listener->running; i++)
        pthread_kill(listener->readers[i].thread, WAKE_SIGNAL);
    return listener->running == 0;
}

void listener_free(struct listener *listener)
{
    close(listener->fd);
    free(listener);
}
