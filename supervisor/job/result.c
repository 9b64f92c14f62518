#include "job/result.h"

#include <stdarg.h>
#include <sys/wait.h>

#include "record/mask.h"
#include "record/store.h"
#include "util/clock.h"
#include "util/path.h"

#define CALLS_LISTED 16
#define CALL_LISTED_BYTES 2048

static const char *const verdict_names[] = {
    [VERDICT_OK] = "ok",           [VERDICT_FAILED] = "failed",     [VERDICT_SIGNALED] = "signaled",
    [VERDICT_TIMEOUT] = "timeout", [VERDICT_MEMORY] = "memory",     [VERDICT_CPU_TIME] = "cpu-time",
    [VERDICT_RULE] = "rule",       [VERDICT_ERROR] = "error",       [VERDICT_LOST] = "lost",
    [VERDICT_KILLED] = "killed",   [VERDICT_DETACHED] = "detached",
};

void result_init(struct result *result)
{
    *result = (struct result){.error_status = EXIT_ERROR,
                              .started_wall_usec = clock_wall_usec(),
                              .wall_usec = UNMEASURED,
                              .cpu_usec = UNMEASURED,
                              .peak_memory_bytes = UNMEASURED,
                              .peak_rss_bytes = UNMEASURED,
                              .peak_threads = UNMEASURED,
                              .oom_kills = UNMEASURED,
                              .cgroup_kind = "none"};
}

bool result_decide(struct result *result, enum verdict verdict, const char *format, ...)
{
    va_list arguments;

    if (result->verdict != VERDICT_NONE)
        return false;
    result->verdict = verdict;
    va_start(arguments, format);
    vsnprintf(result->reason.text, sizeof(result->reason.text), format, arguments);
    va_end(arguments);
    return true;
}

int result_exit_status(const struct result *result)
{
    switch (result->verdict) {
    case VERDICT_OK:
    case VERDICT_FAILED:
        return WEXITSTATUS(result->wait_status);
    case VERDICT_SIGNALED:
        return 128 + WTERMSIG(result->wait_status);
    case VERDICT_TIMEOUT:
        return EXIT_TIMEOUT;
    case VERDICT_MEMORY:
    case VERDICT_CPU_TIME:
    case VERDICT_RULE:
    case VERDICT_KILLED:
        return EXIT_KILLED;
    case VERDICT_DETACHED:
        return EXIT_SUCCESS;
    case VERDICT_ERROR:
        return result->error_status;
    default:
        return EXIT_ERROR;
    }
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *quantity_if(bool known, uint64_t value)
{
    return json_quantity(known ? value : UNMEASURED);
}

json_t *result_command_json(const struct plan *plan)
{
    struct mask mask = {0};
    json_t *words = json_array();

    for (char **word = plan->command; *word; word++) {
        cleanup_buffer struct buffer masked = {0};

        mask_word(&mask, *word, &masked);
        json_array_append_new(
            words, json_text(plan->options->keep_secrets ? *word : buffer_text(&masked)));
    }
    return words;
}

/* For any text that may quote a command line, as a reason or a rule can. */
static json_t *quoting_json(const struct plan *plan, const char *text)
{
    cleanup_buffer struct buffer masked = {0};

    return json_text(result_mask(plan, text, &masked));
}

const char *result_mask(const struct plan *plan, const char *text, struct buffer *masked)
{
    if (!text || plan->options->keep_secrets)
        return text;
    mask_text(text, masked);
    return buffer_text(masked);
}

static void put_identity(json_t *object, const struct plan *plan, const struct result *result)
{
    json_t *command = result_command_json(plan);
    /* The first word may be an assignment, or the whole title that a daemon gave itself. */
    const char *program = json_string_value(json_array_get(command, 0));

    put(object, "id", json_text(result->pid ? plan->id : NULL));
    put(object, "name",
        plan->options->name || !program ? json_text(plan->options->name)
                                        : json_string(path_base(program)));
    put(object, "parent", json_text(plan->outer_id[0] ? plan->outer_id : NULL));
    put(object, "command", command);
    put(object, "cwd", json_text(plan->folder));
    put(object, "home", json_text(plan->context.home));
    put(object, "adopted", json_text(plan->adopted));
}

static void put_outcome(json_t *object, const struct plan *plan, const struct result *result)
{
    bool ended = result->finished && result->command_ended && !result->status_unknown &&
                 result->verdict != VERDICT_ERROR;
    const char *live_state = result->frozen ? "frozen" : "running";
    int status = result->wait_status;

    put(object, "state", json_text(result->finished ? "finished" : live_state));
    put(object, "verdict", json_text(result->finished ? verdict_names[result->verdict] : NULL));
    put(object, "reason", quoting_json(plan, result->finished ? result->reason.text : NULL));
    put(object, "exit_code", quantity_if(ended && WIFEXITED(status), (uint8_t)WEXITSTATUS(status)));
    put(object, "signal", quantity_if(ended && WIFSIGNALED(status), (uint8_t)WTERMSIG(status)));
    put(object, "exit_status", quantity_if(result->finished, (uint8_t)result_exit_status(result)));
}

static void put_usage(json_t *object, const struct result *result)
{
    put(object, "started", json_text(timestamp_format(result->started_wall_usec).text));
    put(object, "wall_seconds", json_seconds(result->wall_usec));
    put(object, "cpu_seconds", json_seconds(result->cpu_usec));
    put(object, "peak_memory_bytes", json_quantity(result->peak_memory_bytes));
    put(object, "peak_rss_bytes", json_quantity(result->peak_rss_bytes));
    put(object, "peak_threads", json_quantity(result->peak_threads));
    put(object, "oom_kills", json_quantity(result->oom_kills));
    put(object, "actions", json_quantity(result->event_counts[EVENT_ACTION]));
}

static void put_present(json_t *object, const struct result *result)
{
    const struct sample *latest = &result->latest;
    bool known = result->sampled && !result->finished;

    put(object, "processes", quantity_if(known, latest->process_count));
    put(object, "cpu_percent", json_percent(known ? latest->cpu_rate : UNMEASURED));
    put(object, "rss_bytes", quantity_if(known, latest->rss_bytes));
    put(object, "memory_bytes", quantity_if(known, latest->memory_bytes));
}

static json_t *events_json(const struct plan *plan, const struct result *result)
{
    static const enum event_kind kinds[] = {EVENT_EXEC, EVENT_OPEN, EVENT_CONNECT, EVENT_DELETE,
                                            EVENT_RENAME};
    json_t *object = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        put(object, event_kind_name(kinds[i]),
            quantity_if(result->traced ||
                            (kinds[i] == EVENT_CONNECT && plan->options->allow_net.count > 0),
                        result->event_counts[kinds[i]] - result->overflow.kinds[kinds[i]]));
    put(object, "tool", json_quantity(result->event_counts[EVENT_TOOL]));
    put(object, "lost", quantity_if(result->traced, result->lost_events + result->overflow.total));
    put(object, "gaps", quantity_if(result->traced, result->event_counts[EVENT_GAP]));
    return object;
}

/* So that a call which hangs can be seen, and one is not lost with a supervisor that dies. */
static json_t *calls_json(const struct result *result)
{
    json_t *array = json_array();

    for (size_t i = 0; i < MIN(json_array_size(result->calls), CALLS_LISTED); i++) {
        json_t *call = json_copy(json_array_get(result->calls, i));

        if (json_dumpb(call, NULL, 0, JSON_COMPACT) > CALL_LISTED_BYTES)
            put(call, "arguments", json_null());
        json_array_append_new(array, call);
    }
    return array;
}

static json_t *rules_json(const struct plan *plan)
{
    const struct rules *rules = &plan->options->rules;
    json_t *array = json_array();

    for (size_t i = 0; i < rules->count; i++)
        json_array_append_new(array, quoting_json(plan, rules->items[i]->text));
    return array;
}

/* The lowest threshold of any rule on these metrics of the whole job, for a display to draw. */
static json_t *thresholds_json(const struct rules *rules)
{
    uint64_t cpu = UNMEASURED, rss = UNMEASURED;

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->items[i];

        if (rule->subject == SUBJECT_CPU && !rule->per_process)
            cpu = MIN(cpu, rule->threshold);
        if (rule->subject == SUBJECT_RSS && !rule->per_process)
            rss = MIN(rss, rule->threshold);
    }
    return json_pack("{so so}", "cpu", json_percent(cpu), "rss", json_quantity(rss));
}

