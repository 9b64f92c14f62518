#include "review/acts.h"

#include "util/clock.h"

struct walk {
    act_visitor visit;
    void *userdata;
    struct buffer subject;
    struct error *error;
};

static int visit_acts(struct walk *walk, const struct stored_event *event)
{
    const char *path = event->path, *other;

    if (event->kind == EVENT_CONNECT) {
        buffer_clear(&walk->subject);
        connect_describe(event->detail, &walk->subject);
        return walk->visit(walk->userdata, ACT_CONNECT, buffer_text(&walk->subject), event);
    }
    if (event->kind == EVENT_TOOL && json_get_bytes(event->detail, "tool", &walk->subject))
        return walk->visit(walk->userdata, ACT_CALL, buffer_text(&walk->subject), event);
    if (!path || (event->error && !errno_is_refusal(event->error)))
        return 0;
    switch (event->kind) {
    case EVENT_EXEC:
        other = json_get_bytes(event->detail, "script", &walk->subject);
        other = other ? other : json_get_bytes(event->detail, "exe", &walk->subject);
        return walk->visit(walk->userdata, ACT_RUN, other ? other : path, event);
    case EVENT_OPEN:
        return walk->visit(walk->userdata, event->write ? ACT_WRITE : ACT_READ, path, event);
    case EVENT_DELETE:
        return walk->visit(walk->userdata, ACT_DELETE, path, event);
    case EVENT_RENAME:
        other = json_get_bytes(event->detail, "to", &walk->subject);
        if (other && walk->visit(walk->userdata, ACT_WRITE, other, event) < 0)
            return -ENOMEM;
        return walk->visit(walk->userdata,
                           json_is_true(json_object_get(event->detail, "exchange")) ? ACT_WRITE
                                                                                    : ACT_DELETE,
                           path, event);
    default:
        return 0;
    }
}

static int take_event(void *userdata, const struct stored_event *event)
{
    struct walk *walk = userdata;

    return visit_acts(walk, event) < 0 || walk->subject.failed ? error_memory(walk->error) : 0;
}

int acts_walk(struct record *record, act_visitor visit, void *userdata, struct error *error)
{
    struct event_filter filter = {.until_usec = USEC_NEVER, .novel = true};
    struct walk walk = {visit, userdata, .error = error};
    int r = record_events(record, &filter, take_event, &walk, error);

    buffer_free(&walk.subject);
    return r;
}

bool acts_cover(const struct intern_table *files, const char *path, unsigned bits)
{
    for (const char *end = path + strlen(path); end && end > path;
         end = memrchr(path, '/', (size_t)(end - path))) {
        const struct intern_entry *known = intern_find(files, path, (size_t)(end - path));

        if (known && known->value & bits)
            return true;
    }
    return false;
}
