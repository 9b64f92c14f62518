/* The supervisor's end of each `halter exec`: see exec_order.h. */
#include <pthread.h>

#include "job/exec/exec.h"
#include "util/file.h"
#include "util/message.h"

/* Sampling and killing must never want for a descriptor. */
#define RESERVED_DESCRIPTORS 128

static void let_go_of_command(struct exec *exec)
{
    loop_remove(&exec->timer);
    loop_remove(&exec->spawn_source);
    fd_close(&exec->spawn.channel_fd);
    fd_close(&exec->spawn.pidfd);
    for (size_t i = 0; i < ARRAY_SIZE(exec->fds); i++)
        fd_close(&exec->fds[i]);
    exec_order_free(&exec->order);
    strings_free(&exec->environment);
    tree_free(&exec->processes);
}

static void exec_free(struct exec *exec)
{
    struct exec **link = &exec->supervisor->execs.first;

    while (*link != exec)
        link = &(*link)->next;
    *link = exec->next;
    let_go_of_command(exec);
    loop_remove(&exec->client);
    free(exec);
}

void exec_say(struct exec *exec, json_t *message, int passed_fd)
{
    cleanup_buffer struct buffer text = {0};

    json_append(&text, message);
    json_decref(message);
    if (exec->client)
        message_send(loop_source_fd(exec->client), text.data, text.length, passed_fd);
}

/* The job's result with the command's outcome and usage. The client adds the command line. */
static int write_result(const struct exec *exec)
{
    const struct supervisor *supervisor = exec->supervisor;
    cleanup_json json_t *job = result_json(supervisor->plan, &supervisor->result);
    cleanup_json json_t *own = result_json(supervisor->plan, &exec->result);
    cleanup_buffer struct buffer text = {0};

    json_object_set(own, "enforced", json_object_get(job, "enforced"));
    json_object_set(own, "record", json_object_get(job, "record"));
    json_object_set_new(own, "actions", json_null());
    json_object_set_new(own, "logs", json_null());
    json_object_set_new(own, "job_alive", json_boolean(!ending_has_begun(supervisor)));
    json_append(&text, own);
    return fd_from_buffer(&text);
}

void exec_answer(struct exec *exec)
{
    struct result *result = &exec->result;
    cleanup_buffer struct buffer masked = {0};
    const char *notice = exec->told ? NULL : result->reason.text;

    result->finished = true;
    result->wall_usec = clock_now_usec() - exec->origin_usec;

    cleanup_close int result_fd = write_result(exec);

    exec_say(exec,
             json_pack("{sb so}", "finished", true, "notice",
                       json_text(result_mask(exec->supervisor->plan, notice, &masked))),
             result_fd);
    exec->phase = EXEC_ANSWERED;
    let_go_of_command(exec);
    if (!exec->client)
        exec_free(exec);
}

static void *discard(void *argument)
{
    cleanup_free int *given = argument;
    cleanup_close int fd = *given;
    char chunk[65536];
    ssize_t length;

    do {
        fd_wait_readable(fd, USEC_NEVER);
        length = read(fd, chunk, sizeof(chunk));
    } while (length > 0 || (length < 0 && errno == EAGAIN));
    return NULL;
}

/* With no reader, a server that the command has left would die of its next log line. */
static void start_discarding(int *fd)
{
    int *given = malloc(sizeof(*given));
    pthread_t thread;

    if (given)
        *given = *fd;
    if (!given || pthread_create(&thread, NULL, discard, given) != 0) {
        free(given);
        return;
    }
    *fd = -1;
    pthread_detach(thread);
}

static void start(struct exec *exec, int order_fd)
{
    struct error error;

    if (exec_start(exec, order_fd, &error) == 0)
        return;
    if (exec->spawn.pid > 0)
        kill(exec->spawn.pid, SIGKILL);
    exec_say(exec,
             json_pack("{so sb}", "error", json_text(error.text), "over",
                       ending_has_begun(exec->supervisor)),
             -1);
    exec_free(exec);
}

static void take_signal(struct exec *exec, int signal, bool to_group)
{
    /* A frozen command cannot answer a Ctrl-C. */
    if (exec->supervisor->pause.frozen &&
        (signal == SIGINT || signal == SIGTERM || signal == SIGHUP))
        exec_end(exec, VERDICT_KILLED, "signal",
                 "The command was killed: its job was frozen, and `halter exec` got %s.",
                 signal_name(signal).text);
    else if (!exec->result.command_ended)
        exec_forward(exec, signal, to_group);
}

static void take_note(struct exec *exec, const struct exec_note *note, int *fd)
{
    bool asking = exec->phase == EXEC_ASKED;

    if (note->type == NOTE_DESCRIPTOR && asking && (size_t)note->value < ARRAY_SIZE(exec->fds)) {
        fd_close(&exec->fds[note->value]);
        exec->fds[note->value] = fd_take(fd);
    } else if (note->type == NOTE_START && asking) {
        start(exec, *fd);
    } else if (note->type == NOTE_DISCARD && *fd >= 0) {
        start_discarding(fd);
    } else if ((note->type == NOTE_SIGNAL || note->type == NOTE_GROUP_SIGNAL) &&
               exec_is_live(exec)) {
        take_signal(exec, note->value, note->type == NOTE_GROUP_SIGNAL);
    }
}

static void on_note(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct exec *exec = userdata;
    cleanup_close int passed_fd = -1;
    struct exec_note note;
    ssize_t length = message_receive(fd, &note, sizeof(note), &passed_fd);

    if (length == -EAGAIN)
        return;
    if (length == sizeof(note)) {
        take_note(exec, &note, &passed_fd);
    } else if (exec_is_live(exec)) {
        loop_remove(&exec->client);
        exec_end(exec, VERDICT_KILLED, "halter exec",
                 "The command was stopped: the `halter exec` that started it died.");
    } else {
        exec_free(exec);
    }
}

int execs_accept(struct supervisor *supervisor, int client_fd, const char *by, struct error *error)
{
    if (supervisor->adoption)
        return error_set(error, -ENOTSUP,
                         "job %s was adopted, so halter cannot give a command the user, "
                         "environment and namespaces of its processes; exec needs a job from "
                         "`halter run`",
                         supervisor->plan->id);
    fd_raise_limit();

    cleanup_close int fd = fcntl(client_fd, F_DUPFD_CLOEXEC, 0);

    /* Each new one is the lowest that is free. */
    if (fd < 0 || fd + RESERVED_DESCRIPTORS > getdtablesize())
        return error_set(error, -EMFILE,
                         "the job has as many commands as its supervisor has descriptors for; wait "
                         "for one to end, or start the job under a higher `ulimit -Hn`");

    struct exec *exec = malloc(sizeof(*exec));

    if (!exec)
        return error_memory(error);
    *exec = (struct exec){.supervisor = supervisor,
                          .next = supervisor->execs.first,
                          .fds = {-1, -1, -1},
                          .spawn = {.pidfd = -1, .channel_fd = -1}};
    supervisor->execs.first = exec;
    snprintf(exec->by, sizeof(exec->by), "%s", by);

    int r = loop_take_fd(supervisor->loop, &exec->client, &fd, EPOLLIN, on_note, exec);

    if (r >= 0)
        return 0;
    exec_free(exec);
    return error_system(error, r, "the job's supervisor cannot take the command");
}

void execs_close(struct supervisor *supervisor)
{
    for (struct exec *exec = supervisor->execs.first, *next; exec; exec = next) {
        next = exec->next;
        if (exec_is_live(exec))
            exec_abort(exec);
    }
    while (supervisor->execs.first)
        exec_free(supervisor->execs.first);
}
