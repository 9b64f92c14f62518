#include "tracer/session.h"

#include "tracer/access.h"
#include "tracer/passed.h"
#include "tracer/request.h"
#include "tracer/vigil.h"
#include "util/clock.h"
#include "util/message.h"
#include "util/text.h"

static int send_reply(const struct session *session, enum trace_reply_type type, int passed_fd)
{
    struct trace_reply reply = {.version = TRACE_VERSION,
                                .type = type,
                                .losses = session->reported,
                                .root = session->job.root,
                                .flags = session->service->on_demand ? TRACE_ON_DEMAND : 0};

    return message_send(session->fd, &reply, sizeof(reply), passed_fd);
}

void session_refuse(int fd, const struct error *error)
{
    struct trace_reply reply = {.version = TRACE_VERSION, .type = TRACE_REPLY_REFUSED};

    text_format(reply.reason, sizeof(reply.reason), "%s", error->text);
    message_send(fd, &reply, sizeof(reply), -1);
}

void session_say_loading(const struct session *session)
{
    struct trace_reply reply = {.version = TRACE_VERSION, .type = TRACE_REPLY_LOADING};

    message_send(session->fd, &reply, sizeof(reply), -1);
}

void session_report(struct session *session, uint64_t skipped_runs)
{
    struct trace_losses before = session->reported;

    session->reported = kernel_losses(session->service->kernel, &session->job, skipped_runs);
    if (memcmp(&before, &session->reported, sizeof(before)) != 0 &&
        send_reply(session, TRACE_REPLY_STATUS, -1) < 0)
        session->reported = before;
}

void session_end_job(struct session *session)
{
    if (session->job.number)
        kernel_remove_job(session->service->kernel, &session->job);
    for (enum lent_kind kind = 0; kind < LENT_KINDS; kind++)
        fd_close(&session->lent_fds[kind]);
}

/* Returns 1, or 0 if the process was in the job already. */
static int try_to_add(struct session *session, int pidfd, struct error *error)
{
    struct kernel *kernel = session->service->kernel;
    uint64_t now = clock_now_usec();
    pid_t pid = access_check(&session->peer, pidfd, error);
    int r = pid < 0 ? pid : kernel_add_process(kernel, pid, now, &session->job, error);

    if (r <= 0)
        return r;
    /* Again: it may have run a setuid program, or given up its pid, before the kernel followed it.
     */
    r = access_check(&session->peer, pidfd, error);
    if (r < 0)
        kernel_remove_process(kernel, pid, &session->job);
    return r < 0 ? r : 1;
}

/* A process that was forked an instant ago can get its entry from the kernel as we make one. */
static int add_process(struct session *session, int pidfd, struct error *error)
{
    int r = try_to_add(session, pidfd, error);

    return r == -EAGAIN ? try_to_add(session, pidfd, error) : r;
}

static int begin_job(struct session *session, const struct trace_request *request, int pidfd,
                     struct error *error)
{
    const struct service *service = session->service;
    struct owner owner = {session->peer.uid, session->account->uid, request->pid_namespace};
    int *ring_fd = &session->lent_fds[LENT_RING];

    if (!service->kernel)
        return error_set(error, -ENOTSUP, "%s", service->load_error.text);

    int r = quota_check(session->account, LENT_RING, error);

    if (r == 0)
        r = *ring_fd = kernel_add_job(service->kernel, &owner, &session->job, error);
    if (r >= 0)
        r = quota_lend(session->account, LENT_RING, *ring_fd, error);
    session->job.root = request->root;
    session->job.has_root = request->type == TRACE_REQUEST_RESUME;
    if (r >= 0 && request->type == TRACE_REQUEST_ENROL)
        r = add_process(session, pidfd, error);
    if (r < 0)
        return r;
    r = send_reply(session, TRACE_REPLY_RING, *ring_fd);
    return r < 0 ? error_system(error, r, "cannot pass the ring") : 0;
}

/*
 * The anchor and the table are passed once. Descriptors that a client leaves unread count against
 * the tracer's limit of open files, and these are then within the client's quota.
 */
