#include "util/loop.h"

#include <signal.h>
#include <sys/queue.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "util/base.h"

struct loop_source {
    struct loop *loop;
    LIST_ENTRY(loop_source) siblings;
    TAILQ_ENTRY(loop_source) queue;
    enum loop_priority priority;
    bool queued;
    loop_fd_handler *on_fd;
    loop_handler *on_other;
    void *userdata;

    int fd; /* -1 for a timer */
    bool owns_fd, enabled, is_file;
    uint32_t events, ready_events;

    uint64_t deadline_usec; /* a file that is enabled is due at 0 */
};

struct loop {
    int epoll_fd;
    int timer_fd;      /* the timeout of epoll_wait may be 0.1% late: 100 ms at most */
    uint64_t set_usec; /* what timer_fd is set to; 0 once it has rung */
    bool exiting;
    LIST_HEAD(, loop_source) polled, timed;
    TAILQ_HEAD(, loop_source) queues[LOOP_PRIORITIES];
    /* Room for every descriptor, so that an urgent one is never left out of a look. */
    struct epoll_event *ready;
    size_t source_count, ready_capacity;
};

int loop_new(struct loop **result)
{
    CLEANUP(loop_free) struct loop *loop = malloc(sizeof(*loop));

    if (!loop)
        return -ENOMEM;
    *loop = (struct loop){.epoll_fd = -1, .timer_fd = -1, .set_usec = USEC_NEVER};
    for (size_t i = 0; i < LOOP_PRIORITIES; i++)
        TAILQ_INIT(&loop->queues[i]);
    loop->ready_capacity = 32;
    loop->ready = calloc(loop->ready_capacity, sizeof(*loop->ready));
    if (!loop->ready)
        return -ENOMEM;
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll_fd >= 0)
        loop->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (loop->timer_fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->timer_fd,
                                        &(struct epoll_event){EPOLLIN}) < 0)
        return negative_errno();
    *result = pointer_take(&loop);
    return 0;
}

static void remove_all(struct loop_source *source)
{
    while (source) {
        struct loop_source *next = LIST_NEXT(source, siblings);

        loop_remove(&source);
        source = next;
    }
}

void loop_free(struct loop **pointer)
{
    struct loop *loop = pointer_take(pointer);

    if (!loop)
        return;
    remove_all(LIST_FIRST(&loop->polled));
    remove_all(LIST_FIRST(&loop->timed));
    fd_close(&loop->epoll_fd);
    fd_close(&loop->timer_fd);
    free(loop->ready);
    free(loop);
}

static void enqueue(struct loop_source *source, uint32_t events)
{
    if (!source->queued)
        TAILQ_INSERT_TAIL(&source->loop->queues[source->priority], source, queue);
    source->queued = true;
    source->ready_events |= events;
}

static void dequeue(struct loop_source *source)
{
    if (source->queued)
        TAILQ_REMOVE(&source->loop->queues[source->priority], source, queue);
    source->queued = false;
    source->ready_events = 0;
}

static struct loop_source *first_in_line(const struct loop *loop)
{
    for (size_t i = 0; i < LOOP_PRIORITIES; i++)
        if (!TAILQ_EMPTY(&loop->queues[i]))
            return TAILQ_FIRST(&loop->queues[i]);
    return NULL;
}

/* Returns when the next one will be due. */
static uint64_t enqueue_due(struct loop *loop)
{
    uint64_t now = clock_now_usec(), next = USEC_NEVER;
    struct loop_source *source;

    LIST_FOREACH (source, &loop->timed, siblings) {
        if (source->deadline_usec <= now)
            enqueue(source, source->events);
        else
            next = MIN(next, source->deadline_usec);
    }
    return next;
}

/* Setting it also silences it. */
static int set_alarm(struct loop *loop, uint64_t usec)
{
    struct itimerspec alarm = {0};

    if (usec == loop->set_usec)
        return 0;
    if (usec != USEC_NEVER)
        alarm.it_value =
            (struct timespec){(time_t)(usec / USEC_PER_SEC), (long)(usec % USEC_PER_SEC * 1000)};
    if (timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME, &alarm, NULL) < 0)
        return negative_errno();
    loop->set_usec = usec;
    return 0;
}

/* Waits only if nothing is in line. */
static int look(struct loop *loop)
{
    uint64_t next_usec = enqueue_due(loop);
    bool idle = !first_in_line(loop);
    int r = idle ? set_alarm(loop, next_usec) : 0;

    if (r < 0)
        return r;

    int count = epoll_wait(loop->epoll_fd, loop->ready, (int)loop->ready_capacity, idle ? -1 : 0);

    if (count < 0 && errno != EINTR)
        return negative_errno();
    for (int i = 0; i < count; i++) {
        if (loop->ready[i].data.ptr)
            enqueue(loop->ready[i].data.ptr, loop->ready[i].events);
        else
            loop->set_usec = 0;
    }
    enqueue_due(loop);
    return 0;
}

static void dispatch(struct loop_source *source)
{
    uint32_t events = source->ready_events;
    struct signalfd_siginfo info;

    dequeue(source);
    if (source->on_fd) {
        source->on_fd(source, source->fd, events, source->userdata);
    } else if (source->fd < 0) {
        source->deadline_usec = USEC_NEVER;
        source->on_other(source->userdata);
    } else if (read(source->fd, &info, sizeof(info)) > 0) {
        source->on_other(source->userdata);
    }
}

