#include "review/overview.h"

#include "record/samples.h"
#include "util/clock.h"
#include "util/text.h"

/* The kernel adds up CPU time at its ticks, so a rate over less than this can be anything. */
#define RATE_SPAN_MIN_USEC (10 * USEC_PER_MSEC)

const struct section_spec section_specs[SECTION_COUNT] = {
    {"credentials", "Look at", "Credentials read", "export", "--format html"},
    {"startup_files", "Look at", "Start-up files changed", "export", "--format html"},
    {"written_and_run", "Look at", "Programs written and then run", "export", "--format html"},
    {"denials", "Denied", "Denials", "events", "--failed"},
    {"actions", "Actions", "Actions", "events", "--kind action"},
    {"gaps", "Gaps", "Gaps", "events", "--kind gap"},
    {"costliest", "Costliest", "Costliest commands", "tree", ""},
    {"programs", "Programs", "CPU time by program", "tree", ""},
    {"tools", "Tools", "Tools called", "events", "--kind tool"},
    {"written", "Written", "Files written", "query",
     "\"SELECT path FROM events WHERE access = 'write'\""},
    {"deleted", "Deleted", "Files deleted", "events", "--kind delete"},
    {"destinations", "Reached", "Destinations", "events", "--kind connect"},
};

json_t *overview_add(struct overview *overview, enum section section,
                     const struct stored_event *event, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0};
    va_list arguments;

    overview->counts[section]++;
    if (json_array_size(overview->items[section]) >= overview->size.items)
        return NULL;
    va_start(arguments, format);
    text_escape_vprintf(&text, format, arguments);
    va_end(arguments);

    /* Files that are listed by their folder have no one event. */
    bool of_files = section == SECTION_WRITTEN || section == SECTION_DELETED;
    bool unconfirmed =
        event ? event->unconfirmed : of_files && summary_lacks_results(overview->job);

    buffer_add_text(&text, unconfirmed ? " (result unknown)" : "");

    json_t *item = json_pack("{so so* so so}", "text", json_text(buffer_text(&text)), "unconfirmed",
                             unconfirmed ? json_true() : NULL, "seq",
                             json_quantity(event ? event->seq : UNMEASURED), "elapsed_seconds",
                             json_seconds(event ? event->time_usec : UNMEASURED));

    return json_array_append_new(overview->items[section], item) == 0 ? item : NULL;
}

uint64_t section_unlisted(const json_t *section)
{
    const json_t *items = json_object_get(section, "items");
    uint64_t unlisted = json_get_quantity(section, "count");

    for (size_t i = 0; i < json_array_size(items); i++) {
        uint64_t files = json_get_quantity(json_array_get(items, i), "files");

        unlisted -= files == UNMEASURED ? 1 : files;
    }
    return unlisted;
}

static int take_notice(void *overview, const struct stored_event *event)
{
    const char *reason = json_get_text(event->detail, "reason");
    uint64_t lost = json_get_quantity(event->detail, "lost");
    bool denial = text_equal(json_get_text(event->detail, "action"), "deny");

    if (event->kind == EVENT_ACTION)
        overview_add(overview, denial ? SECTION_DENIALS : SECTION_ACTIONS, event, "%s", reason);
    else if (lost == UNMEASURED)
        overview_add(overview, SECTION_GAPS, event, "%s", reason);
    else
        overview_add(overview, SECTION_GAPS, event, "%ju lost: %s", (uintmax_t)lost, reason);
    return 0;
}

/* A process, or all those of one name. */
struct cost {
    uint32_t member;
    uint32_t processes;
    uint64_t cpu_usec;
};

static int compare_costs(const void *first, const void *second)
{
    const struct cost *a = first, *b = second;

    if (a->cpu_usec == b->cpu_usec)
        return a->member < b->member ? -1 : 1;
    return a->cpu_usec > b->cpu_usec ? -1 : 1;
}

static struct cost cost_of(const struct family *family, uint32_t member)
{
    uint64_t cpu_usec = family->members[member].cpu_usec;

    return (struct cost){member, 1, cpu_usec == UNMEASURED ? 0 : cpu_usec};
}

static int add_costliest(struct overview *overview, struct cost *costs, struct error *error)
{
    const struct family *family = overview->family;

    for (uint32_t member = 1; member < family->count; member++)
        costs[member - 1] = cost_of(family, member);
    qsort(costs, family->count - 1, sizeof(*costs), compare_costs);
    for (size_t i = 0; i < MIN(family->count - 1, overview->size.items); i++) {
        const struct member *member = &family->members[costs[i].member];
        cleanup_json json_t *process = NULL;
        cleanup_buffer struct buffer command = {0};
        int r = family_describe(family, costs[i].member, USEC_NEVER, &process, error);

        if (r < 0)
            return r;
        process_add_command(process, &command);
        json_object_set(overview_add(overview, SECTION_COSTLIEST, NULL,
                                     "%6s CPU %6s RSS  pid %d  %s",
                                     duration_format(member->cpu_usec).text,
                                     size_format(member->peak_rss_bytes).text, member->actor.pid,
                                     buffer_text(&command)),
                        "process", process);
    }
    overview->counts[SECTION_COSTLIEST] = family->count - 1;
    return 0;
}

