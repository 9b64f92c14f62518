#include "review/calls.h"

#include "review/overview.h"
#include "util/clock.h"
#include "util/text.h"

/* A job chooses the names, and could call a new one each time. */
#define TOOLS_MAX 4096

static int walk_calls(struct record *record, event_visitor visit, void *userdata,
                      struct error *error)
{
    struct event_filter calls = {.kinds = 1U << EVENT_TOOL, .until_usec = USEC_NEVER};
    int r = record_events(record, &calls, visit, userdata, error);

    return r == -ENOMEM ? error_memory(error) : r;
}

uint64_t call_start_usec(const struct stored_event *call)
{
    uint64_t duration_usec = json_get_usec(call->detail, "duration_seconds");

    return less(call->time_usec, duration_usec == UNMEASURED ? 0 : duration_usec);
}

static int take_start(void *userdata, const struct stored_event *call)
{
    struct call_starts *starts = userdata;
    int r =
        array_reserve(&starts->items, &starts->capacity, starts->count + 1, sizeof(*starts->items));

    if (r == 0)
        starts->items[starts->count++] = (struct call_start){call_start_usec(call), call->seq};
    return r;
}

static int compare_starts(const void *first, const void *second)
{
    const struct call_start *a = first, *b = second;

    if (a->time_usec == b->time_usec)
        return a->seq < b->seq ? -1 : 1;
    return a->time_usec < b->time_usec ? -1 : 1;
}

int call_starts_load(struct call_starts *starts, struct record *record, struct error *error)
{
    int r = walk_calls(record, take_start, starts, error);

    if (starts->count > 0)
        qsort(starts->items, starts->count, sizeof(*starts->items), compare_starts);
    return r;
}

static void add_to(json_t *usage, const char *key, uint64_t more)
{
    json_t *count = json_object_get(usage, key);

    json_integer_set(count, json_integer_value(count) + (json_int_t)more);
}

static int take_use(void *tools, const struct stored_event *call)
{
    const char *name = json_get_text(call->detail, "tool"),
               *status = json_get_text(call->detail, "status");

    if (!json_object_get(tools, name) && json_object_size(tools) >= TOOLS_MAX)
        name = "(others)";
    if (!json_object_get(tools, name) &&
        json_object_set_new(
            tools, name,
            json_pack("{ss si si si}", "tool", name, "calls", 0, "denied", 0, "failed", 0)) < 0)
        return -ENOMEM;

    json_t *usage = json_object_get(tools, name);

    add_to(usage, "calls", 1);
    add_to(usage, "denied", call->error != 0);
    add_to(usage, "failed", *status && !text_equal(status, "ok"));
    return 0;
}

static void add_usage(struct overview *overview, json_t *usage)
{
    uint64_t calls = json_get_quantity(usage, "calls");
    char rest[96] = "";

    for (const char *const *key = (const char *[]){"denied", "failed", NULL}; *key; key++)
        if (json_get_quantity(usage, *key) > 0)
            text_append(rest, sizeof(rest), ", %ju %s", (uintmax_t)json_get_quantity(usage, *key),
                        *key);
    json_object_update(overview_add(overview, SECTION_TOOLS, NULL, "%s: %ju call%s%s",
                                    json_get_text(usage, "tool"), (uintmax_t)calls,
                                    calls == 1 ? "" : "s", rest),
                       usage);
}

/* The most called come first. */
int overview_add_tools(struct overview *overview, struct error *error)
{
    cleanup_json json_t *tools = json_object();
    int r = walk_calls(overview->family->record, take_use, tools, error);
    size_t count = json_object_size(tools);

    for (size_t i = 0; r == 0 && i < MIN(count, overview->size.items); i++) {
        json_t *busiest = NULL, *usage;
        const char *name;

        json_object_foreach (tools, name, usage)
            if (!busiest || json_get_quantity(usage, "calls") > json_get_quantity(busiest, "calls"))
                busiest = usage;
        add_usage(overview, busiest);
        json_object_del(tools, json_get_text(busiest, "tool"));
    }
    overview->counts[SECTION_TOOLS] = count;
    return r;
}
