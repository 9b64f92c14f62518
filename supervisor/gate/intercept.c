#include "gate/intercept.h"

#include <fcntl.h>

#include "gate/listener.h"
#include "gate/roll.h"
#include "halter/trace_abi.h"
#include "util/hash.h"
#include "util/loop.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

/* The rest between reads. Waking for each event would double what a call costs. */
#define REST_USEC (10 * USEC_PER_MSEC)
#define HURRIED_REST_USEC USEC_PER_MSEC
#define SWEEP_USEC USEC_PER_SEC
#define DESTINATIONS 4096

struct intercept {
    struct intercept_handlers handlers;
    struct intercept_needs needs;
    struct reception reception;
    struct roll roll;
    struct listener **listeners;
    size_t listener_count, listener_capacity;
    struct loop_source *rest_timer;
    uint64_t sweep_due_usec;
    uint64_t interrupted; /* at listeners that are gone */
    bool busy;
    /* A stream of datagrams to one place is one event. Forgetting one only repeats the event. */
    uint64_t destinations[DESTINATIONS];
};

static void emit(void *userdata, const struct event *event)
{
    struct intercept *intercept = userdata;
    bool was_busy = intercept->busy;

    intercept->busy = true;
    intercept->handlers.event(intercept->handlers.userdata, event);
    intercept->busy = was_busy;
    if (!was_busy)
        intercept->handlers.drained(intercept->handlers.userdata);
}

static bool is_judged(const struct intercept *intercept, const struct event *event)
{
    if (event->kind == EVENT_EXEC)
        return intercept->needs.judge_execs;
    return event->kind == EVENT_CONNECT && intercept->needs.judge_connects &&
           (!event->connect.protocol || event_can_be_denied(event));
}

/* Returns the errno to fail the call with, or 0. */
static int decide(struct intercept *intercept, const struct attempt *attempt)
{
    const struct event *event = &attempt->event;

    /* It would connect past the filter. Programs that use it can do without. */
    if (event->kind == EVENT_GAP && intercept->needs.judge_connects &&
        text_equal(event->gap.reason, GAP_IO_URING))
        return ENOSYS;
    if (!is_judged(intercept, event))
        return 0;
    /* What we cannot find is failed here, lest the kernel find it and run it unjudged. */
    if (event->error || (attempt->trouble < 0 && attempt->trouble != -EPERM))
        return event->error ? event->error : -attempt->trouble;
    return intercept->handlers.judge(intercept->handlers.userdata, event, attempt->trouble < 0)
               ? 0
               : EPERM;
}

static bool is_repeated_send(struct intercept *intercept, const struct attempt *attempt)
{
    const struct event *event = &attempt->event;
    const char *address = event->connect.address;

    if (event->kind != EVENT_CONNECT || !event->connect.by_send || !address)
        return false;

    uint64_t parts[] = {hash_bytes(address, strlen(address)), (uint64_t)event->connect.port,
                        attempt->socket, (uint64_t)event->actor.pid, (uint64_t)event->error};
    uint64_t key = hash_bytes(parts, sizeof(parts));
    uint64_t *slot = &intercept->destinations[key % DESTINATIONS];
    bool repeated = *slot == key;

    *slot = key;
    return repeated;
}

static void report_blindness(struct intercept *intercept, const struct attempt *attempt,
                             struct roll_entry *process)
{
    const char *reason = "the process named a program that halter has no right to look at";

    if (attempt->trouble != -EACCES) {
        if (process && process->out_of_sight)
            return;
        if (process)
            process->out_of_sight = true;
        reason = "the process's memory could not be read, so what it names in its calls is not "
                 "known";
    }
    emit(intercept, &(struct event){.kind = EVENT_GAP,
                                    .time_usec = attempt->event.time_usec,
                                    .actor = attempt->event.actor,
                                    .gap = {UNMEASURED, reason}});
}

/* The event is kept as the kernel's tracer would give it. */
static void trim_exec(struct attempt *attempt)
{
    struct event *event = &attempt->event;

    if (event->exec.arguments_length > TRACE_ARGUMENTS_MAX) {
        ((char *)event->exec.arguments)[TRACE_ARGUMENTS_MAX - 1] = '\0';
        event->exec.arguments_length = TRACE_ARGUMENTS_MAX;
        event->truncated = true;
    }
}

static void report(struct intercept *intercept, struct attempt *attempt, int refusal,
                   struct roll_entry *process)
{
    struct event *event = &attempt->event;

    if (event->kind == EVENT_GAP) {
        if (!refusal)
            emit(intercept, event);
        return;
    }
    event->error = refusal ? refusal : event->error;
    event->unconfirmed = !event->error;
    if (attempt->trouble < 0 && !refusal)
        report_blindness(intercept, attempt, process);
    if (event->kind == EVENT_EXEC)
        trim_exec(attempt);
    if ((event->kind != EVENT_CONNECT || event->connect.protocol) &&
        !is_repeated_send(intercept, attempt))
        emit(intercept, event);
}

