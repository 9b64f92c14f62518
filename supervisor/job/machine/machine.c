/* Starting a machine, and taking in what it reports. */
#include "job/machine/machine.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "job/machine/briefing.h"
#include "util/log.h"
#include "util/text.h"

/* At one turn of the loop, so that a flood cannot delay a deadline. */
#define READ_BYTES (64 * KIB)
#define BOOT_USEC (120 * USEC_PER_SEC)

static void flush(struct supervisor *supervisor)
{
    struct machine *machine = supervisor->machine;
    struct buffer *outbox = &machine->outbox;
    ssize_t sent = outbox->length == 0 ? 0
                                       : send(supervisor->runtime.channel_fd, outbox->data,
                                              outbox->length, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent > 0) {
        outbox->length -= (size_t)sent;
        memmove(outbox->data, outbox->data + sent, outbox->length);
    }
    loop_set_events(machine->source, EPOLLIN | (outbox->length ? EPOLLOUT : 0U));
}

void machine_send(struct supervisor *supervisor, const struct frame *frame)
{
    frame_add(&supervisor->machine->outbox, frame);
    flush(supervisor);
}

/* The job's time starts here, and the boot is no part of it. */
static int take_ready(struct supervisor *supervisor, const struct frame *frame)
{
    struct machine *machine = supervisor->machine;
    struct sampler *sampler = machine->running ? NULL : sampler_new();
    uint64_t wall_usec = clock_wall_usec();

    if (!sampler)
        return -EBADMSG;
    sampler_free(supervisor->monitor.sampler);
    supervisor->monitor.sampler = sampler;
    supervisor->monitor.record_due_usec = 0;
    machine->running = true;
    machine->boot_cpu_usec = machine->cpu_usec;
    if (supervisor->ending.phase != ENDING_NONE || supervisor->result.command_ended)
        return 0;
    setup_start_clock(supervisor);
    machine_bound(supervisor);
    machine_send(supervisor, &(struct frame){FRAME_GO, 0, (char *)&wall_usec, sizeof(wall_usec)});
    return 0;
}

static int take_event(struct supervisor *supervisor, const struct frame *frame)
{
    struct event event;
    int r = report_decode_event(frame, &event);

    if (r < 0)
        return r;
    event.time_usec = MIN(event.time_usec, job_time_usec(supervisor));
    journal_relay(supervisor, &event);
    return 0;
}

static void sample_free(struct sample *sample)
{
    free(sample->processes);
}

static int take_sample(struct supervisor *supervisor, const struct frame *frame)
{
    struct result *result = &supervisor->result;
    cleanup_buffer struct buffer text = {0};
    CLEANUP(sample_free) struct sample sample;
    int r = report_decode_sample(frame, &sample);
    cleanup_json json_t *detail =
        r == 0 && sample.detail ? json_loads(sample.detail, 0, NULL) : NULL;

    if (!json_is_object(detail))
        return -EBADMSG;
    /* A reader compares it with the host's clock. */
    if (json_object_get(detail, "origin_usec"))
        json_object_set_new(detail, "origin_usec", json_quantity(supervisor->origin_usec));
    json_append(&text, detail);
    sample.detail = text.failed ? NULL : text.data;
    sample.time_usec =
        MAX(MIN(sample.time_usec, job_time_usec(supervisor)), result->latest.time_usec);
    /* Writes to the host's files are not counted in a guest. */
    sample.read_bytes = sample.written_bytes = UNMEASURED;
    result->latest = sample;
    result->latest.processes = NULL;
    result->latest.detail = NULL;
    result->sampled = true;
    result->wall_usec = sample.time_usec;
    result->logs_truncated = output_is_truncated(&supervisor->output);
    journal_sample(supervisor, &sample);
    return 0;
}

/* A verdict has to agree with its status, as the exit status is made from both. */
static bool is_possible_end(const struct guest_state *state)
{
    int status = state->wait_status;

    if (state->verdict == VERDICT_OK || state->verdict == VERDICT_FAILED)
        return WIFEXITED(status) && (WEXITSTATUS(status) == 0) == (state->verdict == VERDICT_OK);
    if (state->verdict == VERDICT_SIGNALED)
        return WIFSIGNALED(status) && WTERMSIG(status) < NSIG;
    return state->verdict > VERDICT_SIGNALED && state->verdict <= VERDICT_LOST &&
           state->error_status >= EXIT_ERROR && state->error_status <= EXIT_NOT_FOUND;
}

