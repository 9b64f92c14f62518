/* The process that `halter exec` is. To its caller it must look like the command itself. */
#include <sys/signalfd.h>

#include "job/control/request.h"
#include "job/exec/exec_console.h"
#include "job/result.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/message.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/text.h"

struct client {
    struct plan plan;
    struct console console;
    int fd;
    int signal_fd;
    bool interrupted_from_terminal;
    json_t *last; /* the supervisor's last word */
    int result_fd;
};

static void client_free(struct client *client)
{
    console_free(&client->console);
    plan_free(&client->plan);
    fd_close(&client->fd);
    fd_close(&client->signal_fd);
    fd_close(&client->result_fd);
    json_decref(client->last);
}

/* A failure shows in what the supervisor has said, or in its silence. */
static void send_note(const struct client *client, struct exec_note note, int passed_fd)
{
    message_send(client->fd, &note, sizeof(note), passed_fd);
}

static int write_order(const struct client *client, const struct exec_terms *terms)
{
    const struct options *options = client->plan.options;
    const char *terminal = exec_wants_terminal(terms) ? getenv("TERM") : NULL;
    cleanup_strings struct strings variables = {0};
    char setting[256];

    /* The job's own describes wherever the job was started. */
    if (terminal && text_format(setting, sizeof(setting), "TERM=%s", terminal) &&
        strings_add(&variables, setting) < 0)
        return -ENOMEM;
    if (strings_add_all(&variables, &options->env) < 0)
        return -ENOMEM;
    return exec_order_write(terms, options->chdir, &variables, client->plan.command);
}

static int start(struct client *client, const char *record_path, struct error *error)
{
    const struct options *options = client->plan.options;
    struct exec_terms terms = {options->limits[LIMIT_TIMEOUT], options->grace_usec};
    cleanup_json json_t *reply = NULL;
    cleanup_close int master_fd = -1;
    int r = console_open(&client->console, options, &terms);
    cleanup_close int order_fd = r < 0 ? r : write_order(client, &terms);

    if (order_fd < 0)
        return error_system(error, order_fd, "cannot prepare the command's input and output");
    client->fd = request_send(record_path, &(struct request){"exec"}, error);
    if (client->fd < 0)
        return client->fd;
    for (int i = 0; i < 3; i++)
        if (client->console.given[i] >= 0)
            send_note(client, (struct exec_note){NOTE_DESCRIPTOR, i}, client->console.given[i]);
    send_note(client, (struct exec_note){NOTE_START}, order_fd);
    r = request_await_reply(client->fd, &reply, &master_fd, error);
    if (r < 0)
        return r;

    /* Until here a signal has its usual effect, and takes the command along. */
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &client->plan.signal_mask);
    client->signal_fd = signal_fd_open();
    if (client->signal_fd < 0)
        return error_system(error, client->signal_fd, "cannot pass signals on to the command");
    return console_start(&client->console, fd_take(&master_fd), error);
}

/* The SIGCONT is sent here, since none comes if our group is orphaned and so does not stop. */
static void suspend(struct client *client, int number)
{
    console_restore(&client->console);
    /* A script that waits for us has to stop too, or its shell would not get the terminal back. */
    kill(client->console.typed_suspend ? 0 : getpid(), number);
    client->console.typed_suspend = false;
    signal_suffer(number);
    send_note(client, (struct exec_note){NOTE_GROUP_SIGNAL, SIGCONT}, -1);
}

static void take_signal(struct client *client, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool from_terminal = info->ssi_code == SI_KERNEL;
    bool interactive = client->console.interactive;

    if (number == SIGWINCH)
        console_resize(&client->console);
    if (number == SIGCHLD || (pid_t)info->ssi_pid == getpid() || signal_is_ignored(number) ||
        (number == SIGWINCH && interactive))
        return;
    client->interrupted_from_terminal |= number == SIGINT && from_terminal;
    if (interactive || !signal_suspends(number)) {
        send_note(client,
                  (struct exec_note){from_terminal ? NOTE_GROUP_SIGNAL : NOTE_SIGNAL, number}, -1);
        return;
    }
    /* The kernel drops these three for a group that has no shell in its session. */
    send_note(client, (struct exec_note){NOTE_GROUP_SIGNAL, SIGSTOP}, -1);
    suspend(client, number);
}

/* Returns whether more is to come. */
static bool hear_supervisor(struct client *client)
{
    cleanup_json json_t *message = NULL;
    struct error ignored;

    if (request_await_reply(client->fd, &message, &client->result_fd, &ignored) < 0)
        return false;
    if (json_object_get(message, "finished"))
        client->last = pointer_take(&message);
    else if (json_object_get(message, "stopped"))
        suspend(client, SIGTSTP);
    return !client->last;
}

