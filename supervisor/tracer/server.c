#include "tracer/server.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <systemd/sd-daemon.h>

#include "tracer/access.h"
#include "tracer/kernel.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/listener.h"
#include "util/log.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/text.h"

/* Each can pin a ring in the kernel's memory. Root has no quota. */
#define CONNECTIONS_PER_USER 256
#define STATUS_INTERVAL_USEC USEC_PER_SEC
/* Attaching patches the kernel's text, so jobs that follow each other closely share one. */
#define REST_AFTER_USEC (500 * USEC_PER_MSEC)

struct client {
    LIST_ENTRY(client) link;
    struct server *server;
    int fd;
    sd_event_source *source;
    struct ucred peer;
    struct traced_job job;
    struct trace_losses reported;
};

struct server {
    const struct server_options *options;
    sd_event *loop;
    int listen_fd;
    bool owns_address;
    sd_event_source *listen_source;
    sd_event_source *status_timer;
    sd_event_source *rest_timer;
    sd_event_source *idle_timer;
    struct kernel *kernel; /* NULL if it could not be loaded */
    struct error load_error;
    LIST_HEAD(, client) clients;
};

static int send_reply(int fd, enum trace_reply_type type, const struct trace_losses *losses,
                      int ring_fd)
{
    struct trace_reply reply = {.version = TRACE_VERSION, .type = type, .losses = *losses};

    return message_send(fd, &reply, sizeof(reply), ring_fd);
}

static void refuse(int fd, const struct error *error)
{
    struct trace_reply reply = {.version = TRACE_VERSION, .type = TRACE_REPLY_REFUSED};

    text_format(reply.reason, sizeof(reply.reason), "%s", error->text);
    message_send(fd, &reply, sizeof(reply), -1);
}

static void arm_idle_timer(struct server *server)
{
    bool useful = server->kernel && server->listen_fd >= 0;

    if (LIST_EMPTY(&server->clients))
        timer_set_in(server->idle_timer, useful ? server->options->idle_exit_usec : 0);
    else
        timer_set(server->idle_timer, USEC_NEVER);
}

static void drop_client(struct client *client)
{
    struct server *server = client->server;

    if (server->kernel) {
        kernel_remove_job(server->kernel, &client->job);
        timer_set_in(server->rest_timer, REST_AFTER_USEC);
    }
    LIST_REMOVE(client, link);
    sd_event_source_disable_unref(client->source);
    close(client->fd);
    free(client);
    arm_idle_timer(server);
    /* A descriptor has come free, in case accepting had stopped for want of one. */
    if (server->listen_source)
        sd_event_source_set_enabled(server->listen_source, SD_EVENT_ON);
}

static int enrol_client(struct client *client, const struct trace_request *request, int pidfd,
                        struct error *error)
{
    struct server *server = client->server;
    struct enrolment enrolment = {.owner_uid = client->peer.uid,
                                  .pid_namespace = request->pid_namespace};

    if (!server->kernel)
        return error_set(error, -ENOTSUP, "%s", server->load_error.text);
    enrolment.pid = access_check(&client->peer, pidfd, error);
    if (enrolment.pid < 0)
        return enrolment.pid;

    cleanup_close int ring_fd = kernel_add_job(server->kernel, &enrolment, &client->job, error);
    if (ring_fd < 0)
        return ring_fd;

    /* Checked again: the process may have run a setuid program before the kernel followed it. */
    int r = access_check(&client->peer, pidfd, error);
    if (r < 0)
        return r;
    r = send_reply(client->fd, TRACE_REPLY_RING, &client->reported, ring_fd);
    if (r < 0)
        return error_system(error, r, "cannot pass the ring");
    if (!timer_is_set(server->status_timer))
        timer_set_in(server->status_timer, STATUS_INTERVAL_USEC);
    kernel_prepare(server->kernel);
    return 0;
}

/* A refusal here leaves the job's trace as it is. */
static void open_gate(struct client *client, bool for_connects)
{
    cleanup_close int table_fd = -1;
    int anchor_fd = -1;
    struct error error;

    if (kernel_add_gate(client->server->kernel, &client->job, for_connects, &table_fd, &anchor_fd,
                        &error) < 0) {
        refuse(client->fd, &error);
        return;
    }
    if (anchor_fd >= 0)
        send_reply(client->fd, TRACE_REPLY_ANCHOR, &client->reported, anchor_fd);
    send_reply(client->fd, TRACE_REPLY_GATE, &client->reported, table_fd);
}

