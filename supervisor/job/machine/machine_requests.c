/* `halter kill`, `freeze`, `thaw` and `set` are for the guest to carry out, and to answer. */
#include <fcntl.h>

#include "job/control/request.h"
#include "job/machine/machine.h"
#include "tier/vm.h"
#include "util/message.h"
#include "util/text.h"

static bool is_command(const json_t *request, const char *name)
{
    return text_equal(json_get_text(request, "command"), name);
}

/* The machine cannot grow, and the guest can hold neither a rate of I/O nor a tool call. */
static int check_change(const struct machine *machine, const struct options *trial,
                        struct error *error)
{
    if (trial->limits[LIMIT_MEMORY] > machine->memory_bytes)
        return error_set(error, -ENOTSUP,
                         "--memory cannot go above %s, which its machine was built for",
                         size_format(machine->memory_bytes).text);
    if (trial->limits[LIMIT_IO_READ] != UNLIMITED || trial->limits[LIMIT_IO_WRITE] != UNLIMITED)
        return error_set(error, -ENOTSUP,
                         "a machine takes --io-read and --io-write only at its start");
    if (rules_judge_tools(&trial->rules))
        return error_set(error, -ENOTSUP, "a machine takes rules on tools only at its start");
    return tier_vm_check(trial, error);
}

int machine_ask(struct supervisor *supervisor, int fd, const json_t *request,
                const struct settings *settings, const char *by, struct error *error)
{
    struct machine *machine = supervisor->machine;
    CLEANUP(options_free) struct options trial;
    cleanup_buffer struct buffer text = {0};
    bool kills = is_command(request, "kill");

    options_init(&trial);
    if (is_command(request, "exec") || is_command(request, "detach") ||
        ending_has_begun(supervisor))
        return 0;
    if (!machine->running || machine->state.finished ||
        machine->asked_count == ARRAY_SIZE(machine->asked))
        return kills ? 0
                     : error_set(error, -EAGAIN, "the job's machine is %s",
                                 machine->running ? "not answering, or about to stop"
                                                  : "still starting");
    trial.limits[LIMIT_MEMORY] = machine->memory_bytes;
    trial.grace_usec = supervisor->plan->options->grace_usec;

    int r = settings_apply(settings, &trial, error);

    if (r < 0 || (r = check_change(machine, &trial, error)) < 0)
        return r;

    cleanup_json json_t *copy = json_deep_copy(request);
    cleanup_close int kept_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    json_object_set_new(copy, "by", json_text(by));
    json_append(&text, copy);
    if (!copy || text.failed || kept_fd < 0)
        return error_memory(error);
    machine_send(supervisor, &(struct frame){FRAME_REQUEST, 0, text.data, text.length});
    /* The host answers for a kill itself, since it does not depend on the guest. */
    if (kills) {
        static const char accepted[] = "{\"notices\":[],\"actions\":0}";

        machine_expect_end(supervisor, trial.grace_usec);
        message_send(kept_fd, accepted, strlen(accepted), -1);
        fd_close(&kept_fd);
    }
    machine->asked[machine->asked_count++] = (struct asked){fd_take(&kept_fd), pointer_take(&copy)};
    return 1;
}

static void follow_change(struct supervisor *supervisor, const json_t *request)
{
    cleanup_settings struct settings settings = {0};
    struct error ignored;

    if (request_parse(request, &settings, &ignored) == 0)
        settings_apply(&settings, supervisor->plan->options, &ignored);
    machine_bound(supervisor);
}

int machine_take_reply(struct supervisor *supervisor, const struct frame *frame)
{
    struct machine *machine = supervisor->machine;
    cleanup_json json_t *reply = frame->length < REQUEST_MAX_BYTES / 8
                                     ? json_loadb(frame->data, frame->length, 0, NULL)
                                     : NULL;
    cleanup_buffer struct buffer text = {0};

    if (!json_is_object(reply) || machine->asked_count == 0)
        return -EBADMSG;

    cleanup_json json_t *request = machine->asked[0].request;
    cleanup_close int fd = machine->asked[0].fd;

    memmove(machine->asked, machine->asked + 1, --machine->asked_count * sizeof(struct asked));
    if (json_object_get(reply, "notices") && is_command(request, "set"))
        follow_change(supervisor, request);
    json_object_set_new(reply, "actions",
                        json_quantity(supervisor->result.event_counts[EVENT_ACTION]));
    json_append(&text, reply);
    journal_publish(supervisor);
    message_send(fd, text.data, text.length, -1);
    return 0;
}