json_t *result_json(const struct plan *plan, const struct result *result)
{
    json_t *object = json_object();
    const char *tracer = result->traced_by_seccomp ? "seccomp" : "bpf";
    char path[PATH_MAX];

    put_identity(object, plan, result);
    put_outcome(object, plan, result);
    put_usage(object, result);
    put(object, "events", events_json(plan, result));
    put(object, "enforced",
        json_pack("{ss ss ss so so}", "cgroup", result->cgroup_kind, "trace",
                  result->traced ? tracer : "none", "isolation",
                  result->sandboxed ? isolation_name(plan->options->isolation) : "none", "landlock",
                  quantity_if(result->landlock > 0, (uint64_t)result->landlock), "degraded",
                  json_texts(result->degraded.items, result->degraded.count)));
    if (*plan->image.hex)
        put(json_object_get(object, "enforced"), "image",
            json_sprintf(DIGEST_PREFIX "%s", plan->image.hex));
    put(object, "digest", json_null());
    put(object, "limits", limits_to_json(plan->options->limits));
    put(object, "rules", rules_json(plan));
    put(object, "allow_exec",
        json_texts(plan->options->rules.allowed.items, plan->options->rules.allowed.count));
    put(object, "net",
        json_text(result->sandboxed && plan->options->net == NET_NONE ? "none" : "host"));
    put(object, "sandbox", result->sandboxed ? sandboxing_json(plan) : json_null());
    put(object, "allow_net",
        json_texts(plan->options->allow_net.items, plan->options->allow_net.count));
    put(object, "allow_tool",
        json_texts(plan->options->rules.allowed_tools.items,
                   plan->options->rules.allowed_tools.count));
    put(object, "thresholds", thresholds_json(&plan->options->rules));
    put(object, "logs",
        plan->detach && !plan->adopted ? json_text(result->logs_truncated ? "truncated" : "whole")
                                       : json_null());
    put_present(object, result);
    put(object, "calls_in_flight", calls_json(result));
    put(object, "pid", quantity_if(result->pid, (uint64_t)result->pid));
    put(object, "supervisor_pid",
        quantity_if(result->pid, plan->board ? (uint64_t)plan->board->supervisor_pid : 0));
    store_record_path(&plan->store, plan->id, path);
    put(object, "record", json_text(result->recorded ? path : NULL));
    return object;
}