static int add_process(struct client *client, int pidfd, struct error *error)
{
    struct kernel *kernel = client->server->kernel;
    struct enrolment enrolment = {access_check(&client->peer, pidfd, error), client->peer.uid};
    int r = enrolment.pid < 0 ? enrolment.pid
                              : kernel_add_process(kernel, &enrolment, &client->job, error);

    /* As for the first process. One that has gained privileges meanwhile must not stay in view. */
    if (r > 0 && access_check(&client->peer, pidfd, error) == -EPERM) {
        kernel_withhold(kernel, enrolment.pid);
        return -EPERM;
    }
    return r;
}

static int add_cgroup(struct client *client, int dir_fd, uint32_t hierarchy, struct error *error)
{
    struct trace_cgroup cgroup = {.hierarchy = hierarchy};
    int r = access_check_cgroup(&client->peer, dir_fd, &cgroup.id, error);

    return r < 0 ? r
                 : kernel_add_cgroup(client->server->kernel, &client->job, cgroup, client->peer.uid,
                                     error);
}

/* Nor does a refusal here change what is traced already. */
static void extend_job(struct client *client, const struct trace_request *request, int fd)
{
    struct error error;
    int r = request->type == TRACE_REQUEST_ADD ? add_process(client, fd, &error)
                                               : add_cgroup(client, fd, request->hierarchy, &error);

    if (r < 0)
        refuse(client->fd, &error);
    else
        send_reply(client->fd, r > 0 ? TRACE_REPLY_ADDED : TRACE_REPLY_KNOWN, &client->reported,
                   -1);
}

/* Returns 0 to go on with the client, 1 when it is done, or a refusal. */
static int serve_request(struct client *client, struct error *error)
{
    struct kernel *kernel = client->server->kernel;
    struct trace_request request = {0};
    cleanup_close int pidfd = -1;
    ssize_t length = message_receive(client->fd, &request, sizeof(request), &pidfd);

    if (length == -EAGAIN)
        return 0;
    if (length == 0)
        return 1;
    if (request.version != TRACE_VERSION)
        return error_set(error, -EPROTO,
                         "the tracer speaks version %d, not %u; restart it after an upgrade",
                         TRACE_VERSION, request.version);
    if (length == sizeof(request) && request.type == TRACE_REQUEST_ENROL && !client->job.number)
        return enrol_client(client, &request, pidfd, error);
    if (length == sizeof(request) && client->job.number &&
        (request.type == TRACE_REQUEST_GATE || request.type == TRACE_REQUEST_GATE_WITH_CONNECT)) {
        open_gate(client, request.type == TRACE_REQUEST_GATE_WITH_CONNECT);
        return 0;
    }
    if (length == sizeof(request) && client->job.number &&
        (request.type == TRACE_REQUEST_ADD || request.type == TRACE_REQUEST_ADD_CGROUP)) {
        extend_job(client, &request, pidfd);
        return 0;
    }
    if (length != sizeof(request) || request.type != TRACE_REQUEST_FINISH || !client->job.number)
        return error_set(error, -EPROTO, "the tracer did not understand the request");

    struct trace_losses losses = kernel_losses(kernel, &client->job, kernel_skipped_runs(kernel));

    /* First, or a process that lives on could be stopped for a denial that nobody reads of. */
    kernel_remove_job(kernel, &client->job);
    send_reply(client->fd, TRACE_REPLY_FINAL, &losses, -1);
    return 1;
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct error error;
    int r = serve_request(userdata, &error);

    if (r < 0)
        refuse(fd, &error);
    if (r != 0)
        drop_client(userdata);
    return 0;
}

static int admit(struct server *server, struct client *client, struct error *error)
{
    size_t held = 0;
    int r = message_peer(client->fd, &client->peer);

    for (struct client *other = LIST_FIRST(&server->clients); other; other = LIST_NEXT(other, link))
        held += other->peer.uid == client->peer.uid;
    if (r == 0 && client->peer.uid != 0 && held >= CONNECTIONS_PER_USER)
        return error_set(error, -EDQUOT, "a user may have %d traced jobs at once",
                         CONNECTIONS_PER_USER);
    if (r == 0)
        r = sd_event_add_io(server->loop, &client->source, client->fd, EPOLLIN, on_request, client);
    return r < 0 ? error_system(error, r, "the tracer cannot take another connection") : 0;
}

