#include "record/samples.h"
#include "review/calls.h"
#include "review/export.h"
#include "util/clock.h"
#include "util/text.h"

/* The track of the whole job: one more than any real pid. */
#define JOB_PID 4194305
#define NAME_MAX_BYTES 120

struct tracer {
    const struct family *family;
    struct sink *sink;
    size_t written;
    struct error *error;
};

/* Takes over `rest`, which has the keys of this phase. */
static void add(struct tracer *tracer, const char *phase, json_t *name, pid_t pid,
                uint64_t time_usec, json_t *rest)
{
    struct buffer *out = &tracer->sink->text;
    cleanup_json json_t *event = json_pack("{ss so si si sI}", "ph", phase, "name", name, "pid",
                                           pid, "tid", pid, "ts", (json_int_t)time_usec);

    out->failed |= json_object_update_new(event, rest) < 0;
    buffer_add_text(out, tracer->written++ > 0 ? ",\n" : "\n");
    json_append(out, event);
}

static json_t *brief(struct buffer *text)
{
    text_shorten(text, NAME_MAX_BYTES);
    return json_text(buffer_text(text));
}

static void name_track(struct tracer *tracer, pid_t pid, json_t *name)
{
    add(tracer, "M", json_string("process_name"), pid, 0,
        json_pack("{s{so}}", "args", "name", name));
}

static int add_processes(struct tracer *tracer)
{
    const struct family *family = tracer->family;
    int r = 0;

    for (uint32_t member = 1; r == 0 && member < family->count; member++) {
        const struct actor *actor = &family->members[member].actor;
        cleanup_json json_t *process = NULL;
        cleanup_buffer struct buffer command = {0};

        r = family_describe(family, member, USEC_NEVER, &process, tracer->error);
        if (r < 0)
            break;
        process_add_command(process, &command);
        name_track(tracer, actor->pid, json_text(actor->comm));
        add(tracer, "X", brief(&command), actor->pid, actor->born_usec,
            json_pack("{ss sI sO}", "cat", "process", "dur",
                      (json_int_t)family_lifetime_usec(family, member), "args", process));
        r = sink_step(tracer->sink, member, family->count - 1, tracer->error);
    }
    return r;
}

static void add_counter(struct tracer *tracer, const struct sample *sample, const char *name,
                        json_t *value)
{
    if (!json_is_null(value))
        add(tracer, "C", json_string(name), JOB_PID, sample->time_usec,
            json_pack("{s{so}}", "args", "value", value));
}

static int add_counters(struct tracer *tracer)
{
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample;
    int r = sample_reader_open(&reader, tracer->family->record, false, tracer->error);

    while (r >= 0 && (r = sample_reader_next(reader, &sample, tracer->error)) > 0) {
        add_counter(tracer, sample, "cpu_percent", json_percent(sample->cpu_rate));
        add_counter(tracer, sample, "rss_bytes", json_quantity(sample->rss_bytes));
        add_counter(tracer, sample, "memory_bytes", json_quantity(sample->memory_bytes));
        add_counter(tracer, sample, "processes", json_quantity(sample->process_count));
        add_counter(tracer, sample, "threads", json_quantity(sample->threads));
        r = sink_step(tracer->sink, 0, 0, tracer->error);
    }
    return r;
}

/* Calls overlap, so each is an asynchronous slice, above the processes that did its work. */
static void add_call(struct tracer *tracer, const struct stored_event *call)
{
    const char *name = json_get_text(call->detail, "tool");

    add(tracer, "b", json_string(name), JOB_PID, call_start_usec(call),
        json_pack("{ss so sO?}", "cat", "tool", "id", json_quantity(call->seq), "args",
                  call->detail));
    add(tracer, "e", json_string(name), JOB_PID, call->time_usec,
        json_pack("{ss so}", "cat", "tool", "id", json_quantity(call->seq)));
}

static int add_instant(void *userdata, const struct stored_event *event)
{
    struct tracer *tracer = userdata;
    cleanup_buffer struct buffer text = {0};
    bool notice = event->kind == EVENT_ACTION || event->kind == EVENT_GAP;

    if (event->kind == EVENT_TOOL && call_start_usec(event) < event->time_usec) {
        add_call(tracer, event);
        return sink_step(tracer->sink, 0, 0, tracer->error);
    }
    buffer_printf(&text, "%s ", event_kind_name(event->kind));
    event_describe(event, &text);

    json_t *whole = json_text(buffer_text(&text));

    add(tracer, "i", brief(&text), notice || !event->actor.pid ? JOB_PID : event->actor.pid,
        event->time_usec,
        json_pack("{ss ss s{so so}}", "cat", event_kind_name(event->kind), "s", "t", "args", "seq",
                  json_quantity(event->seq), "text", whole));
    return sink_step(tracer->sink, 0, 0, tracer->error);
}

int export_perfetto(const struct family *family, const json_t *job, struct sink *sink,
                    struct error *error)
{
    struct event_filter instants = {.kinds = 1U << EVENT_CONNECT | 1U << EVENT_TOOL |
                                             1U << EVENT_ACTION | 1U << EVENT_GAP,
                                    .until_usec = USEC_NEVER};
    struct tracer tracer = {family, sink, .error = error};

    buffer_add_text(&sink->text, "{\"traceEvents\":[");
    name_track(&tracer, JOB_PID,
               json_sprintf("job %s (%s)", json_get_text(job, "id"), json_get_text(job, "name")));

    int r = add_processes(&tracer);

    if (r == 0)
        r = add_counters(&tracer);
    if (r == 0)
        r = record_events(family->record, &instants, add_instant, &tracer, error);
    buffer_add_text(&sink->text, "\n],\"displayTimeUnit\":\"ms\",\"otherData\":");
    json_append(&sink->text, job);
    buffer_add_text(&sink->text, "}\n");
    return r;
}
