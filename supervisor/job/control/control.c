/* The control socket: `halter kill`, `freeze`, `thaw`, `set` and `detach`. */
#include "job/adoption/adoption.h"
#include "job/control/request.h"
#include "record/live.h"
#include "util/message.h"
#include "util/text.h"

struct order {
    int fd;
    bool handed_on; /* the connection, to a part that will answer */
    struct settings settings;
    uint64_t pid, start_ticks; /* UNMEASURED where the request has none */
    char by[64];               /* who asked, for the record */
    struct strings notices;
};

static void order_free(struct order *order)
{
    settings_free(&order->settings);
    strings_free(&order->notices);
}

static int do_kill(struct supervisor *supervisor, struct order *order, struct error *error)
{
    int r = settings_apply(&order->settings, supervisor->options, error);

    if (r < 0)
        return r;
    /* Asked again during the grace, it stops waiting. */
    if (supervisor->ending.phase == ENDING_GRACE) {
        journal_action(supervisor, &(struct deed){"kill", "halter kill"},
                       "The job's grace was cut short by %s.", order->by);
        ending_kill(supervisor);
    }
    ending_begin(supervisor, VERDICT_KILLED, &(struct deed){.rule = "halter kill"},
                 "The job was killed by %s, with `halter kill`.", order->by);
    return 0;
}

static int do_kill_process(struct supervisor *supervisor, struct order *order, struct error *error)
{
    pid_t pid = order->pid <= INT32_MAX ? (pid_t)order->pid : 0;
    struct process_identity identity;
    char reason[160];

    if (!offender_find(supervisor, pid, job_time_usec(supervisor), &identity) ||
        (order->start_ticks != UNMEASURED && order->start_ticks != identity.start_ticks))
        return error_set(error, -ESRCH, "job %s has no process %d, or has it no longer",
                         supervisor->plan->id, pid);
    if (process_signal(pid, identity.start_ticks, 0) == -EPERM)
        return error_set(error, -EPERM, "process %d (%s) is another user's", pid, identity.comm);

    struct actor actor = actor_make(pid, identity.ppid, identity.comm);

    text_format(reason, sizeof(reason), "Process %d (%s) was killed by %s, with `halter kill`.",
                pid, identity.comm, order->by);
    journal_action(
        supervisor,
        &(struct deed){"kill", "halter kill", &actor, job_time_usec(supervisor), TELL_OFFENDER},
        "%s", reason);
    offender_kill(supervisor, pid, identity.start_ticks, VERDICT_KILLED, reason);
    return 0;
}

static int do_detach(struct supervisor *supervisor, struct order *order, struct error *error)
{
    if (!supervisor->adoption)
        return error_set(error, -ENOTSUP,
                         "job %s was launched by `halter run`, so there is nothing to go back to; "
                         "`halter set` lifts its limits, and `halter kill` ends it",
                         supervisor->plan->id);
    ending_let_go(supervisor, VERDICT_DETACHED, "halter detach",
                  "The job was let go by %s, with `halter detach`.", order->by);
    return 0;
}

static int do_freeze(struct supervisor *supervisor, struct order *order, struct error *error)
{
    if (supervisor->pause.frozen)
        return strings_add(&order->notices, "the job was frozen already");
    restraints_freeze(supervisor, 0, 0);
    journal_action(supervisor, &(struct deed){"freeze", "halter freeze", .audience = TELL_OPERATOR},
                   "The job was frozen by %s. `halter thaw %s` lets it go on.", order->by,
                   supervisor->plan->id);
    return 0;
}

static int do_thaw(struct supervisor *supervisor, struct order *order, struct error *error)
{
    if (!restraints_thaw(supervisor))
        return strings_add(&order->notices, "nothing in the job was frozen");
    engine_thawed(supervisor->monitor.engine);
    if (supervisor->adoption)
        release_note_rest(supervisor);
    journal_action(supervisor, &(struct deed){"thaw", "halter thaw", .audience = TELL_OPERATOR},
                   "The job was thawed by %s.", order->by);
    return 0;
}

static int do_set(struct supervisor *supervisor, struct order *order, struct error *error)
{
    cleanup_buffer struct buffer changes = {0};
    int r = amend_job(supervisor, &order->settings, &order->notices, error);

    if (r < 0)
        return r;
    for (size_t i = 0; i < order->settings.count; i++) {
        buffer_printf(&changes, " --%s ", order->settings.items[i].option->name);
        text_quote(&changes, order->settings.items[i].value);
    }
    journal_action(supervisor, &(struct deed){"set", "halter set", .audience = TELL_OPERATOR},
                   "The job was changed by %s:%s.", order->by, buffer_text(&changes));
    return 0;
}

static int do_exec(struct supervisor *supervisor, struct order *order, struct error *error)
{
    int r = execs_accept(supervisor, order->fd, order->by, error);

    order->handed_on = r == 0;
    return r;
}

static int authorise(struct supervisor *supervisor, int fd, struct order *order,
                     struct error *error)
{
    struct ucred peer;
    int r = message_peer(fd, &peer);