static void attend(struct client *client)
{
    for (bool more = true; more;) {
        struct pollfd watched[3] = {{client->signal_fd, POLLIN}, {client->fd, POLLIN}};
        struct signalfd_siginfo info;

        poll(watched, ARRAY_SIZE(watched), console_prepare(&client->console, &watched[2]));
        while (read(client->signal_fd, &info, sizeof(info)) == sizeof(info))
            take_signal(client, &info);
        if (watched[1].revents)
            more = hear_supervisor(client);
        else if (watched[2].revents && !watched[0].revents)
            console_pass_keys(&client->console);
    }
}

static void finish_output(struct client *client)
{
    struct output *output = &client->console.output;

    /* Our reader may be slow, and nobody is left to pass a Ctrl-C to. */
    sigaddset(&client->plan.signal_mask, SIGPIPE);
    if (!client->console.raw)
        sigprocmask(SIG_SETMASK, &client->plan.signal_mask, NULL);
    output_finish(output);
    console_restore(&client->console);
    for (size_t i = 0; i < ARRAY_SIZE(output->streams); i++) {
        struct pollfd state = {.fd = output->streams[i].read_fd};

        if (state.fd >= 0 && poll(&state, 1, 0) == 0)
            send_note(client, (struct exec_note){NOTE_DISCARD}, state.fd);
    }
    if (output_is_truncated(output) && output->mode == OUTPUT_RELAYED)
        log_notice("the command's output was cut at --max-output %s",
                   size_format(client->plan.options->max_output_bytes).text);
}

static json_t *make_own_result(const struct client *client, enum verdict verdict, const char *why,
                               const char *id, bool job_alive)
{
    json_t *summary = result_json_bare(&client->plan, verdict, why);

    log_error("%s", why);
    json_object_set_new(summary, "id", json_text(id));
    json_object_set_new(summary, "name", json_null());
    json_object_set_new(summary, "job_alive", json_boolean(job_alive));
    return summary;
}

static json_t *read_result(const struct client *client)
{
    const struct options *options = client->plan.options;
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer folder = {0};
    json_t *summary = client->last && fd_read_all(client->result_fd, &text) == 0
                          ? json_loadb(text.data, text.length, 0, NULL)
                          : NULL;

    if (!summary)
        return NULL;
    if (json_get_bytes(client->last, "notice", &text))
        (text_equal(json_get_text(summary, "verdict"), "error") ? log_error
                                                                : log_notice)("%s", text.data);
    if (options->json || options->result)
        json_object_set_new(summary, "command", result_command_json(&client->plan));
    if (options->chdir) {
        if (*options->chdir != '/')
            json_get_bytes(summary, "cwd", &folder);
        path_extend(&folder, options->chdir, strlen(options->chdir));
        json_object_set_new(summary, "cwd", json_text(buffer_text(&folder)));
    }
    return summary;
}

static int deliver(const struct client *client, json_t *summary)
{
    cleanup_json json_t *output = output_json(&client->console.output);
    uint64_t status = json_get_quantity(summary, "exit_status");

    if (result_deliver(&client->plan, summary, output) < 0 ||
        output_report_loss(&client->console.output) || status > UINT8_MAX)
        return EXIT_ERROR;
    /* A shell leaves a loop on Ctrl-C only if its child dies of the signal, as the command did. */
    if ((client->interrupted_from_terminal || client->console.typed_interrupt) &&
        json_get_quantity(summary, "signal") == SIGINT) {
        kill(client->console.typed_interrupt ? 0 : getpid(), SIGINT);
        signal_suffer(SIGINT);
    }
    return (int)status;
}

int job_exec(const struct launch *launch, const char *record_path, const char *id,
             const struct error *refusal)
{
    CLEANUP(client_free) struct client client = {.fd = -1, .signal_fd = -1, .result_fd = -1};
    cleanup_json json_t *summary = NULL;
    struct error error;

    plan_init(&client.plan, launch);
    console_init(&client.console);

    int r = result_open_file(&client.plan, &error);

    if (refusal || r < 0 || (r = start(&client, record_path, &error)) < 0) {
        bool alive = !refusal && r != -ESRCH && r != -ECONNRESET;

        console_restore(&client.console);
        summary =
            make_own_result(&client, VERDICT_ERROR, (refusal ? refusal : &error)->text, id, alive);
        return deliver(&client, summary);
    }
    attend(&client);
    finish_output(&client);
    summary = read_result(&client);
    if (!summary)
        summary =
            make_own_result(&client, VERDICT_LOST,
                            "the job's supervisor died, so the command was killed", id, false);
    return deliver(&client, summary);
}