static int add_programs(struct overview *overview, struct cost *costs, struct error *error)
{
    const struct family *family = overview->family;
    cleanup_intern struct intern_table names = {0};
    uint32_t count = 0;

    for (uint32_t member = 1; member < family->count; member++) {
        const char *comm = family->members[member].actor.comm;

        /* There, only a sample measures a process. */
        if (summary_lacks_results(overview->job) && family->members[member].cpu_usec == UNMEASURED)
            continue;

        struct intern_entry *known = intern_get(&names, comm, strlen(comm));

        if (!known)
            return error_memory(error);
        if (!known->value) {
            costs[count] = (struct cost){member};
            known->value = ++count;
        }
        costs[known->value - 1].processes++;
        costs[known->value - 1].cpu_usec += cost_of(family, member).cpu_usec;
    }
    qsort(costs, count, sizeof(*costs), compare_costs);
    /* With one process for each, this would only repeat the costliest. */
    for (size_t i = 0; count < family->count - 1 && i < count; i++)
        overview_add(overview, SECTION_PROGRAMS, NULL, "%6s CPU  %s, %u process%s",
                     duration_format(costs[i].cpu_usec).text,
                     family->members[costs[i].member].actor.comm, costs[i].processes,
                     costs[i].processes == 1 ? "" : "es");
    return 0;
}

static int add_costs(struct overview *overview, struct error *error)
{
    cleanup_free struct cost *costs = calloc(overview->family->count, sizeof(*costs));
    int r = costs ? add_costliest(overview, costs, error) : error_memory(error);

    return r < 0 ? r : add_programs(overview, costs, error);
}

struct step {
    uint64_t cpu_rate, rss_bytes;
};

struct chart {
    struct step *steps;
    size_t count, filled;
    uint64_t step_usec;
    struct sample latest;
};

/* A sample speaks for the time since the one before, and a step shows the most that it had. */
static void chart_add(struct chart *chart, const struct sample *sample)
{
    const struct sample *before = &chart->latest;
    size_t last = MIN(sample->time_usec / chart->step_usec, chart->count - 1);
    struct step value = {.rss_bytes = sample->rss_bytes == UNMEASURED ? 0 : sample->rss_bytes};

    /* The stored rate is of a whole second, which would flatten a short job. */
    if (sample->cpu_usec != UNMEASURED && sample->cpu_usec > before->cpu_usec)
        value.cpu_rate = (sample->cpu_usec - before->cpu_usec) * PERCENT_FULL /
                         MAX(sample->time_usec - before->time_usec, RATE_SPAN_MIN_USEC);
    for (struct step *step = &chart->steps[MIN(chart->filled, last)]; step <= &chart->steps[last];
         step++) {
        step->cpu_rate = MAX(step->cpu_rate, value.cpu_rate);
        step->rss_bytes = MAX(step->rss_bytes, value.rss_bytes);
    }
    chart->filled = last + 1;
    chart->latest = *sample;
}

static int add_chart(const struct overview *overview, json_t *object, struct error *error)
{
    const struct family *family = overview->family;
    size_t count = overview->size.steps;
    cleanup_sample_reader struct sample_reader *reader = NULL;
    cleanup_free struct step *steps = calloc(count, sizeof(*steps));
    struct chart chart = {steps, count, .step_usec = family->end_usec / count + 1};
    struct sample *sample;
    int r = steps ? sample_reader_open(&reader, family->record, false, error) : error_memory(error);

    while (r >= 0 && (r = sample_reader_next(reader, &sample, error)) > 0)
        chart_add(&chart, sample);
    /* The totals tell of the time after the last sample. */
    if (chart.filled > 0 && chart.filled < count)
        chart_add(&chart,
                  &(struct sample){family->end_usec, json_get_usec(overview->job, "cpu_seconds"),
                                   .rss_bytes = chart.latest.rss_bytes});
    if (r < 0)
        return r;

    json_t *cpu = json_array(), *rss = json_array();

    for (size_t i = 0; i < count; i++) {
        json_array_append_new(cpu, json_percent(i < chart.filled ? steps[i].cpu_rate : UNMEASURED));
        json_array_append_new(rss,
                              json_quantity(i < chart.filled ? steps[i].rss_bytes : UNMEASURED));
    }
    return json_object_set_new(object, "chart",
                               json_pack("{so so so}", "step_seconds",
                                         json_seconds(chart.step_usec), "cpu_percent", cpu,
                                         "rss_bytes", rss)) < 0
               ? error_memory(error)
               : 0;
}

int overview_make(const struct family *family, const json_t *job, struct overview_size size,
                  json_t **result, struct error *error)
{
    struct event_filter notices = {.kinds = 1U << EVENT_ACTION | 1U << EVENT_GAP,
                                   .until_usec = USEC_NEVER};
    struct overview overview = {family, job, size};
    cleanup_json json_t *object = json_object();

    for (enum section section = 0; section < SECTION_COUNT; section++)
        overview.items[section] = json_array();

    int r = record_events(family->record, &notices, take_notice, &overview, error);

    if (r == 0)
        r = overview_add_findings(&overview, error);
    if (r == 0)
        r = add_costs(&overview, error);
    if (r == 0)
        r = overview_add_tools(&overview, error);
    if (r == 0)
        r = add_chart(&overview, object, error);
    for (enum section section = 0; section < SECTION_COUNT; section++)
        if (json_object_set_new(object, section_specs[section].key,
                                json_pack("{so so}", "count",
                                          json_quantity(overview.counts[section]), "items",
                                          overview.items[section])) < 0)
            r = error_memory(error);
    if (r == 0)
        *result = pointer_take(&object);
    return r;
}
