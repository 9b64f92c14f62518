#include "review/metrics.h"

#include "record/index.h"
#include "record/prune.h"
#include "util/clock.h"
#include "util/text.h"

/* Only live jobs have series of their own, so the number of series does not grow with history. */
static const struct job_metric {
    const char *name;
    const char *object; /* the key of the summary that holds `key`, or NULL */
    const char *key;
    double scale;
    const char *help;
} job_metrics[] = {
    {"elapsed_seconds", NULL, "wall_seconds", 1, "How long the job has run."},
    {"cpu_seconds_total", NULL, "cpu_seconds", 1, "CPU time of all its processes."},
    {"rss_bytes", NULL, "rss_bytes", 1, "Resident memory, with shared pages counted once."},
    {"memory_bytes", NULL, "memory_bytes", 1, "Memory charged to its cgroup."},
    {"peak_rss_bytes", NULL, "peak_rss_bytes", 1, "The most resident memory so far."},
    {"processes", NULL, "processes", 1, "How many processes it has."},
    {"actions_total", NULL, "actions", 1, "Warnings, throttles, freezes, kills and denials."},
    {"oom_kills_total", NULL, "oom_kills", 1, "Processes killed for want of memory."},
    {"lost_events_total", "events", "lost", 1, "Events that are missing from its record."},
    {"gaps_total", "events", "gaps", 1, "Places where its record may be incomplete."},
    {"memory_limit_bytes", "limits", "memory", 1, "Its --memory."},
    {"cpu_limit_ratio", "limits", "cpu", 0.01, "Its --cpu, where 1 is one core."},
    {"pids_limit", "limits", "pids", 1, "Its --pids."},
    {"timeout_seconds", "limits", "timeout", 1, "Its --timeout."},
};

static const char *const verdicts[] = {"ok",       "failed",   "signaled", "timeout",
                                       "memory",   "cpu-time", "rule",     "killed",
                                       "detached", "error",    "lost"};

struct census {
    json_t *live;
    uint64_t frozen;
    uint64_t verdicts[ARRAY_SIZE(verdicts)];
};

static void add_family(struct buffer *out, const char *prefix, const char *name, const char *help)
{
    buffer_printf(out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void add_label(struct buffer *out, const char *lead, const char *value)
{
    cleanup_buffer struct buffer visible = {0};

    text_escape(&visible, value, strlen(value), ESCAPE_KEEP_LINES);
    buffer_printf(out, "%s=\"", lead);
    for (const char *c = buffer_text(&visible); *c; c++) {
        buffer_add(out, "\\", strchr("\\\"\n", *c) != NULL);
        buffer_add(out, *c == '\n' ? "n" : c, 1);
    }
    buffer_add_text(out, "\"");
}

/* Leaves the labels open. Prometheus keeps the label `job` for itself. */
static void begin_series(struct buffer *out, const char *name, const json_t *job)
{
    buffer_printf(out, "halter_job_%s", name);
    add_label(out, "{id", json_get_text(job, "id"));
    add_label(out, ",name", json_get_text(job, "name"));
}

static void add_job_metric(struct buffer *out, const struct job_metric *metric, const json_t *live)
{
    add_family(out, "halter_job_", metric->name, metric->help);
    for (size_t i = 0; i < json_array_size(live); i++) {
        const json_t *job = json_array_get(live, i);
        const json_t *value = json_object_get(
            metric->object ? json_object_get(job, metric->object) : job, metric->key);

        if (!json_is_number(value))
            continue;
        begin_series(out, metric->name, job);
        buffer_printf(out, "} %.15g\n", json_number_value(value) * metric->scale);
    }
}

static void add_events(struct buffer *out, const json_t *live)
{
    add_family(out, "halter_job_", "events_total", "Events in its record.");
    for (size_t i = 0; i < json_array_size(live); i++) {
        const json_t *job = json_array_get(live, i);

        for (enum event_kind kind = EVENT_EXEC; kind < EVENT_KIND_COUNT; kind++) {
            uint64_t count =
                json_get_quantity(json_object_get(job, "events"), event_kind_name(kind));

            if (count == UNMEASURED)
                continue;
            begin_series(out, "events_total", job);
            buffer_printf(out, ",kind=\"%s\"} %ju\n", event_kind_name(kind), (uintmax_t)count);
        }
    }
}

static void add_enforcement(struct buffer *out, const json_t *live)
{
    add_family(out, "halter_job_", "info", "A live job, and what holds and traces it.");
    for (size_t i = 0; i < json_array_size(live); i++) {
        const json_t *job = json_array_get(live, i), *enforced = json_object_get(job, "enforced");

        begin_series(out, "info", job);
        add_label(out, ",state", json_get_text(job, "state"));
        add_label(out, ",cgroup", json_get_text(enforced, "cgroup"));
        add_label(out, ",trace", json_get_text(enforced, "trace"));
        buffer_add_text(out, "} 1\n");
    }
    add_family(out, "halter_job_", "degradations",
               "Ways in which it is held less well than asked.");
    for (size_t i = 0; i < json_array_size(live); i++) {
        const json_t *job = json_array_get(live, i), *enforced = json_object_get(job, "enforced");

        begin_series(out, "degradations", job);
        buffer_printf(out, "} %zu\n", json_array_size(json_object_get(enforced, "degraded")));
    }
}

static void add_totals(struct buffer *out, const struct census *census,
                       const struct store_usage *usage, size_t unreadable)
{
    add_family(out, "halter_", "jobs", "Live jobs.");
    buffer_printf(out, "halter_jobs{state=\"running\"} %ju\nhalter_jobs{state=\"frozen\"} %ju\n",
                  (uintmax_t)(json_array_size(census->live) - census->frozen),
                  (uintmax_t)census->frozen);
    add_family(out, "halter_", "finished_jobs", "Finished jobs whose records are kept.");
    for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
        buffer_printf(out, "halter_finished_jobs{verdict=\"%s\"} %ju\n", verdicts[i],
                      (uintmax_t)census->verdicts[i]);
    add_family(out, "halter_", "records_bytes", "The size of all records.");
    buffer_printf(out, "halter_records_bytes %ju\n", (uintmax_t)usage->bytes);
    add_family(out, "halter_", "unreadable_records", "Records that are damaged or too new.");
    buffer_printf(out, "halter_unreadable_records %zu\n", unreadable);
}

static int count_job(struct census *census, json_t *job)
{
    if (!job)
        return -ENOMEM;
    if (!summary_is_finished(job)) {
        census->frozen += text_equal(summary_status(job), "frozen");
        return json_array_append(census->live, job);
    }
    for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
        census->verdicts[i] += text_equal(summary_status(job), verdicts[i]);
    return 0;
}

int metrics_write(const struct store *store, struct buffer *out, struct error *error)
{
    cleanup_index struct index index = {0};
    cleanup_json json_t *live = json_array();
    struct census census = {live};
    struct store_usage usage;
    int r = store_measure(store, &usage, error);

    if (r == 0)
        r = index_load(&index, store, true, NULL, error);
    for (size_t i = 0; r == 0 && i < index.count; i++) {
        cleanup_json json_t *job =
            (index.entries[i].settled ? index_brief : index_summary)(&index.entries[i]);

        r = count_job(&census, job) < 0 ? error_memory(error) : 0;
    }
    if (r < 0)
        return r;
    add_totals(out, &census, &usage, index.unreadable);
    add_enforcement(out, live);
    for (size_t i = 0; i < ARRAY_SIZE(job_metrics); i++)
        add_job_metric(out, &job_metrics[i], live);
    add_events(out, live);
    return out->failed ? error_memory(error) : 0;
}
