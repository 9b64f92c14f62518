/* One function describes each structure for both directions, so the two cannot drift apart. */
#include "vm/report.h"

#include "util/text.h"

#define QUANTITY_MAX (UINT64_C(1) << 56)
#define PID_MAX ((1 << 22) - 1)
#define ERRNO_MAX 4095
#define ABSENT (-1)

struct codec {
    struct buffer *out; /* NULL while decoding */
    const char *at;
    size_t left;
    bool bad;
};

static const char *take(struct codec *codec, size_t size)
{
    const char *taken = codec->at;

    codec->bad |= size > codec->left;
    if (codec->bad)
        return NULL;
    codec->at += size;
    codec->left -= size;
    return taken;
}

static void code_raw(struct codec *codec, void *value, size_t size)
{
    const char *taken = codec->out ? NULL : take(codec, size);

    if (codec->out)
        buffer_add(codec->out, value, size);
    else if (taken)
        memcpy(value, taken, size);
}

static void code_int(struct codec *codec, int *value, int least, int most)
{
    code_raw(codec, value, sizeof(*value));
    if (codec->out || (*value >= least && *value <= most))
        return;
    codec->bad = true;
    *value = least;
}

static void code_flag(struct codec *codec, bool *flag)
{
    int value = *flag;

    code_int(codec, &value, 0, 1);
    *flag = value;
}

static void code_quantity(struct codec *codec, uint64_t *value)
{
    code_raw(codec, value, sizeof(*value));
    codec->bad |= !codec->out && *value >= QUANTITY_MAX && *value != UNMEASURED;
}

static void code_count(struct codec *codec, uint64_t *value)
{
    code_quantity(codec, value);
    codec->bad |= !codec->out && *value == UNMEASURED;
}

/* `*bytes` may be NULL. A NUL follows the others. */
static void code_bytes(struct codec *codec, const char **bytes, size_t *length, size_t most)
{
    int size = *bytes ? (int)MIN(*length, most) : ABSENT;

    code_int(codec, &size, ABSENT, (int)most);
    if (size == ABSENT)
        return;
    if (codec->out) {
        buffer_add(codec->out, *bytes, (size_t)size);
        buffer_add(codec->out, "", 1);
        return;
    }
    *length = (size_t)size;
    *bytes = take(codec, *length + 1);
    codec->bad |= *bytes && (*bytes)[size] != '\0';
}

static void code_optional_text(struct codec *codec, const char **text)
{
    code_bytes(codec, text, &(size_t){*text ? strlen(*text) : 0}, REPORT_TEXT_MAX);
}

static void code_text(struct codec *codec, const char **text)
{
    code_optional_text(codec, text);
    codec->bad |= !*text;
}

static void code_name(struct codec *codec, const char **name, const char *names)
{
    code_text(codec, name);
    codec->bad = codec->bad || (!codec->out && (strchr(*name, ' ') || !word_listed(names, *name)));
}

static void code_process(struct codec *codec, pid_t *pid, pid_t *ppid, char comm[16])
{
    code_int(codec, pid, 0, PID_MAX);
    code_int(codec, ppid, 0, PID_MAX);
    code_raw(codec, comm, 15);
}

static void code_exec(struct codec *codec, struct event *event)
{
    if (codec->out && !event->exec.arguments)
        event->exec.arguments = "";
    code_bytes(codec, &event->exec.arguments, &event->exec.arguments_length, FRAME_MAX_BYTES / 2);
    codec->bad |= !event->exec.arguments;
    code_optional_text(codec, &event->exec.cwd);
    code_optional_text(codec, &event->exec.exe);
    code_optional_text(codec, &event->exec.script);
}

static void code_connect(struct codec *codec, struct event *event)
{
    code_text(codec, &event->connect.protocol);
    for (const char *at = codec->bad ? "" : event->connect.protocol; *at; at++)
        codec->bad |= *at <= ' ' || *at > '~';
    code_optional_text(codec, &event->connect.address);
    code_int(codec, &event->connect.port, -1, UINT16_MAX);
    code_flag(codec, &event->connect.by_send);
    code_optional_text(codec, &event->connect.host);
}

static void code_detail(struct codec *codec, struct event *event)
{
    switch (event->kind) {
    case EVENT_FORK:
    case EVENT_DELETE:
        break;
    case EVENT_EXEC:
        code_exec(codec, event);
        break;
    case EVENT_EXIT:
        code_int(codec, &event->exit.status, -ERRNO_MAX, UINT16_MAX);
        code_quantity(codec, &event->exit.cpu_usec);
        code_quantity(codec, &event->exit.peak_rss_bytes);
        break;
    case EVENT_OPEN:
        code_flag(codec, &event->open.write);
        break;
    case EVENT_RENAME:
        code_optional_text(codec, &event->rename.to);
        code_flag(codec, &event->rename.exchange);
        break;
    case EVENT_CONNECT:
        code_connect(codec, event);
        break;
    case EVENT_ACTION:
        code_name(codec, &event->action.action, "warn throttle lift freeze thaw kill deny set");
        code_optional_text(codec, &event->action.rule);
        code_text(codec, &event->action.reason);
        break;
    case EVENT_GAP:
        code_quantity(codec, &event->gap.lost);
        code_text(codec, &event->gap.reason);
        break;
    default:
        codec->bad = true;
    }
}

