#include "tracer/server.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

#include "tracer/access.h"
#include "tracer/passed.h"
#include "tracer/session.h"
#include "tracer/vigil.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/listener.h"
#include "util/log.h"
#include "util/loop.h"
#include "util/message.h"

#define STATUS_INTERVAL_USEC USEC_PER_SEC
/* Attaching patches the kernel's text, so jobs that follow each other closely share one. */
#define REST_AFTER_USEC (500 * USEC_PER_MSEC)
/* The next ring is made once a job's supervisor has had time to leave. */
#define PREPARE_AFTER_USEC (5 * USEC_PER_MSEC)
/* Longer than any job takes from connecting to enrolling. */
#define RETIRE_AFTER_USEC (10 * USEC_PER_SEC)
/* Each client gets one request a turn. With one connection a turn, a flood would keep others out.
 */
#define ACCEPTS_PER_TURN 256

#define PAYERS_REMEMBERED 16

/* For one turn. Reading /proc for each connection of a flood would be most of its cost. */
struct payers {
    struct ucred peers[PAYERS_REMEMBERED];
    uid_t uids[PAYERS_REMEMBERED];
};

struct client {
    LIST_ENTRY(client) link;
    struct server *server;
    struct loop_source *source;
    struct session session;
};

struct server {
    struct service service; /* first, for on_beat */
    const struct server_options *options;
    struct loop *loop;
    int listen_fd;
    bool owns_address;
    bool retiring;
    struct loop_source *listen_source;
    struct loop_source *status_timer;
    struct loop_source *prepare_timer;
    struct loop_source *rest_timer;
    struct loop_source *idle_timer;
    LIST_HEAD(, client) clients;
    struct accounts accounts;
};

static bool has_job(const struct server *server)
{
    const struct client *client = LIST_FIRST(&server->clients);

    while (client && !client->session.job.number)
        client = LIST_NEXT(client, link);
    return client != NULL;
}

static void arm_idle_timer(struct server *server)
{
    bool useful = server->service.kernel && server->listen_fd >= 0 && !server->retiring;

    if (LIST_EMPTY(&server->clients))
        timer_set_in(server->idle_timer, useful ? server->options->idle_exit_usec : 0);
    else
        timer_set_in(server->idle_timer,
                     server->retiring && !has_job(server) ? RETIRE_AFTER_USEC : USEC_NEVER);
}

static void drop_client(struct client *client)
{
    struct server *server = client->server;

    session_end_job(&client->session);
    timer_hasten(server->prepare_timer, PREPARE_AFTER_USEC);
    timer_set_in(server->rest_timer, REST_AFTER_USEC);
    LIST_REMOVE(client, link);
    loop_remove(&client->source);
    passed_hang_up(client->session.fd);
    quota_disconnect(client->session.account);
    free(client);
    arm_idle_timer(server);
    /* A descriptor has come free, in case accepting had stopped for want of one. */
    if (server->listen_source)
        loop_enable(server->listen_source, true);
}

/* A client that does not read its answers is not listened to, so that none has to be dropped. */
static void on_request(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct client *client = userdata;
    struct server *server = client->server;
    struct pollfd state = {.fd = fd, .events = POLLOUT};

    poll(&state, 1, 0);
    loop_set_events(source, state.revents & POLLOUT ? EPOLLIN : EPOLLOUT);
    if (state.revents & POLLHUP || (state.revents & POLLOUT && !session_serve(&client->session)))
        drop_client(client);
    else if (!timer_is_set(server->status_timer))
        timer_set_in(server->status_timer, STATUS_INTERVAL_USEC);
}

static uid_t find_payer(struct payers *known, const struct ucred *peer)
{
    size_t i = (size_t)peer->pid % PAYERS_REMEMBERED;

    if (known->peers[i].pid != peer->pid || known->peers[i].uid != peer->uid) {
        known->peers[i] = *peer;
        known->uids[i] = access_find_payer(peer);
    }
    return known->uids[i];
}

static int admit(struct server *server, int fd, struct payers *known, struct error *error)
{
    cleanup_free struct client *client = malloc(sizeof(*client));

    if (!client)
        return error_memory(error);
    *client =
        (struct client){.server = server, .session = {&server->service, fd, .lent_fds = {-1, -1}}};

    struct session *session = &client->session;
    int r = message_peer(fd, &session->peer);

    if (r < 0)
        return error_system(error, r, "the tracer cannot tell who is asking");
    r = quota_connect(&server->accounts, find_payer(known, &session->peer), &session->account,
                      error);
    if (r < 0)
        return r;
    r = loop_add_fd(server->loop, &client->source, fd, EPOLLIN, on_request, client);
    if (r < 0) {
        quota_disconnect(session->account);
        return error_system(error, r, "the tracer cannot take another connection");
    }
    LIST_INSERT_HEAD(&server->clients, client, link);
    pointer_take(&client);
    arm_idle_timer(server);
    return 0;
}

/* Returns why it stopped, or 0 if more may be waiting. */
static int accept_clients(struct server *server)
{
    struct payers known = {0};

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct error error;
        int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd < 0)
            return negative_errno();
        if (admit(server, fd, &known, &error) < 0) {
            session_refuse(fd, &error);
            passed_hang_up(fd);
        }
    }
    return 0;
}

