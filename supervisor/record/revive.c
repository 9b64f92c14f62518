#include "record/revive.h"

#include <sys/wait.h>

#include "util/text.h"

static bool is_set(const json_t *detail, const char *key)
{
    return json_is_true(json_object_get(detail, key));
}

static void revive_exec(struct buffer *texts, const json_t *detail, struct event *event)
{
    const json_t *argv = json_object_get(detail, "argv");

    buffer_clear(&texts[0]);
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));

        text_decode(&texts[0], word ? word : "", word ? strlen(word) : 0);
        buffer_add(&texts[0], "", 1);
    }
    event->exec.arguments = buffer_text(&texts[0]);
    event->exec.arguments_length = texts[0].length;
    event->exec.cwd = json_get_bytes(detail, "cwd", &texts[1]);
    event->exec.exe = json_get_bytes(detail, "exe", &texts[2]);
    event->exec.script = json_get_bytes(detail, "script", &texts[3]);
}

static void revive_exit(const json_t *detail, struct event *event)
{
    uint64_t signal = json_get_quantity(detail, "signal");
    uint64_t code = json_get_quantity(detail, "exit_code");

    if (signal != UNMEASURED)
        event->exit.status = (uint8_t)signal;
    else
        event->exit.status = code == UNMEASURED ? -1 : W_EXITCODE((uint8_t)code, 0);
    event->exit.cpu_usec = json_get_usec(detail, "cpu_seconds");
    event->exit.peak_rss_bytes = json_get_quantity(detail, "peak_rss_bytes");
}

static void revive_connect(struct buffer *texts, const json_t *detail, struct event *event)
{
    event->connect.protocol = json_get_text(detail, "protocol");
    event->connect.address = json_get_bytes(detail, "address", &texts[0]);
    event->connect.host = json_get_bytes(detail, "host", &texts[1]);
    event->connect.port = (int)json_get_quantity(detail, "port");
    event->connect.by_send = text_equal(json_get_text(detail, "call"), "send");
    event->connect.listens = text_equal(json_get_text(detail, "call"), "listen");
}

int event_revive(struct reviver *reviver, const struct stored_event *stored, struct event *event)
{
    const json_t *detail = stored->detail;
    struct buffer *texts = reviver->texts;

    *event = (struct event){.kind = stored->kind,
                            .time_usec = stored->time_usec,
                            .actor = stored->actor,
                            .error = stored->error,
                            .unconfirmed = stored->unconfirmed,
                            .path = stored->path,
                            .truncated = is_set(detail, "truncated"),
                            .masked = is_set(detail, "masked"),
                            .found = is_set(detail, "found")};
    switch (event->kind) {
    case EVENT_EXEC:
        revive_exec(texts, detail, event);
        break;
    case EVENT_EXIT:
        revive_exit(detail, event);
        break;
    case EVENT_OPEN:
        event->open.write = stored->write;
        break;
    case EVENT_RENAME:
        event->rename.to = json_get_bytes(detail, "to", &texts[0]);
        event->rename.exchange = is_set(detail, "exchange");
        break;
    case EVENT_CONNECT:
        revive_connect(texts, detail, event);
        break;
    case EVENT_TOOL:
        event->tool.name = json_get_text(detail, "tool");
        event->tool.arguments = json_object_get(detail, "arguments");
        event->tool.duration_usec = json_get_usec(detail, "duration_seconds");
        break;
    case EVENT_ACTION:
        event->action.action = json_get_text(detail, "action");
        event->action.rule = json_get_bytes(detail, "rule", &texts[0]);
        event->action.reason = json_get_bytes(detail, "reason", &texts[1]);
        break;
    case EVENT_GAP:
        event->gap.lost = json_get_quantity(detail, "lost");
        event->gap.reason = json_get_bytes(detail, "reason", &texts[0]);
        break;
    default:
        break;
    }
    for (size_t i = 0; i < ARRAY_SIZE(reviver->texts); i++)
        if (texts[i].failed)
            return -ENOMEM;
    return 0;
}

void reviver_free(struct reviver *reviver)
{
    for (size_t i = 0; i < ARRAY_SIZE(reviver->texts); i++)
        buffer_free(&reviver->texts[i]);
}