static int open_gate(struct session *session, bool for_connects, struct error *error)
{
    int *table_fd = &session->lent_fds[LENT_TABLE];
    bool first = *table_fd < 0;
    int anchor_fd = -1;
    int r = first ? quota_check(session->account, LENT_TABLE, error) : 0;
    struct vigil vigil;

    if (r < 0)
        return r;
    vigil_begin(&vigil, session->service->beat, session->service);
    r = kernel_add_gate(session->service->kernel, &session->job, for_connects, table_fd, &anchor_fd,
                        error);
    vigil_end(&vigil);
    if (r == 0 && first)
        r = quota_lend(session->account, LENT_TABLE, *table_fd, error);
    if (r == 0 && session->is_anchored && anchor_fd < 0)
        r = error_set(error, -ENOTSUP, "the new rules could not be made to outlive the tracer");
    if (r < 0)
        return r;
    if (first && anchor_fd >= 0)
        session->is_anchored = send_reply(session, TRACE_REPLY_ANCHOR, anchor_fd) == 0;
    send_reply(session, TRACE_REPLY_GATE, first ? *table_fd : -1);
    return 0;
}

static int add_cgroup(struct session *session, int dir_fd, uint32_t hierarchy, struct error *error)
{
    struct trace_cgroup cgroup = {.hierarchy = hierarchy};
    int r = access_check_cgroup(&session->peer, dir_fd, &cgroup, error);
    struct vigil vigil;

    if (r < 0)
        return r;
    vigil_begin(&vigil, session->service->beat, session->service);
    r = kernel_add_cgroup(session->service->kernel, &session->job, cgroup, session->peer.uid,
                          error);
    vigil_end(&vigil);
    return r;
}

/* A refusal here leaves the job's trace as it is. */
static void extend_job(struct session *session, const struct trace_request *request, int fd)
{
    bool adds = request->type == TRACE_REQUEST_ADD || request->type == TRACE_REQUEST_ADD_CGROUP;
    struct error error;
    int r = !adds ? open_gate(session, request->type == TRACE_REQUEST_GATE_WITH_CONNECT, &error)
            : request->type == TRACE_REQUEST_ADD
                ? add_process(session, fd, &error)
                : add_cgroup(session, fd, request->hierarchy, &error);

    if (r < 0)
        session_refuse(session->fd, &error);
    else if (adds)
        send_reply(session, r > 0 ? TRACE_REPLY_ADDED : TRACE_REPLY_KNOWN, -1);
}

static void finish_job(struct session *session)
{
    struct kernel *kernel = session->service->kernel;

    session->reported = kernel_losses(kernel, &session->job, kernel_skipped_runs(kernel));
    /* First, or a process that lives on could be stopped for a denial that nobody reads of. */
    kernel_remove_job(kernel, &session->job);
    send_reply(session, TRACE_REPLY_FINAL, -1);
}

/* Returns 0 to go on, 1 when the client is done, or a refusal that ends the connection. */
static int serve(struct session *session, struct error *error)
{
    char data[sizeof(struct trace_request)];
    struct trace_request request;
    cleanup_close int fd = -1;
    ssize_t length = passed_receive(session->fd, data, sizeof(data), &fd);

    if (length <= 0)
        return length != -EAGAIN;

    int r = trace_request_parse(data, (size_t)length, session->job.number != 0, &request, error);
    bool wants_cgroup = r == 0 && request.type == TRACE_REQUEST_ADD_CGROUP;

    if (fd >= 0 && !(wants_cgroup ? passed_is_cgroup(fd) : passed_is_pidfd(fd))) {
        passed_discard(fd_take(&fd), &session->account->discards);
        return r < 0 ? r
                     : error_set(error, -EBADF, "the request came with something else than a %s",
                                 wants_cgroup ? "cgroup" : "pidfd");
    }
    if (r < 0)
        return r;
    if (!session->job.number)
        return begin_job(session, &request, fd, error);
    if (request.type == TRACE_REQUEST_FINISH)
        finish_job(session);
    else
        extend_job(session, &request, fd);
    return request.type == TRACE_REQUEST_FINISH;
}

bool session_serve(struct session *session)
{
    struct error error;
    int r = serve(session, &error);

    if (r < 0)
        session_refuse(session->fd, &error);
    return r == 0;
}