    if (r < 0 || (peer.uid != 0 && peer.uid != geteuid()))
        return error_set(error, -EPERM, "only the job's owner and root may control it");
    /*
     * A process of the job is always in our sight, so one without a pid here is outside. One that
     * has already exited could be anyone's, and is refused.
     */
    if (peer.pid > 0 && members_contain(supervisor, peer.pid) != 0)
        return error_set(error, -EPERM, "a job takes no request from inside itself");
    text_format(order->by, sizeof(order->by), "user %u", peer.uid);
    return 0;
}

static int obey(struct supervisor *supervisor, int fd, const json_t *request, struct order *order,
                struct error *error)
{
    static const struct {
        const char *name;
        int (*run)(struct supervisor *supervisor, struct order *order, struct error *error);
    } commands[] = {{"kill", do_kill},    {"freeze", do_freeze}, {"thaw", do_thaw},
                    {"set", do_set},      {"exec", do_exec},     {"kill-process", do_kill_process},
                    {"detach", do_detach}};

    /* The trace may know that the caller is one of the job's. */
    tracing_catch_up(supervisor);

    text_format(order->by, sizeof(order->by), "%s", json_get_text(request, "by"));

    int r = fd < 0 ? 0 : authorise(supervisor, fd, order, error);

    if (r == 0)
        r = request_parse(request, &order->settings, error);
    if (r == 0 && supervisor->machine)
        r = machine_ask(supervisor, fd, request, &order->settings, order->by, error);
    order->handed_on = r > 0;
    if (r != 0)
        return MIN(r, 0);
    order->pid = json_get_quantity(request, "pid");
    order->start_ticks = json_get_quantity(request, "start_ticks");
    ending_reap(supervisor);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (!text_equal(commands[i].name, json_get_text(request, "command")))
            continue;
        if (supervisor->ending.over ||
            (supervisor->ending.phase != ENDING_NONE && commands[i].run != do_kill))
            return error_set(error, -ESRCH, "the job has finished, or is about to");
        error_format(error, 0, "out of memory");
        return commands[i].run(supervisor, order, error);
    }
    return error_set(error, -EINVAL, "the job's supervisor does not know this request");
}

static void hang_up(struct control *control, struct loop_source *source)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++)
        if (control->clients[i] == source)
            loop_remove(&control->clients[i]);
}

json_t *control_answer(struct supervisor *supervisor, int fd, const json_t *request)
{
    CLEANUP(order_free) struct order order = {.fd = fd};
    struct error error;

    if (obey(supervisor, fd, request, &order, &error) < 0)
        return json_pack("{so sb}", "error", json_text(error.text), "over",
                         ending_has_begun(supervisor));
    if (order.handed_on)
        return NULL;
    journal_publish(supervisor);
    return json_pack("{so so}", "notices", json_texts(order.notices.items, order.notices.count),
                     "actions", json_quantity(supervisor->result.event_counts[EVENT_ACTION]));
}

static json_t *refuse_size(void)
{
    struct error error;

    request_refuse_size(&error);
    return json_pack("{so}", "error", json_text(error.text));
}

static void on_request(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct supervisor *supervisor = userdata;
    cleanup_free char *text = malloc(REQUEST_MAX_BYTES);
    ssize_t length = text ? message_receive(fd, text, REQUEST_MAX_BYTES, NULL) : 0;
    cleanup_buffer struct buffer answer = {0};

    if (length == -EAGAIN)
        return;
    if (length > 0 || length == -EMSGSIZE) {
        cleanup_json json_t *request = json_loadb(text, (size_t)MAX(length, 0), 0, NULL);
        cleanup_json json_t *reply =
            length > 0 ? control_answer(supervisor, fd, request) : refuse_size();

        if (reply) {
            json_append(&answer, reply);
            message_send(fd, answer.data, answer.length, -1);
        }
    }
    hang_up(&supervisor->control, source);
}

/* A client that connects and says nothing only holds a place until later ones need it. */
static void on_connection(struct loop_source *source, int listen_fd, uint32_t events,
                          void *userdata)
{
    struct supervisor *supervisor = userdata;
    struct control *control = &supervisor->control;
    cleanup_close int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return;

    struct loop_source **place = &control->clients[control->accepted++ % CONTROL_CLIENTS_MAX];

    for (size_t i = 0; *place && i < CONTROL_CLIENTS_MAX; i++)
        if (!control->clients[i])
            place = &control->clients[i];
    loop_remove(place);
    loop_take_fd(supervisor->loop, place, &fd, EPOLLIN, on_request, supervisor);
}

void control_open(struct supervisor *supervisor)
{
    struct control *control = &supervisor->control;
    cleanup_close int fd = live_listen(&supervisor->plan->store, supervisor->plan->id);
    int r =
        loop_take_fd(supervisor->loop, &control->source, &fd, EPOLLIN, on_connection, supervisor);

    if (r < 0)
        journal_degrade(supervisor, "control: the job takes no requests: %s", strerror(-r));
}

void control_close(struct supervisor *supervisor)
{
    struct control *control = &supervisor->control;

    if (control->source)
        live_remove_socket(&supervisor->plan->store, supervisor->plan->id);
    loop_remove(&control->source);
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++)
        loop_remove(&control->clients[i]);
}