void machine_show_state(struct supervisor *supervisor)
{
    const struct guest_state *state = &supervisor->machine->state;
    uint64_t host_kills = supervisor->monitor.kernel_oom_kills;
    struct result *result = &supervisor->result;

    result->frozen = state->frozen;
    result->traced = state->traced;
    result->traced_by_seccomp = state->traced_by_seccomp;
    result->cpu_usec = state->cpu_usec;
    result->peak_memory_bytes = state->peak_memory_bytes;
    result->peak_rss_bytes = state->peak_rss_bytes;
    result->peak_threads = state->peak_threads;
    result->oom_kills = state->oom_kills == UNMEASURED ? UNMEASURED : state->oom_kills + host_kills;
}

static int take_state(struct supervisor *supervisor, const struct frame *frame)
{
    struct machine *machine = supervisor->machine;
    struct guest_state state;

    if (report_decode_state(frame, &state) < 0 || machine->state.finished ||
        (state.finished && !is_possible_end(&state)))
        return -EBADMSG;
    machine->state = state;
    text_format(machine->reason.text, sizeof(machine->reason.text), "%s", state.reason);
    for (int i = 0; i < state.weakness_count; i++)
        journal_degrade(supervisor, "%s", state.weaknesses[i]);
    machine_show_state(supervisor);
    /* Whoever has asked takes a result that counts the action for one that shows its effect. */
    if (supervisor->journal.writer && machine->asked_count == 0)
        journal_publish(supervisor);
    if (state.executed && !machine->executed && supervisor->plan->detach)
        setup_announce(supervisor);
    machine->executed |= state.executed;
    return 0;
}

static int take_text(struct supervisor *supervisor, const struct frame *frame)
{
    struct error *failure = &supervisor->machine->failure;
    char text[4096];

    text_format(text, sizeof(text), "%.*s", (int)MIN(frame->length, sizeof(text) - 1), frame->data);
    if (frame->type == FRAME_FAILURE)
        error_format(failure, 0, "%s", text);
    else if (text_after(text, "halter: "))
        log_error("%s", text_after(text, "halter: "));
    return 0;
}

static int take_frames(struct supervisor *supervisor)
{
    static int (*const takers[FRAME_TYPE_COUNT])(struct supervisor *, const struct frame *) = {
        [FRAME_READY] = take_ready,         [FRAME_EVENT] = take_event,
        [FRAME_SAMPLE] = take_sample,       [FRAME_STATE] = take_state,
        [FRAME_REPLY] = machine_take_reply, [FRAME_LINE] = take_text,
        [FRAME_FAILURE] = take_text};
    struct buffer *inbox = &supervisor->machine->inbox;
    struct frame frame;
    size_t taken = 0;
    ssize_t length;

    while ((length = frame_parse(inbox->data + taken, inbox->length - taken, &frame)) > 0) {
        if (!takers[frame.type] || takers[frame.type](supervisor, &frame) < 0)
            return -EBADMSG;
        taken += (size_t)length;
    }
    inbox->length -= taken;
    memmove(inbox->data, inbox->data + taken, inbox->length);
    journal_flush(supervisor);
    return (int)length;
}

/* Returns whether there may be more. */
static bool receive(struct supervisor *supervisor)
{
    struct machine *machine = supervisor->machine;
    char *room = machine->deaf ? NULL : buffer_reserve(&machine->inbox, READ_BYTES);
    ssize_t length =
        room ? recv(supervisor->runtime.channel_fd, room, READ_BYTES, MSG_DONTWAIT) : 0;

    if (machine->deaf || (length < 0 && errno == EAGAIN))
        return false;
    machine->inbox.length += (size_t)MAX(length, 0);
    if (length > 0 && take_frames(supervisor) == 0)
        return true;
    machine->deaf = true;
    loop_remove(&machine->source);
    if (length > 0 || !room)
        ending_begin(supervisor, VERDICT_ERROR, &(struct deed){.rule = "vm"},
                     "The job was killed: its guest sent what halter cannot read.");
    return false;
}

