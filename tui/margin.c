#include "margin.h"

#include "util/text.h"
#include "widgets.h"

enum unit {
    UNIT_COUNT,
    UNIT_SIZE,
    UNIT_PERCENT,
    UNIT_TIME,
};

static const struct {
    uint64_t (*get)(const json_t *object, const char *key);
    struct unit_text (*brief)(uint64_t);
    struct unit_text (*exact)(uint64_t);
} units[] = {
    [UNIT_COUNT] = {json_get_quantity, count_format, count_format},
    [UNIT_SIZE] = {json_get_quantity, brief_size, size_format_exactly},
    [UNIT_PERCENT] = {json_get_percent, brief_percent, percent_format_exactly},
    [UNIT_TIME] = {json_get_usec, brief_duration, duration_format_exactly},
};

/* Of a limit or a metric. */
static enum unit unit_of(const char *name)
{
    static const char *const names[] = {
        [UNIT_SIZE] = "memory swap rss written io-read io-write file-size address-space",
        [UNIT_PERCENT] = "cpu pressure",
        [UNIT_TIME] = "timeout cpu-time idle",
    };

    for (enum unit unit = UNIT_SIZE; unit <= UNIT_TIME; unit++)
        if (word_listed(names[unit], name))
            return unit;
    return UNIT_COUNT;
}

static uint64_t limit_use(const struct job *job, const char *name)
{
    const struct reading *reading = &job->reading;

    if (text_equal(name, "timeout"))
        return job->at.time_usec;
    if (text_equal(name, "cpu-time"))
        return job->over ? json_get_usec(job->summary, "cpu_seconds") : reading->cpu_usec;
    if (text_equal(name, "cpu"))
        return reading->cpu_rate;
    /* Not the cgroup's charge: page cache fills that to the limit, and harms nothing. */
    if (text_equal(name, "memory"))
        return reading->rss_bytes;
    return text_equal(name, "pids") ? reading->threads : UNMEASURED;
}

static struct margin limit_margin(const struct job *job, size_t index)
{
    json_t *limits = (json_t *)job_limits(job);
    void *entry = json_object_iter(limits);

    while (index-- > 0)
        entry = json_object_iter_next(limits, entry);

    const char *name = json_object_iter_key(entry);
    enum unit unit = unit_of(name);

    return (struct margin){.name = name,
                           .is_limit = true,
                           .stops = !text_equal(name, "cpu"),
                           .value = limit_use(job, name),
                           .bound = units[unit].get(limits, name),
                           .format = units[unit].brief};
}

/* The items of a gauge, as job/monitor/gauges.c writes them. */
enum {
    POSITION,
    METRIC,
    VALUE,
    BOUND,
    PID,
    HELD,
    FOR,
};

static uint64_t item(const json_t *gauge, size_t index)
{
    json_int_t number = json_integer_value(json_array_get(gauge, index));

    return (uint64_t)MAX(number, 0);
}

static struct margin rule_margin(const struct job *job, size_t position)
{
    const json_t *gauges = json_object_get(job->reading.detail, "gauges");
    const char *text =
        json_string_value(json_array_get(json_object_get(job->summary, "rules"), position));
    struct margin margin = {.name = text ? text : "?",
                            .value = UNMEASURED,
                            .bound = UNMEASURED,
                            .format = count_format};

    margin.stops = !text_after(margin.name, "warn") && !text_after(margin.name, "throttle");
    for (size_t i = 0; i < json_array_size(gauges); i++) {
        const json_t *gauge = json_array_get(gauges, i);
        const char *metric = json_string_value(json_array_get(gauge, METRIC));

        if (!metric || item(gauge, POSITION) != position)
            continue;
        margin.format = units[unit_of(metric)].brief;
        margin.value = item(gauge, VALUE);
        margin.bound = item(gauge, BOUND);
        margin.pid = item(gauge, PID);
        margin.held_usec = item(gauge, HELD);
        margin.for_usec = item(gauge, FOR);
        return margin;
    }
    margin.omitted = json_object_get(job->reading.detail, "omitted");
    return margin;
}

/* `halter set` may have added some since. */
static size_t rule_count(const struct job *job)
{
    size_t all = json_array_size(json_object_get(job->summary, "rules"));
    uint64_t then = json_get_quantity(job->reading.detail, "rules");

    if (!job->reading.detail || job->shown.present)
        return all;
    return then == UNMEASURED ? 0 : MIN(then, all);
}

/* A record from elsewhere could claim any number, and each is found by walking to it. */
static size_t limit_count(const struct job *job)
{
    return MIN(json_object_size(job_limits(job)), 32);
}

static bool has_list(const struct job *job, const char *key)
{
    return json_array_size(json_object_get(job->summary, key)) > 0;
}

size_t margin_count(const struct job *job)
{
    return limit_count(job) + rule_count(job) + has_list(job, "allow_exec") +
           has_list(job, "allow_tool");
}

struct margin margin_at(const struct job *job, size_t index)
{
    size_t limits = limit_count(job);

    if (index < limits)
        return limit_margin(job, index);
    if (index - limits < rule_count(job))
        return rule_margin(job, index - limits);

    bool programs = index == limits + rule_count(job) && has_list(job, "allow_exec");

    return (struct margin){.name = programs ? "allow-exec" : "allow-tool",
                           .value = UNMEASURED,
                           .bound = UNMEASURED,
                           .format = count_format};
}

struct margin margin_nearest(const struct job *job)
{
    const json_t *gauges = json_object_get(job->reading.detail, "gauges");
    size_t limits = limit_count(job);
    struct margin nearest = {.value = UNMEASURED};

    for (size_t i = 0; !job->over && i < limits + MIN(json_array_size(gauges), 32); i++) {
        struct margin margin =
            i < limits ? limit_margin(job, i)
                       : rule_margin(job, item(json_array_get(gauges, i - limits), POSITION));

        if (margin.stops && margin.value != UNMEASURED &&
            (!nearest.name ||
             share_of(margin.value, margin.bound) > share_of(nearest.value, nearest.bound)))
            nearest = margin;
    }
    return nearest;
}

void margin_describe(const struct job *job, const struct margin *margin, struct buffer *out)
{
    bool tools = text_equal(margin->name, "allow-tool");
    const json_t *allowed = json_object_get(job->summary, tools ? "allow_tool" : "allow_exec");

    if (margin->is_limit) {
        buffer_printf(out, "--%s %s", margin->name,
                      units[unit_of(margin->name)].exact(margin->bound).text);
    } else if (tools || text_equal(margin->name, "allow-exec")) {
        buffer_printf(out, "--%s", margin->name);
        for (size_t i = 0; i < json_array_size(allowed); i++) {
            const char *program = json_string_value(json_array_get(allowed, i));

            buffer_printf(out, "%s %s", i > 0 ? "," : "", program ? program : "?");
        }
    } else {
        buffer_add_text(out, margin->name);
    }
}