/* `refusal` is that of the call's earlier destinations. Returns it, with this one's. */
static int take(struct intercept *intercept, struct attempt *attempt, int refusal)
{
    struct event *event = &attempt->event;

    event->time_usec = less(event->time_usec, intercept->roll.origin_usec);
    /* A process is named after the program that it is about to be. */
    if (event->kind == EVENT_EXEC && event->exec.exe && event->path)
        event->actor = actor_make(event->actor.pid, event->actor.ppid, path_base(event->path));

    struct roll_entry *process = roll_enter(&intercept->roll, event, attempt->start_ticks);

    if (attempt->listener && !refusal)
        refusal = decide(intercept, attempt);
    report(intercept, attempt, refusal, process);
    if (attempt->listener && !attempt->more)
        listener_answer(attempt->listener, attempt->id, refusal);
    return attempt->more ? refusal : 0;
}

static void report_unread(struct intercept *intercept)
{
    uint64_t unread = intercept->reception.unread;

    intercept->reception.unread -= unread;
    if (unread > 0)
        emit(intercept, &(struct event){.kind = EVENT_GAP,
                                        .time_usec = clock_now_usec() - intercept->roll.origin_usec,
                                        .gap = {unread, "halter lacked the means to read a call"}});
}

static void read_queue(void *userdata)
{
    struct intercept *intercept = userdata;
    struct attempt *list = queue_take(&intercept->reception.queue);
    int refusal = 0;

    intercept->busy = true;
    for (struct attempt *attempt = list; attempt; attempt = attempt->next)
        refusal = take(intercept, attempt, refusal);
    report_unread(intercept);
    intercept->busy = false;
    if (!list)
        return;
    attempts_free(list);
    intercept->handlers.drained(intercept->handlers.userdata);
    timer_set_in(intercept->rest_timer, intercept->needs.haste ? HURRIED_REST_USEC : REST_USEC);
}

static void on_bell(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    read_queue(userdata);
}

static void on_rest_over(void *userdata)
{
    read_queue(userdata);
}

int intercept_open(struct intercept **result, struct loop *loop, uint64_t origin_usec,
                   const struct intercept_handlers *handlers)
{
    cleanup_free struct intercept *intercept = calloc(1, sizeof(*intercept));
    cleanup_close int proc_fd = open("/proc", O_PATH | O_CLOEXEC);

    if (!intercept || proc_fd < 0)
        return intercept ? negative_errno() : -ENOMEM;
    intercept->handlers = *handlers;
    intercept->roll = (struct roll){loop, origin_usec, emit, read_queue, intercept};

    int r = queue_init(&intercept->reception.queue);

    if (r == 0)
        r = timer_add(loop, &intercept->rest_timer, on_rest_over, intercept);
    if (r >= 0)
        r = loop_add_fd(loop, NULL, intercept->reception.queue.bell_fd, EPOLLIN, on_bell,
                        intercept);
    if (r < 0) {
        loop_remove(&intercept->rest_timer);
        fd_close(&intercept->reception.queue.bell_fd);
        return r;
    }
    intercept->reception.proc_fd = fd_take(&proc_fd);
    *result = pointer_take(&intercept);
    return 0;
}

void intercept_set_needs(struct intercept *intercept, struct intercept_needs needs)
{
    intercept->needs = needs;
    intercept->reception.holds_connects = needs.judge_connects;
}

static void retire_listeners(struct intercept *intercept)
{
    for (size_t i = intercept->listener_count; i-- > 0;) {
        if (listener_retire(intercept->listeners[i])) {
            read_queue(intercept);
            intercept->interrupted += listener_count_interrupted(intercept->listeners[i]);
            listener_free(intercept->listeners[i]);
            intercept->listeners[i] = intercept->listeners[--intercept->listener_count];
        }
    }
}

int intercept_listen(struct intercept *intercept, int fd)
{
    retire_listeners(intercept);

    int r = array_reserve(&intercept->listeners, &intercept->listener_capacity,
                          intercept->listener_count + 1, sizeof(struct listener *));

    if (r < 0) {
        close(fd);
        return r;
    }
    r = listener_start(&intercept->listeners[intercept->listener_count], &intercept->reception, fd);
    intercept->listener_count += r == 0;
    return r;
}

void intercept_drain(struct intercept *intercept)
{
    if (intercept->busy)
        return;
    read_queue(intercept);
    if (clock_now_usec() < intercept->sweep_due_usec)
        return;
    intercept->sweep_due_usec = clock_now_usec() + SWEEP_USEC;
    roll_sweep(&intercept->roll, false);
    retire_listeners(intercept);
}

uint64_t intercept_count_interrupted(const struct intercept *intercept)
{
    uint64_t count = intercept->interrupted;

    for (size_t i = 0; i < intercept->listener_count; i++)
        count += listener_count_interrupted(intercept->listeners[i]);
    return count;
}

void intercept_stand_down(struct intercept *intercept)
{
    queue_close(&intercept->reception.queue);
    read_queue(intercept);
    roll_sweep(&intercept->roll, true);
    roll_free(&intercept->roll);
}