static void on_channel(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    flush(userdata);
    receive(userdata);
}

/* Tool calls are made on the host: through `halter mcp`, or `halter gate --job`. */
static int keep_tool_rules(const struct plan *plan, struct rules *kept, struct error *error)
{
    const struct rules *rules = &plan->options->rules;
    int r = 0;

    *kept = (struct rules){0};
    for (size_t i = 0; r == 0 && i < rules->count; i++)
        if (rules->items[i]->subject == SUBJECT_TOOL)
            r = rules_add(kept, rules->items[i]->text, error);
    for (size_t i = 0; r == 0 && i < rules->allowed_tools.count; i++)
        r = rules_allow_tool(kept, rules->allowed_tools.items[i], error);
    /* In an image they have to wait for its root. */
    return r < 0 || plan->layout.root ? r : rules_resolve(kept, &plan->context, error);
}

int machine_open(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;

    if (!plan->tier || !plan->tier->speaks)
        return 0;

    struct machine *machine = malloc(sizeof(*machine));

    if (!machine)
        return error_memory(error);
    *machine = (struct machine){.options = *plan->options,
                                .memory_bytes = plan->options->limits[LIMIT_MEMORY],
                                .state = {.cpu_usec = UNMEASURED,
                                          .peak_memory_bytes = UNMEASURED,
                                          .peak_rss_bytes = UNMEASURED,
                                          .peak_threads = UNMEASURED,
                                          .oom_kills = UNMEASURED}};
    machine->options.trace = TRACE_MODE_NONE;
    machine->options.leftovers = LEFTOVERS_KILL;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        supervisor->limits[limit] = UNLIMITED;
    /* Without a cgroup, the size of the machine is the bound. */
    if (cgroup_memory_bytes(supervisor->cgroup) != UNMEASURED ||
        plan->options->require & REQUIRE_CGROUP)
        supervisor->limits[LIMIT_MEMORY] = machine->memory_bytes;
    supervisor->machine = machine;
    supervisor->options = &machine->options;
    return keep_tool_rules(plan, &machine->options.rules, error);
}

int machine_start(struct supervisor *supervisor, struct error *error)
{
    struct machine *machine = supervisor->machine;
    cleanup_buffer struct buffer briefing = {0};

    if (!machine)
        return 0;

    int r = briefing_encode(supervisor->plan, &briefing);

    if (r == 0 && briefing.length > FRAME_MAX_BYTES)
        r = -E2BIG;
    if (r == 0)
        r = loop_add_fd(supervisor->loop, &machine->source, supervisor->runtime.channel_fd, EPOLLIN,
                        on_channel, supervisor);
    if (r >= 0)
        r = timer_add(supervisor->loop, &machine->timer, machine_on_deadline, supervisor);
    if (r < 0)
        return error_system(error, r, "cannot give the guest its job");
    timer_set_in(machine->timer, BOOT_USEC);
    machine_send(supervisor, &(struct frame){FRAME_ORDER, 0, briefing.data, briefing.length});
    return 0;
}

void machine_finish(struct supervisor *supervisor)
{
    const struct guest_state *state = &supervisor->machine->state;

    machine_show_state(supervisor);
    supervisor->result.frozen = false;
    supervisor->result.wall_usec =
        MIN(job_time_usec(supervisor), state->finished ? state->wall_usec : UNMEASURED);
}

void machine_judge(struct supervisor *supervisor)
{
    struct machine *machine = supervisor->machine;
    struct result *result = &supervisor->result;
    bool delivered = result->wait_status == 0;

    /* The carrier is dead, so this ends. */
    while (receive(supervisor))
        continue;
    if (delivered && machine->state.finished) {
        result->wait_status = machine->state.wait_status;
        if (result_decide(result, (enum verdict)machine->state.verdict, "%s", machine->reason.text))
            result->error_status = machine->state.error_status;
    } else if (WIFEXITED(result->wait_status) &&
               result_decide(result, VERDICT_ERROR, "The job's machine failed: %s.",
                             *machine->failure.text ? machine->failure.text
                                                    : "its halter gave no result")) {
        log_error("%s", result->reason.text);
    }
}