static int accept_client(struct server *server)
{
    struct error error;
    cleanup_close int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return negative_errno();

    cleanup_free struct client *client = malloc(sizeof(*client));
    if (!client)
        return -ENOMEM;
    *client = (struct client){.server = server, .fd = fd};
    if (admit(server, client, &error) < 0) {
        refuse(fd, &error);
        return 0;
    }
    LIST_INSERT_HEAD(&server->clients, client, link);
    pointer_take(&client);
    fd_take(&fd);
    arm_idle_timer(server);
    return 0;
}

static int on_connection(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    if (accept_client(userdata) == -EMFILE)
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return 0;
}

/* A job that falls silent after a loss sends no record that could carry the count. */
static int on_status_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    struct server *server = userdata;
    uint64_t skipped_runs = kernel_skipped_runs(server->kernel);

    for (struct client *c = LIST_FIRST(&server->clients); c; c = LIST_NEXT(c, link)) {
        if (!c->job.number)
            continue;

        struct trace_losses losses = kernel_losses(server->kernel, &c->job, skipped_runs);

        if (memcmp(&losses, &c->reported, sizeof(losses)) != 0 &&
            send_reply(c->fd, TRACE_REPLY_STATUS, &losses, -1) == 0)
            c->reported = losses;
        timer_set_in(source, STATUS_INTERVAL_USEC);
    }
    return 0;
}

static int on_rest_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    kernel_rest(((struct server *)userdata)->kernel);
    return 0;
}

/* Whoever connected before the door shut is still served. */
static int on_idle_timer(sd_event_source *source, uint64_t now, void *userdata)
{
    struct server *server = userdata;

    if (server->listen_fd >= 0 && server->owns_address) {
        listener_withdraw(server->listen_fd, server->options->address);
        while (accept_client(server) == 0)
            continue;
        server->listen_source = sd_event_source_disable_unref(server->listen_source);
        fd_close(&server->listen_fd);
    }
    return LIST_EMPTY(&server->clients) ? sd_event_exit(server->loop, 0) : 0;
}

static int start_loop(struct server *server)
{
    int r = sd_event_new(&server->loop);

    if (r >= 0)
        r = sd_event_add_signal(server->loop, NULL, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, NULL, NULL);
    if (r >= 0)
        r = sd_event_add_signal(server->loop, NULL, SIGINT | SD_EVENT_SIGNAL_PROCMASK, NULL, NULL);
    if (r >= 0)
        r = sd_event_add_io(server->loop, &server->listen_source, server->listen_fd, EPOLLIN,
                            on_connection, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->status_timer, on_status_timer, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->rest_timer, on_rest_timer, server);
    if (r >= 0)
        r = timer_add(server->loop, &server->idle_timer, on_idle_timer, server);
    return r;
}

static int open_door(struct server *server, struct error *error)
{
    const char *address = server->options->address;

    if (sd_listen_fds(true) == 1) {
        server->listen_fd = SD_LISTEN_FDS_START;
        server->owns_address = server->options->owns_passed_socket;
        /* Someone is waiting on this socket, and should hear why there is no trace. */
        if (kernel_load(&server->kernel, &server->load_error) < 0)
            log_error("%s", server->load_error.text);
        return 0;
    }

    int r = kernel_load(&server->kernel, error);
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
    static struct server server;

    server.options = options;
    prctl(PR_SET_NAME, TRACER_COMM);
    fd_raise_limit();

    int r = open_door(&server, error);
    if (r < 0)
        return r;
    r = start_loop(&server);
    if (r >= 0) {
        /* Time for the client that started us to be accepted, whatever the idle time. */
        timer_set_in(server.idle_timer, MAX(options->idle_exit_usec, USEC_PER_SEC));
        sd_notify(false, "READY=1");
        r = sd_event_loop(server.loop);
    }
    if (server.listen_fd >= 0 && server.owns_address)
        listener_withdraw(server.listen_fd, options->address);
    return r < 0 ? error_system(error, r, "the tracer's event loop failed") : 0;
}