int loop_run(struct loop *loop)
{
    while (!loop->exiting) {
        int r = look(loop);

        if (r < 0)
            return r;
        if (first_in_line(loop))
            dispatch(first_in_line(loop));
    }
    return 0;
}

void loop_exit(struct loop *loop)
{
    loop->exiting = true;
}

static struct loop_source *source_new(struct loop *loop, int fd, void *userdata)
{
    if (loop->source_count + 1 == loop->ready_capacity) {
        struct epoll_event *ready =
            reallocarray(loop->ready, 2 * loop->ready_capacity, sizeof(*ready));

        if (!ready)
            return NULL;
        loop->ready = ready;
        loop->ready_capacity *= 2;
    }

    struct loop_source *source = malloc(sizeof(*source));

    if (!source)
        return NULL;
    *source = (struct loop_source){.loop = loop,
                                   .priority = LOOP_NORMAL,
                                   .userdata = userdata,
                                   .fd = fd,
                                   .deadline_usec = USEC_NEVER};
    LIST_INSERT_HEAD(fd < 0 ? &loop->timed : &loop->polled, source, siblings);
    loop->source_count++;
    return source;
}

void loop_remove(struct loop_source **pointer)
{
    struct loop_source *source = pointer_take(pointer);

    if (!source)
        return;
    loop_enable(source, false);
    dequeue(source);
    LIST_REMOVE(source, siblings);
    source->loop->source_count--;
    if (source->owns_fd)
        fd_close(&source->fd);
    free(source);
}

static int tell_kernel(struct loop_source *source, int operation, uint32_t events)
{
    struct epoll_event wanted = {events, {.ptr = source}};

    return source->is_file || epoll_ctl(source->loop->epoll_fd, operation, source->fd, &wanted) == 0
               ? 0
               : negative_errno();
}

int loop_enable(struct loop_source *source, bool enabled)
{
    if (!source || source->enabled == enabled)
        return 0;

    int r = tell_kernel(source, enabled ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, source->events);

    if (r < 0 && enabled)
        return r;
    source->enabled = enabled;
    source->deadline_usec = enabled && source->is_file ? 0 : USEC_NEVER;
    dequeue(source);
    return 0;
}

int loop_set_events(struct loop_source *source, uint32_t events)
{
    if (!source || source->events == events)
        return 0;

    int r = source->enabled ? tell_kernel(source, EPOLL_CTL_MOD, events) : 0;

    if (r == 0) {
        source->events = events;
        dequeue(source);
    }
    return r;
}

void loop_set_priority(struct loop_source *source, enum loop_priority priority)
{
    if (!source)
        return;

    bool queued = source->queued;
    uint32_t events = source->ready_events;

    dequeue(source);
    source->priority = priority;
    if (queued)
        enqueue(source, events);
}

int loop_source_fd(const struct loop_source *source)
{
    return source ? source->fd : -EBADF;
}

int loop_add_fd(struct loop *loop, struct loop_source **result, int fd, uint32_t events,
                loop_fd_handler *handler, void *userdata)
{
    if (fd < 0)
        return -EBADF;

    struct loop_source *source = source_new(loop, fd, userdata);

    if (!source)
        return -ENOMEM;
    source->on_fd = handler;
    source->events = events;

    int r = loop_enable(source, true);

    /* That is how epoll refuses an ordinary file. */
    if (r == -EPERM) {
        source->is_file = true;
        LIST_REMOVE(source, siblings);
        LIST_INSERT_HEAD(&loop->timed, source, siblings);
        r = loop_enable(source, true);
    }
    if (r < 0)
        loop_remove(&source);
    else if (result)
        *result = source;
    return r;
}

int loop_take_fd(struct loop *loop, struct loop_source **source, int *fd, uint32_t events,
                 loop_fd_handler *handler, void *userdata)
{
    int r = *fd < 0 ? *fd : loop_add_fd(loop, source, *fd, events, handler, userdata);

    if (r < 0)
        return r;
    (*source)->owns_fd = true;
    *fd = -1;
    return 0;
}

static void exit_on_signal(void *loop)
{
    loop_exit(loop);
}

int loop_add_signal(struct loop *loop, int signal, loop_handler *handler, void *userdata)
{
    struct loop_source *source;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, signal);
    sigprocmask(SIG_BLOCK, &set, NULL);

    cleanup_close int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    int r = fd < 0 ? negative_errno()
                   : loop_take_fd(loop, &source, &fd, EPOLLIN, NULL, handler ? userdata : loop);

    if (r == 0)
        source->on_other = handler ? handler : exit_on_signal;
    return r;
}

int timer_add(struct loop *loop, struct loop_source **timer, loop_handler *handler, void *userdata)
{
    *timer = source_new(loop, -1, userdata);
    if (!*timer)
        return -ENOMEM;
    (*timer)->on_other = handler;
    return 0;
}

void timer_set(struct loop_source *timer, uint64_t deadline_usec)
{
    if (!timer)
        return;
    dequeue(timer);
    timer->deadline_usec = deadline_usec;
}

void timer_set_in(struct loop_source *timer, uint64_t delay_usec)
{
    timer_set(timer, delay_usec == USEC_NEVER ? USEC_NEVER : clock_now_usec() + delay_usec);
}

void timer_hasten(struct loop_source *timer, uint64_t delay_usec)
{
    uint64_t deadline = clock_now_usec() + delay_usec;

    if (timer && deadline < timer->deadline_usec)
        timer_set(timer, deadline);
}

bool timer_is_set(const struct loop_source *timer)
{
    return timer && timer->deadline_usec != USEC_NEVER;
}