static void code_event(struct codec *codec, struct event *event)
{
    int kind = (int)event->kind;

    code_int(codec, &kind, 0, EVENT_KIND_COUNT - 1);
    event->kind = (enum event_kind)kind;
    code_count(codec, &event->time_usec);
    code_process(codec, &event->actor.pid, &event->actor.ppid, event->actor.comm);
    code_quantity(codec, &event->actor.born_usec);
    code_int(codec, &event->error, 0, ERRNO_MAX);
    code_optional_text(codec, &event->path);
    code_flag(codec, &event->truncated);
    code_flag(codec, &event->unconfirmed);
    code_detail(codec, event);
}

static void code_process_sample(struct codec *codec, struct process_sample *process)
{
    uint64_t *quantities[] = {&process->start_ticks, &process->threads,   &process->cpu_usec,
                              &process->cpu_rate,    &process->rss_bytes, &process->held_bytes,
                              &process->children,    &process->files,     &process->written_bytes,
                              &process->idle_usec};

    code_process(codec, &process->pid, &process->ppid, process->comm);
    for (size_t i = 0; i < ARRAY_SIZE(quantities); i++)
        code_quantity(codec, quantities[i]);
}

static void code_sample(struct codec *codec, struct sample *sample)
{
    uint64_t *quantities[] = {&sample->cpu_usec,   &sample->cpu_rate,      &sample->rss_bytes,
                              &sample->held_bytes, &sample->memory_bytes,  &sample->threads,
                              &sample->read_bytes, &sample->written_bytes, &sample->files,
                              &sample->pressure,   &sample->idle_usec};
    int count = (int)MIN(sample->process_count, REPORT_PROCESSES_MAX);

    code_count(codec, &sample->time_usec);
    for (size_t i = 0; i < ARRAY_SIZE(quantities); i++)
        code_quantity(codec, quantities[i]);
    code_flag(codec, &sample->knows_process_idle);
    code_optional_text(codec, &sample->detail);
    code_int(codec, &count, 0, REPORT_PROCESSES_MAX);
    sample->process_count = (size_t)count;
    if (!codec->out && !codec->bad) {
        sample->processes = calloc(sample->process_count + 1, sizeof(*sample->processes));
        codec->bad = !sample->processes;
    }
    for (size_t i = 0; !codec->bad && i < sample->process_count; i++) {
        code_process_sample(codec, &sample->processes[i]);
        codec->bad |= sample->processes[i].pid <= (i > 0 ? sample->processes[i - 1].pid : 0);
    }
}

static void code_state(struct codec *codec, struct guest_state *state)
{
    bool *flags[] = {&state->executed, &state->frozen, &state->finished, &state->traced,
                     &state->traced_by_seccomp};
    uint64_t *quantities[] = {&state->cpu_usec,       &state->peak_memory_bytes,
                              &state->peak_rss_bytes, &state->peak_threads,
                              &state->oom_kills,      &state->wall_usec};

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        code_flag(codec, flags[i]);
    for (size_t i = 0; i < ARRAY_SIZE(quantities); i++)
        code_quantity(codec, quantities[i]);
    code_int(codec, &state->weakness_count, 0, REPORT_WEAKNESSES_MAX);
    for (int i = 0; i < state->weakness_count; i++)
        code_text(codec, &state->weaknesses[i]);
    code_int(codec, &state->verdict, 0, UINT8_MAX);
    code_int(codec, &state->error_status, 0, UINT8_MAX);
    code_int(codec, &state->wait_status, 0, UINT16_MAX);
    code_text(codec, &state->reason);
}

int report_encode_event(struct buffer *out, const struct event *event)
{
    struct codec codec = {.out = out};
    struct event copy = *event;

    code_event(&codec, &copy);
    return codec.bad ? -ENOTSUP : 0;
}

void report_encode_sample(struct buffer *out, const struct sample *sample)
{
    struct sample copy = *sample;

    code_sample(&(struct codec){.out = out}, &copy);
}

void report_encode_state(struct buffer *out, const struct guest_state *state)
{
    struct guest_state copy = *state;

    code_state(&(struct codec){.out = out}, &copy);
}

static int conclude(const struct codec *codec)
{
    return codec->bad || codec->left > 0 ? -EBADMSG : 0;
}

int report_decode_event(const struct frame *frame, struct event *event)
{
    struct codec codec = {.at = frame->data, .left = frame->length};

    /* An initialiser need only clear a union's first member. */
    memset(event, 0, sizeof(*event));
    code_event(&codec, event);
    return conclude(&codec);
}

int report_decode_sample(const struct frame *frame, struct sample *sample)
{
    struct codec codec = {.at = frame->data, .left = frame->length};

    *sample = (struct sample){0};
    code_sample(&codec, sample);
    return conclude(&codec);
}

int report_decode_state(const struct frame *frame, struct guest_state *state)
{
    struct codec codec = {.at = frame->data, .left = frame->length};

    *state = (struct guest_state){0};
    code_state(&codec, state);
    return conclude(&codec);
}