/* A job connects well before it has a process to be followed, and need not wait for this. */
static void on_connection(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct server *server = userdata;

    if (accept_clients(server) == -EMFILE)
        loop_enable(source, false);
    if (server->service.kernel) {
        kernel_wake(server->service.kernel);
        kernel_prepare(server->service.kernel);
        timer_set_in(server->rest_timer, REST_AFTER_USEC);
    }
}

/* In another thread, while this one waits for the verifier and touches nothing of the server's. */
static void on_beat(void *service)
{
    struct server *server = service;

    if (server->listen_fd >= 0)
        accept_clients(server);
    for (struct client *c = LIST_FIRST(&server->clients); c; c = LIST_NEXT(c, link))
        session_say_loading(&c->session);
    sd_notify(false, "EXTEND_TIMEOUT_USEC=20000000");
}

/* A job that falls silent after a loss sends no record that could carry the count. */
static void on_status_timer(void *userdata)
{
    struct server *server = userdata;

    if (!has_job(server))
        return;

    uint64_t skipped_runs = kernel_skipped_runs(server->service.kernel);

    for (struct client *c = LIST_FIRST(&server->clients); c; c = LIST_NEXT(c, link))
        if (c->session.job.number)
            session_report(&c->session, skipped_runs);
    timer_set_in(server->status_timer, STATUS_INTERVAL_USEC);
}

static void on_prepare_timer(void *userdata)
{
    struct server *server = userdata;

    if (server->service.kernel)
        kernel_prepare(server->service.kernel);
}

static void on_rest_timer(void *userdata)
{
    struct server *server = userdata;

    if (server->service.kernel)
        kernel_rest(server->service.kernel);
    quota_tidy(&server->accounts);
}

/* Whoever connected before the door shut is still served. */
static void on_idle_timer(void *userdata)
{
    struct server *server = userdata;

    if (has_job(server))
        return;
    /* A connection that has asked for nothing, such as a watch's, is no reason to stay. */
    if (server->retiring && !LIST_EMPTY(&server->clients)) {
        loop_exit(server->loop);
        return;
    }
    if (server->listen_fd >= 0 && server->owns_address) {
        listener_withdraw(server->listen_fd, server->options->address);
        while (accept_clients(server) == 0)
            continue;
        loop_remove(&server->listen_source);
        fd_close(&server->listen_fd);
    }
    if (LIST_EMPTY(&server->clients))
        loop_exit(server->loop);
}

static void on_hang_up(void *userdata)
{
    struct server *server = userdata;

    server->retiring = true;
    arm_idle_timer(server);
}

static int make_loop(struct server *server)
{
    int r = loop_new(&server->loop);

    if (r >= 0)
        r = passed_init();
    if (r >= 0)
        r = loop_add_signal(server->loop, SIGTERM, NULL, NULL);
    if (r >= 0)
        r = loop_add_signal(server->loop, SIGINT, NULL, NULL);
    if (r >= 0)
        r = loop_add_signal(server->loop, SIGHUP, on_hang_up, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->status_timer, on_status_timer, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->prepare_timer, on_prepare_timer, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->rest_timer, on_rest_timer, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->idle_timer, on_idle_timer, server);
    return r;
}

/* Someone is waiting on this socket, and should hear why there is no trace yet, or none at all. */
static void take_passed_socket(struct server *server)
{
    struct service *service = &server->service;
    struct vigil vigil;

    server->listen_fd = SD_LISTEN_FDS_START;
    service->on_demand = server->owns_address = server->options->owns_passed_socket;
    /* systemd passes one that blocks. */
    fcntl(server->listen_fd, F_SETFL, O_NONBLOCK);
    vigil_begin(&vigil, on_beat, server);

    int r = kernel_load(&service->kernel, &service->load_error);

    vigil_end(&vigil);
    if (r < 0)
        log_error("%s", service->load_error.text);
}

static int open_door(struct server *server, struct error *error)
{
    const char *address = server->options->address;

    if (sd_listen_fds(true) == 1) {
        take_passed_socket(server);
        return 0;
    }

    int r = kernel_load(&server->service.kernel, error);
    if (r < 0)
        return r;
    server->listen_fd = listener_open(address);
    server->owns_address = true;
    if (server->listen_fd == -EADDRINUSE)
        return error_set(error, -EADDRINUSE, "%s is in use; is a tracer running already?", address);
    if (server->listen_fd < 0)
        return error_system(error, server->listen_fd, "cannot listen on %s", address);
    return 0;
}

int server_run(const struct server_options *options, struct error *error)
{
    /* Static, because the threads of rings.c may still be at work when this returns. */
    static struct server server = {.service.beat = on_beat};

    server.options = options;
    prctl(PR_SET_NAME, TRACER_COMM);
    fd_raise_limit();

    int r = make_loop(&server);
    if (r < 0)
        return error_system(error, r, "cannot start the tracer");
    r = open_door(&server, error);
    if (r < 0)
        return r;
    r = loop_add_fd(server.loop, &server.listen_source, server.listen_fd, EPOLLIN, on_connection,
                    &server);
    if (r >= 0) {
        /* Time for the client that started us to be accepted, whatever the idle time. */
        if (LIST_EMPTY(&server.clients))
            timer_set_in(server.idle_timer, MAX(options->idle_exit_usec, USEC_PER_SEC));
        sd_notify(false, "READY=1");
        r = loop_run(server.loop);
    }
    if (server.listen_fd >= 0 && server.owns_address)
        listener_withdraw(server.listen_fd, options->address);
    return r < 0 ? error_system(error, r, "the tracer's event loop failed") : 0;
}
